//go:build linux

package faults

import (
	"context"
	"crypto/tls"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
	"github.com/nodeward/nodeward/test/internal/rig"
)

func (s *scene) hang() {
	s.proxy.Interfere(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() })
}

func TestCallersPastTheBoundAreRefusedWhileTheOthersWait(t *testing.T) {
	s := newScene(t)
	s.hang()
	waiting, leave := context.WithCancel(t.Context())
	var group sync.WaitGroup
	for range 1024 {
		group.Go(func() { _ = s.sidecar.Change(waiting, rig.Set("fluid.io/f-a")) }) // Each ends by being cancelled.
	}
	rig.Until(t, "the queue to fill", func() bool { return s.sidecar.Metric(t, "nodeward_changes_waiting") == 1024 })

	err := s.sidecar.Change(t.Context(), rig.Set("fluid.io/f-b"))
	require.Equal(t, codes.Unavailable, status.Code(err))
	require.ErrorContains(t, err, "1024 calls are already waiting")
	require.ErrorContains(t, s.sidecar.Patch(t, rig.Set("fluid.io/f-b")), "1024 calls are already waiting")
	require.True(t, s.sidecar.Status(t).GetReady())
	rig.Must(s.sidecar.Get("/healthz"))(t)

	leave()
	group.Wait()
	rig.Until(t, "the queue to empty", func() bool { return s.sidecar.Metric(t, "nodeward_changes_waiting") == 0 })
	s.proxy.Interfere(nil)
	s.proxy.CloseClientConnections()
	require.NoError(t, s.sidecar.Change(t.Context(), rig.Set("fluid.io/f-b")))
}

// Fluid sets no timeout, and holds the volume's lock while it waits.
func TestACallerWithNoDeadlineGetsOne(t *testing.T) {
	s := newScene(t)
	s.hang()
	err := s.sidecar.Patch(t, rig.Set("fluid.io/f-a"))
	require.True(t, apierrors.IsTimeout(err), err)
	require.ErrorContains(t, err, "may yet be applied")
}

func TestIdleStrangersCannotHoldThePort(t *testing.T) {
	s := newScene(t)
	for range 256 {
		conn := rig.Must(tls.Dial("tcp", s.sidecar.Listen, rig.Must(rest.TLSConfigFor(s.sidecar.FrontConfig))(t)))(t)
		t.Cleanup(func() { _ = conn.Close() }) // The sidecar has closed it.
		// Left open after its 401, it would hold a slot until the idle timeout.
		rig.Must(conn.Write([]byte("GET / HTTP/1.1\r\nHost: node\r\n\r\n")))(t)
	}
	require.NoError(t, s.sidecar.Patch(t, rig.Set("fluid.io/f-a")))
}

func TestWatchesAreBounded(t *testing.T) {
	s := newScene(t)
	watch := func() error {
		_, err := rig.Must(s.sidecar.API.WatchNode(t.Context(), &nodewardv1.WatchNodeRequest{}))(t).Recv()
		return err
	}
	for range 64 {
		require.NoError(t, watch())
	}
	require.Equal(t, codes.ResourceExhausted, status.Code(watch()))
}
