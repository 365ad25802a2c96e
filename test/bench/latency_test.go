//go:build linux

package bench

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// labelChanger changes the labels of one Node.
type labelChanger func(rig.Changes) error

// changeByPatch sends PATCH requests. The client may talk to the API server, or to a sidecar through its kubeconfig.
func changeByPatch(b *testing.B, client kubernetes.Interface, node string) labelChanger {
	return func(changes rig.Changes) error {
		return rig.PatchLabels(b, client, node, changes, metav1.PatchOptions{FieldManager: "nodeward"})
	}
}

// changeByGRPC calls the sidecar's gRPC API.
func changeByGRPC(b *testing.B, sidecar *rig.Sidecar) labelChanger {
	return func(changes rig.Changes) error { return sidecar.Change(b.Context(), changes) }
}

// BenchmarkOneChange compares one label change through the sidecar with the same patch sent directly to the API server.
func BenchmarkOneChange(b *testing.B) {
	bed := newTestbed(b)
	sidecar, _ := bed.startSidecar(b, unrelatedLabels(20))
	// The direct patches go to a second Node. That Node has a sidecar only so that it is watched, as every real Node is.
	twin, _ := bed.startSidecar(b, unrelatedLabels(20))

	direct := changeByPatch(b, bed.Bearer(b, twin.Node), twin.Node)
	throughKubeconfig := changeByPatch(b, sidecar.Generated, sidecar.Node)
	throughGRPC := changeByGRPC(b, sidecar)
	var directTimes, kubeconfigTimes, grpcTimes samples
	for range 500 {
		inRandomOrder(
			func() { measureToggle(b, &directTimes, direct) },
			func() { measureToggle(b, &kubeconfigTimes, throughKubeconfig) },
			func() { measureToggle(b, &grpcTimes, throughGRPC) },
		)
	}
	reportComparison(b, "kubeconfig", kubeconfigTimes, directTimes)
	reportComparison(b, "grpc", grpcTimes, directTimes)
}

// BenchmarkHundredStages compares staging 100 volumes at once with one direct patch that sets 100 labels.
func BenchmarkHundredStages(b *testing.B) {
	bed := newTestbed(b)
	sidecar, _ := bed.startSidecar(b, unrelatedLabels(20))
	twinNode := bed.NewNode(b, unrelatedLabels(20))
	direct := changeByPatch(b, bed.Bearer(b, twinNode), twinNode)
	keys := datasetKeys(100)

	var directTimes, stageTimes, patchCounts samples
	for range 40 {
		directTimes.measure(b, func() error { return direct(rig.Set(keys...)) })
		require.NoError(b, direct(rig.Remove(keys...)))
		patchCounts = append(patchCounts, measureConcurrentStages(b, &stageTimes, sidecar, keys))
	}
	reportComparison(b, "stages", stageTimes, directTimes)
	b.ReportMetric(patchCounts.median(), "writes-median")
	b.ReportMetric(slices.Max(patchCounts), "writes-most")
}

// keepNodesBusy changes an annotation of each Node at that interval, as other agents would, until the benchmark ends.
func (bed testbed) keepNodesBusy(b *testing.B, interval time.Duration, nodes ...string) {
	var writers sync.WaitGroup
	b.Cleanup(writers.Wait)
	for _, node := range nodes {
		writers.Go(func() {
			tick := time.Tick(interval)
			for b.Context().Err() == nil {
				patch := rig.MetadataPatch(b, "annotations", rig.Changes{"busy": new(rig.Name("v"))})
				// The error is ignored, because the end of the benchmark cancels the last patch.
				_, _ = bed.CoreV1().Nodes().Patch(b.Context(), node, types.MergePatchType, patch, metav1.PatchOptions{})
				<-tick
			}
		})
	}
}

// BenchmarkStageOnABusyNode compares staging a volume with a direct patch, while other clients keep changing the Node.
func BenchmarkStageOnABusyNode(b *testing.B) {
	bed := newTestbed(b)
	cases := []struct {
		// roundTrip is the delay that is added to each request of the sidecar, and to each direct patch.
		roundTrip time.Duration
		// writeInterval is the time between two changes by the other clients.
		writeInterval time.Duration
		rounds        int
	}{
		{roundTrip: 0, writeInterval: 400 * time.Millisecond, rounds: 200},
		{roundTrip: 0, writeInterval: 130 * time.Millisecond, rounds: 200},
		{roundTrip: 100 * time.Millisecond, writeInterval: 400 * time.Millisecond, rounds: 60},
		{roundTrip: 100 * time.Millisecond, writeInterval: 130 * time.Millisecond, rounds: 60},
		{roundTrip: 2 * time.Second, writeInterval: 1500 * time.Millisecond, rounds: 5},
	}
	for _, c := range cases {
		b.Run(fmt.Sprintf("trip=%s/writes=%s", c.roundTrip, c.writeInterval), func(b *testing.B) {
			hideTimePerOp(b)
			sidecar := bed.startDelayedSidecar(b, c.roundTrip)
			// The direct patches go to an equally busy Node, through the proxy of that Node's sidecar.
			twin := bed.startDelayedSidecar(b, c.roundTrip)
			bed.keepNodesBusy(b, c.writeInterval, sidecar.Node, twin.Node)
			direct := changeByPatch(b, rig.Client(b, twin.Upstream), twin.Node)

			var stageTimes, directTimes samples
			for _, key := range rig.Keys("fluid.io/f-bench-", c.rounds) {
				stageTimes.measure(b, func() error { return rig.Stage(b.Context(), sidecar.Conn, key, rig.KeyAttribute(key)) })
				directTimes.measure(b, func() error { return direct(rig.Set(key)) })
				bed.Label(b, sidecar.Node, rig.Remove(key))
				bed.Label(b, twin.Node, rig.Remove(key))
			}
			reportComparison(b, "stage", stageTimes, directTimes)
			b.ReportMetric(stageTimes.mean()/directTimes.mean(), "mean-ratio")
		})
	}
}

// startDelayedSidecar starts a sidecar on a new Node. Once the sidecar is ready, a proxy delays each of its requests.
func (bed testbed) startDelayedSidecar(b *testing.B, delay time.Duration) *rig.Sidecar {
	sidecar := bed.newSidecar(b, unrelatedLabels(20))
	rig.Tmpfs(b, sidecar.StateDir, "")
	proxy := sidecar.Interpose(b)
	sidecar.Start(b)
	proxy.Interfere(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		time.Sleep(delay)
		next.ServeHTTP(w, r)
	})
	return sidecar
}
