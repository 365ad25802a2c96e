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

// hangAPIServer makes the proxy answer none of the sidecar's requests.
func (s *fixture) hangAPIServer() {
	s.proxy.Interfere(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() })
}

func TestCallersPastTheBoundAreRefusedWhileTheOthersWait(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.hangAPIServer()
	waiting, leave := context.WithCancel(t.Context())
	var group sync.WaitGroup
	for range 1024 {
		group.Go(func() { _ = s.sidecar.Change(waiting, rig.Set("fluid.io/f-a")) }) // Each ends by being cancelled.
	}
	s.sidecar.AwaitMetric(t, "nodeward_changes_waiting", 1024)

	err := s.sidecar.Change(t.Context(), rig.Set("fluid.io/f-b"))
	require.Equal(t, codes.Unavailable, status.Code(err))
	require.ErrorContains(t, err, "1024 calls are already waiting")
	require.ErrorContains(t, s.sidecar.Patch(t, rig.Set("fluid.io/f-b")), "1024 calls are already waiting")
	require.True(t, s.sidecar.Status(t).GetReady())
	rig.Must(s.sidecar.Get("/healthz"))(t)

	leave()
	group.Wait()
	s.sidecar.AwaitMetric(t, "nodeward_changes_waiting", 0)
	s.proxy.Interfere(nil)
	s.proxy.CloseClientConnections()
	require.NoError(t, s.sidecar.Change(t.Context(), rig.Set("fluid.io/f-b")))
}

// Fluid sets no timeout, and holds the volume's lock while it waits.
func TestACallerWithNoDeadlineGetsOne(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.hangAPIServer()
	err := s.sidecar.Patch(t, rig.Set("fluid.io/f-a"))
	require.True(t, apierrors.IsTimeout(err), err)
	require.ErrorContains(t, err, "may yet be applied")
}

func TestUnauthenticatedClientsCannotBlockThePorts(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	secure := rig.Must(rest.TLSConfigFor(s.sidecar.GeneratedConfig))(t)
	dialKubeconfigPort := func() (net.Conn, error) { return tls.Dial("tcp", s.sidecar.Listen, secure) }
	dialProbePort := func() (net.Conn, error) { return net.Dial("tcp", s.sidecar.Endpoint) }
	for name, c := range map[string]struct {
		dial    func() (net.Conn, error)
		request string
	}{
		"idle": {
			dial:    dialKubeconfigPort,
			request: "GET / HTTP/1.1\r\nHost: node\r\n\r\n",
		},
		"no body": {
			dial:    dialKubeconfigPort,
			request: "PATCH / HTTP/1.1\r\nHost: node\r\nContent-Length: 10\r\n\r\n",
		},
		"no body on the probes' port": {
			dial:    dialProbePort,
			request: "GET /readyz HTTP/1.1\r\nHost: node\r\nContent-Length: 10\r\n\r\n",
		},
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

			// The sidecar gives an authenticated caller 25 s to send its body. It must close these connections sooner.
			last := conns[len(conns)-1]
			require.NoError(t, last.SetReadDeadline(time.Now().Add(15*time.Second)))
			require.Contains(t, string(rig.Must(io.ReadAll(last))(t)), "Connection: close")
		})
	}
}

func TestConcurrentReadsShareRequests(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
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
		group.Go(func() error {
			_, err := s.sidecar.API.GetNode(t.Context(), &nodewardv1.GetNodeRequest{})
			return err
		})
	}
	// Each call that has reached the sidecar has a goroutine there.
	rig.AwaitAtLeast(t, "the number of goroutines", idle+495, func() float64 {
		return s.sidecar.Metric(t, "go_goroutines")
	})
	close(release)
	require.NoError(t, group.Wait())
	require.Less(t, reads.Load(), int32(20))
}

func TestUnreadAnswersAreBoundedAndFreedWithTheirConnection(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	read := func() error {
		_, err := s.sidecar.API.GetNode(t.Context(), &nodewardv1.GetNodeRequest{})
		return err
	}
	change := func() { s.Annotate(t, s.node, "example.com/large", rig.Name(strings.Repeat("x", 200<<10))) }
	change()
	stalled := s.sidecar.DialStalled(t)
	// These answers would exceed the limit if each counted, but they share the bytes of one version of the Node.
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
	rig.Await(t, "a read to succeed again", read)
	// An answer that has been read no longer counts towards the limit either.
	for range 100 {
		change()
		require.NoError(t, read())
		require.NoError(t, s.sidecar.Patch(t, rig.Set("fluid.io/f-b")))
	}
}

func TestWatchesAreBounded(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	watch := func() error {
		_, err := rig.Must(s.sidecar.API.WatchNode(t.Context(), &nodewardv1.WatchNodeRequest{}))(t).Recv()
		return err
	}
	for range 64 {
		require.NoError(t, watch())
	}
	require.Equal(t, codes.ResourceExhausted, status.Code(watch()))
}
