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

// chartMemoryLimitMiB is the memory limit that the chart gives the sidecar's container.
const chartMemoryLimitMiB = 128.0

func getStatus(ctx context.Context, conn *grpc.ClientConn) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	_, err := nodewardv1.NewNodewardClient(conn).GetStatus(ctx, &nodewardv1.GetStatusRequest{})
	return err
}

// BenchmarkMemoryOfConcurrentCalls measures the sidecar's peak memory when it gets many gRPC calls at once, on a Node
// with 1,000 labels. One connection carries at most 2,048 calls, so the calls are spread over several connections.
func BenchmarkMemoryOfConcurrentCalls(b *testing.B) {
	bed := newTestbed(b)
	loads := []struct {
		name  string
		calls int
		call  rig.Call
	}{
		{name: "status", calls: 40_000, call: getStatus},
		{name: "health-watches", calls: 10_000, call: rig.WatchHealth},
	}
	for _, load := range loads {
		for _, connections := range []int{20, 500} {
			b.Run(fmt.Sprintf("%s/connections=%d", load.name, connections), func(b *testing.B) {
				hideTimePerOp(b)
				sidecar, _ := bed.startSidecar(b, thousandDatasetLabels())
				outcomes := sidecar.CallAtOnce(b, connections, load.calls/connections, load.call)
				b.ReportMetric(float64(outcomes[codes.OK]), "answered")
				b.ReportMetric(float64(outcomes[codes.Unavailable]+outcomes[codes.ResourceExhausted]), "refused")
				peak := sidecarMiB(b, sidecar, peakResidentMemory)
				b.ReportMetric(peak, "peak-MiB")
				require.Less(b, peak, chartMemoryLimitMiB)
			})
		}
	}
}
