//go:build linux

package faults

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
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
	t.Parallel()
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
	t.Parallel()
	s := newScene(t)
	s.hang()
	err := s.sidecar.Patch(t, rig.Set("fluid.io/f-a"))
	require.True(t, apierrors.IsTimeout(err), err)
	require.ErrorContains(t, err, "may yet be applied")
}

func TestStrangersCannotHoldThePorts(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	secure := rig.Must(rest.TLSConfigFor(s.sidecar.GeneratedConfig))(t)
	for name, c := range map[string]struct {
		dial    func() (net.Conn, error)
		request string
	}{
		"idle":                        {func() (net.Conn, error) { return tls.Dial("tcp", s.sidecar.Listen, secure) }, "GET / HTTP/1.1\r\nHost: node\r\n\r\n"},
		"no body":                     {func() (net.Conn, error) { return tls.Dial("tcp", s.sidecar.Listen, secure) }, "PATCH / HTTP/1.1\r\nHost: node\r\nContent-Length: 10\r\n\r\n"},
		"no body on the probes' port": {func() (net.Conn, error) { return net.Dial("tcp", s.sidecar.Endpoint) }, "GET /readyz HTTP/1.1\r\nHost: node\r\nContent-Length: 10\r\n\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			var conns []net.Conn
			for range 512 {
				conn := rig.Must(c.dial())(t)
				t.Cleanup(func() { _ = conn.Close() }) // The sidecar has closed it.
				rig.Must(conn.Write([]byte(c.request)))(t)
				conns = append(conns, conn)
			}
			rig.Must(s.sidecar.Get("/healthz"))(t)
			require.NoError(t, s.sidecar.Patch(t, rig.Set("fluid.io/f-a")))

			// The sidecar gives a caller 25 s to send its body. A stranger must not get those.
			last := conns[len(conns)-1]
			require.NoError(t, last.SetReadDeadline(time.Now().Add(15*time.Second)))
			require.Contains(t, string(rig.Must(io.ReadAll(last))(t)), "Connection: close")
		})
	}
}

func TestConcurrentReadsShareRequests(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	var reads atomic.Int32
	release := make(chan struct{})
	s.proxy.Interfere(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodGet && !r.URL.Query().Has("watch") && reads.Add(1) == 1 {
			<-release
		}
		next.ServeHTTP(w, r)
	})
	idle := s.sidecar.Metric(t, "go_goroutines")
	var group errgroup.Group
	for range 500 {
		group.Go(func() error { _, err := s.sidecar.API.GetNode(t.Context(), &nodewardv1.GetNodeRequest{}); return err })
	}
	rig.Until(t, "the callers", func() bool { return s.sidecar.Metric(t, "go_goroutines") >= idle+495 })
	close(release)
	require.NoError(t, group.Wait())
	require.Less(t, reads.Load(), int32(20))
}

func TestUnreadAnswersAreBoundedAndFreedWithTheirConnection(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	read := func() error { _, err := s.sidecar.API.GetNode(t.Context(), &nodewardv1.GetNodeRequest{}); return err }
	change := func() { s.Annotate(t, s.node, "example.com/large", rig.Name(strings.Repeat("x", 200<<10))) }
	change()
	stalled := s.sidecar.DialStalled(t)
	// Together these are past the bound, and they share their bytes.
	for range 200 {
		stalled.Ask(t, nodewardv1.Nodeward_GetNode_FullMethodName)
	}
	require.NoError(t, read())

	for versions := 0; read() == nil; versions++ {
		require.Less(t, versions, 100, "that many answers of 200 KiB are past the bound")
		change()
		stalled.Ask(t, nodewardv1.Nodeward_GetNode_FullMethodName)
	}
	require.ErrorContains(t, read(), "responses unread")
	require.NoError(t, rig.Stage(t.Context(), s.sidecar.Conn, "volume", rig.KeyAttribute("fluid.io/f-a")))
	require.NoError(t, s.sidecar.Patch(t, rig.Set("fluid.io/f-b")))
	rig.Must(s.sidecar.Get("/healthz"))(t)

	require.NoError(t, stalled.Close())
	rig.Await(t, "room", read)
	// Answers that are read give their room back too.
	for range 100 {
		change()
		require.NoError(t, read())
		require.NoError(t, s.sidecar.Patch(t, rig.Set("fluid.io/f-b")))
	}
}

func TestWatchesAreBounded(t *testing.T) {
	t.Parallel()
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
