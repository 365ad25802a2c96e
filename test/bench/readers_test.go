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

// BenchmarkMemoryOfReaders measures the sidecar's peak memory while many clients read a large Node from it.
// The Node has 1,000 labels and 250 KiB of annotations. A busy Node changes so often that few answers are the same.
func BenchmarkMemoryOfReaders(b *testing.B) {
	bed := newTestbed(b)
	startOnLargeNode := func(b *testing.B) *rig.Sidecar {
		hideTimePerOp(b)
		sidecar, _ := bed.startSidecar(b, thousandDatasetLabels())
		bed.Annotate(b, sidecar.Node, "example.com/large", strings.Repeat("x", 250<<10))
		return sidecar
	}
	loads := readLoads()
	for _, isBusy := range []bool{false, true} {
		for name, load := range loads {
			b.Run(fmt.Sprintf("busy=%t/%s", isBusy, name), func(b *testing.B) {
				sidecar := startOnLargeNode(b)
				if isBusy {
					bed.keepNodesBusy(b, 50*time.Millisecond, sidecar.Node)
				}
				load(b, sidecar)
				b.ReportMetric(sidecarMiB(b, sidecar, peakResidentMemory), "peak-MiB")
			})
		}
	}
	b.Run("all at once", func(b *testing.B) {
		sidecar := startOnLargeNode(b)
		// The stalled clients stay connected while the later loads run.
		for _, name := range []string{"stalled-connections", "stalled-watches", "stalled-pipelines", "grpc", "status"} {
			loads[name](b, sidecar)
		}
		// The sidecar must still answer the driver.
		rig.Must(sidecar.Generated.CoreV1().Nodes().Get(b.Context(), sidecar.Node, metav1.GetOptions{}))(b)
		b.ReportMetric(sidecarMiB(b, sidecar, peakResidentMemory), "peak-MiB")
	})
}

// readLoad makes many clients read from a sidecar. It returns once the sidecar's memory has reached its peak.
type readLoad func(*testing.B, *rig.Sidecar)

// readLoads returns the loads by the names of their sub-benchmarks.
func readLoads() map[string]readLoad {
	const (
		getNodeMethod   = nodewardv1.Nodeward_GetNode_FullMethodName
		getStatusMethod = nodewardv1.Nodeward_GetStatus_FullMethodName
		watchNodeMethod = nodewardv1.Nodeward_WatchNode_FullMethodName
	)
	return map[string]readLoad{
		"grpc":                concurrentGRPCReads(readNodeByGRPC),
		"status":              concurrentGRPCReads(readStatusByGRPC),
		"kubeconfig":          concurrentKubeconfigReads,
		"stalled-grpc":        stalledCalls{method: getNodeMethod, connections: 1, callsEach: 2000}.start,
		"stalled-connections": stalledCalls{method: getNodeMethod, connections: 500, callsEach: 4}.start,
		"stalled-status":      stalledCalls{method: getStatusMethod, connections: 1, callsEach: 2000}.start,
		"stalled-watches":     stalledCalls{method: watchNodeMethod, connections: 1, callsEach: 64}.start,
		"stalled-pipelines":   stalledHTTPPipelines,
	}
}

func readNodeByGRPC(b *testing.B, sidecar *rig.Sidecar) error {
	_, err := sidecar.API.GetNode(b.Context(), &nodewardv1.GetNodeRequest{})
	return err
}

func readStatusByGRPC(b *testing.B, sidecar *rig.Sidecar) error {
	_, err := sidecar.API.GetStatus(b.Context(), &nodewardv1.GetStatusRequest{})
	return err
}

// concurrentGRPCReads returns a load that calls read 3,000 times, with 500 calls at a time.
func concurrentGRPCReads(read func(*testing.B, *rig.Sidecar) error) readLoad {
	return func(b *testing.B, sidecar *rig.Sidecar) {
		require.NoError(b, forEachConcurrently(rig.Keys("caller", 3000), 500, func(string) error {
			return read(b, sidecar)
		}))
	}
}

// concurrentKubeconfigReads gets the Node 1,000 times through the generated kubeconfig, with 200 requests at a time.
func concurrentKubeconfigReads(b *testing.B, sidecar *rig.Sidecar) {
	require.NoError(b, forEachConcurrently(rig.Keys("caller", 1000), 200, func(string) error {
		return sidecar.Generated.CoreV1().RESTClient().Get().Resource("nodes").Name(sidecar.Node).Do(b.Context()).Error()
	}))
}

// stalledCalls describes gRPC clients that call a method, and never read its answers.
type stalledCalls struct {
	method      string
	connections int
	callsEach   int
}

func (s stalledCalls) start(b *testing.B, sidecar *rig.Sidecar) {
	for range s.connections {
		conn := sidecar.DialStalled(b)
		for range s.callsEach {
			conn.Ask(b, s.method)
		}
	}
}

// stalledHTTPPipelines opens 250 connections to the kubeconfig's port. Each asks for more answers than fit in its
// socket buffers, and never reads them. The function returns once the sidecar can send no further answer.
func stalledHTTPPipelines(b *testing.B, sidecar *rig.Sidecar) {
	tlsConfig := rig.Must(rest.TLSConfigFor(sidecar.GeneratedConfig))(b)
	request := "GET /api/v1/nodes/" + sidecar.Node + " HTTP/1.1\r\n" +
		"Host: node\r\n" +
		"Authorization: Bearer " + sidecar.GeneratedConfig.BearerToken + "\r\n" +
		"\r\n"
	for range 250 {
		conn := rig.Must(tls.Dial("tcp", sidecar.Listen, tlsConfig))(b)
		b.Cleanup(func() { _ = conn.NetConn().Close() }) // The sidecar may have closed the connection already.
		rig.Must(conn.Write([]byte(strings.Repeat(request, 40))))(b)
	}
	awaitNoFurtherAnswers(b, sidecar)
}

// awaitNoFurtherAnswers returns after a second in which the sidecar has answered no request through the kubeconfig.
func awaitNoFurtherAnswers(b *testing.B, sidecar *rig.Sidecar) {
	const answeredRequests = `nodeward_calls_total{code="OK",front="kubeconfig"}`
	everySecond := time.Tick(time.Second)
	previous := sidecar.Metric(b, answeredRequests)
	for range everySecond {
		current := sidecar.Metric(b, answeredRequests)
		if current == previous {
			return
		}
		previous = current
	}
}
