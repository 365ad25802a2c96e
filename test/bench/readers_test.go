//go:build linux

package bench

import (
	"crypto/tls"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// readers are loads on a sidecar. Each returns at its peak.
func readers() map[string]func(*testing.B, *rig.Sidecar) {
	concurrent := func(read func(*testing.B, *rig.Sidecar) error) func(*testing.B, *rig.Sidecar) {
		return func(b *testing.B, s *rig.Sidecar) {
			require.NoError(b, together(rig.Keys("caller", 3000), 500, func(string) error { return read(b, s) }))
		}
	}
	stalled := func(method string, connections, each int) func(*testing.B, *rig.Sidecar) {
		return func(b *testing.B, s *rig.Sidecar) {
			for range connections {
				conn := s.DialStalled(b)
				for range each {
					conn.Ask(b, method)
				}
			}
		}
	}
	return map[string]func(*testing.B, *rig.Sidecar){
		"grpc": concurrent(func(b *testing.B, s *rig.Sidecar) error {
			_, err := s.API.GetNode(b.Context(), &nodewardv1.GetNodeRequest{})
			return err
		}),
		"status": concurrent(func(b *testing.B, s *rig.Sidecar) error {
			_, err := s.API.GetStatus(b.Context(), &nodewardv1.GetStatusRequest{})
			return err
		}),
		"kubeconfig": func(b *testing.B, s *rig.Sidecar) {
			require.NoError(b, together(rig.Keys("caller", 1000), 200, func(string) error {
				return s.Generated.CoreV1().RESTClient().Get().Resource("nodes").Name(s.Node).Do(b.Context()).Error()
			}))
		},
		"stalled-grpc":        stalled(nodewardv1.Nodeward_GetNode_FullMethodName, 1, 2000),
		"stalled-connections": stalled(nodewardv1.Nodeward_GetNode_FullMethodName, 500, 4),
		"stalled-status":      stalled(nodewardv1.Nodeward_GetStatus_FullMethodName, 1, 2000),
		"stalled-watches":     stalled(nodewardv1.Nodeward_WatchNode_FullMethodName, 1, 64),
		"stalled-pipelines":   pipeline,
	}
}

// pipeline opens 250 connections that ask for more than their buffers hold, and waits until the sidecar can answer no more.
func pipeline(b *testing.B, s *rig.Sidecar) {
	secure := rig.Must(rest.TLSConfigFor(s.GeneratedConfig))(b)
	request := fmt.Sprintf("GET /api/v1/nodes/%s HTTP/1.1\r\nHost: node\r\nAuthorization: Bearer %s\r\n\r\n", s.Node, s.GeneratedConfig.BearerToken)
	for range 250 {
		conn := rig.Must(tls.Dial("tcp", s.Listen, secure))(b)
		b.Cleanup(func() { _ = conn.NetConn().Close() }) // The sidecar may have closed it.
		rig.Must(conn.Write([]byte(strings.Repeat(request, 40))))(b)
	}
	answered := -1.0
	for tick := time.Tick(time.Second); ; <-tick {
		before := answered
		if answered = s.Metric(b, `nodeward_calls_total{code="OK",front="kubeconfig"}`); answered == before {
			return
		}
	}
}

// The Node has 1,000 labels and 250 KiB of annotations. On a busy one, few answers are equal.
func BenchmarkMemoryOfReaders(b *testing.B) {
	bed := newBed(b)
	serve := func(b *testing.B, busy bool) *rig.Sidecar {
		b.ReportMetric(0, "ns/op")
		s, _ := bed.serve(b, rig.Labels(rig.Keys("fluid.io/f-some-namespace-some-dataset-", 1000)...))
		bed.Annotate(b, s.Node, "example.com/large", strings.Repeat("x", 250<<10))
		if busy {
			bed.churn(b, 50*time.Millisecond, s.Node)
		}
		return s
	}
	for _, busy := range []bool{false, true} {
		for name, load := range readers() {
			b.Run(fmt.Sprintf("busy=%t/%s", busy, name), func(b *testing.B) {
				s := serve(b, busy)
				load(b, s)
				b.ReportMetric(memory(b, s, "VmHWM"), "peak-MiB")
			})
		}
	}
	b.Run("all at once", func(b *testing.B) {
		s := serve(b, false)
		for _, name := range []string{"stalled-connections", "stalled-watches", "stalled-pipelines", "grpc", "status"} {
			readers()[name](b, s)
		}
		rig.Must(s.Generated.CoreV1().Nodes().Get(b.Context(), s.Node, metav1.GetOptions{}))(b)
		b.ReportMetric(memory(b, s, "VmHWM"), "peak-MiB")
	})
}
