//go:build linux

package bench

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
	"github.com/nodeward/nodeward/test/internal/rig"
)

const chartMemoryLimitMiB = 128.0

func getStatus(ctx context.Context, conn *grpc.ClientConn) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	_, err := nodewardv1.NewNodewardClient(conn).GetStatus(ctx, &nodewardv1.GetStatusRequest{})
	return err
}

// The Node has 1,000 labels. One connection carries at most 2,048 calls, so each load is spread over several.
func BenchmarkMemoryOfConcurrentCalls(b *testing.B) {
	bed := newBed(b)
	loads := []struct {
		name  string
		calls int
		call  rig.Call
	}{
		{"status", 40_000, getStatus},
		{"health-watches", 10_000, rig.WatchHealth},
	}
	for _, load := range loads {
		for _, connections := range []int{20, 500} {
			b.Run(fmt.Sprintf("%s/connections=%d", load.name, connections), func(b *testing.B) {
				b.ReportMetric(0, "ns/op")
				s, _ := bed.serve(b, rig.Labels(rig.Keys("fluid.io/f-some-namespace-some-dataset-", 1000)...))
				outcomes := s.CallAtOnce(b, connections, load.calls/connections, load.call)
				b.ReportMetric(float64(outcomes[codes.OK]), "answered")
				b.ReportMetric(float64(outcomes[codes.Unavailable]+outcomes[codes.ResourceExhausted]), "refused")
				peak := memory(b, s, "VmHWM")
				b.ReportMetric(peak, "peak-MiB")
				require.Less(b, peak, chartMemoryLimitMiB)
			})
		}
	}
}
