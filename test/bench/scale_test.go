//go:build linux

package bench

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// mountedVolumes describes the volumes on a node. Each volume has a label, and each mount belongs to a different pod.
type mountedVolumes struct {
	volumes int
	mounts  int
}

// mountVolumes sets the volumes' labels, creates their PersistentVolumes, and spreads the mounts evenly over them.
// It returns once the sidecar has seen that every label is in use.
func (bed testbed) mountVolumes(b *testing.B, sidecar *rig.Sidecar, kubeletDir rig.KubeletDir, size mountedVolumes) {
	keys := datasetKeys(size.volumes)
	pvNames := rig.Keys(rig.Name("pv"), size.volumes)
	require.NoError(b, sidecar.Change(b.Context(), rig.Set(keys...)))
	for i, key := range keys {
		bed.CreatePV(b, rig.PV{Name: pvNames[i], Attributes: rig.KeyAttribute(key)})
	}
	source := rig.TempDir(b)
	for i := range size.mounts {
		podUID := fmt.Sprintf("%08d-0000-4000-8000-000000000000", i)
		rig.Bind(b, source, kubeletDir.CSIPath(podUID, pvNames[i%size.volumes]))
	}
	awaitMetric(b, sidecar, `nodeward_labels{usage="in_use"}`, size.volumes)
}

// awaitMetric waits until one of the sidecar's metrics has that value.
func awaitMetric(b *testing.B, sidecar *rig.Sidecar, series string, want int) {
	rig.Await(b, fmt.Sprintf("%s to be %d", series, want), func() error {
		if got := sidecar.Metric(b, series); got != float64(want) {
			return fmt.Errorf("its value is %v", got)
		}
		return nil
	})
}

// measureRemovalAfterUnmount measures the removal of a label just after an unmount. Because of the unmount, the sidecar
// has to read the whole mount table again before it can tell that the label is not in use.
func measureRemovalAfterUnmount(b *testing.B, times *samples, sidecar *rig.Sidecar, kubeletDir rig.KubeletDir) {
	require.NoError(b, sidecar.Change(b.Context(), rig.Set(toggledLabel)))
	mountPoint := rig.Bind(b, sidecar.StateDir, string(kubeletDir)+"/churn")
	rig.Unmount(b, mountPoint)
	times.measure(b, func() error { return sidecar.Change(b.Context(), rig.Remove(toggledLabel)) })
}

// BenchmarkMemory measures the sidecar's memory while it is idle, and then with 500 labels and 10,000 mounts.
func BenchmarkMemory(b *testing.B) {
	bed := newTestbed(b)
	sidecar, kubeletDir := bed.startSidecar(b, unrelatedLabels(20))

	// A fresh process uses less memory than it will later. So the benchmark first uses both APIs, and sends enough
	// probes and scrapes to fill the heap.
	var unusedTimes samples
	measureToggle(b, &unusedTimes, changeByPatch(b, sidecar.Generated, sidecar.Node))
	measureToggle(b, &unusedTimes, changeByGRPC(b, sidecar))
	for range 200 {
		rig.Must(sidecar.Get("/healthz"))(b)
		rig.Must(sidecar.Get("/metrics"))(b)
	}
	b.ReportMetric(sidecarMiB(b, sidecar, residentMemory), "idle-MiB")
	b.ReportMetric(sidecarMiB(b, sidecar, anonymousMemory), "idle-anonymous-MiB")

	bed.mountVolumes(b, sidecar, kubeletDir, mountedVolumes{volumes: 500, mounts: 10_000})
	for range 20 {
		measureRemovalAfterUnmount(b, &unusedTimes, sidecar, kubeletDir)
		sidecar.Status(b)
	}
	b.ReportMetric(sidecarMiB(b, sidecar, residentMemory), "loaded-MiB")
	b.ReportMetric(sidecarMiB(b, sidecar, peakResidentMemory), "loaded-peak-MiB")
}

// BenchmarkMemoryPastTheLimits measures the sidecar's memory while the API server hangs and the queue of changes is
// full. Further callers and oversized requests must then be refused without using more memory.
func BenchmarkMemoryPastTheLimits(b *testing.B) {
	bed := newTestbed(b)
	sidecar := bed.newSidecar(b, nil)
	proxy := sidecar.Interpose(b)
	sidecar.Start(b)
	neverAnswer := func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() }
	proxy.Interfere(neverAnswer)

	const queueCapacity = 1024
	ctx, cancelCallers := context.WithCancel(b.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer cancelCallers()
	for range queueCapacity {
		// The error is ignored, because each of these calls ends by being cancelled.
		callers.Go(func() { _ = sidecar.Change(ctx, rig.Set("fluid.io/f-a")) })
	}
	awaitMetric(b, sidecar, "nodeward_changes_waiting", queueCapacity)
	b.ReportMetric(sidecarMiB(b, sidecar, residentMemory), "full-MiB")

	var refusalTimes samples
	for _, metric := range []string{"after-10k-MiB", "after-20k-MiB"} {
		measureRefusals(b, &refusalTimes, sidecar)
		b.ReportMetric(sidecarMiB(b, sidecar, residentMemory), metric)
	}
	b.ReportMetric(refusalTimes.median(), "refusal-ms")
}

// measureRefusals sends 10,000 changes that the sidecar must refuse. Every hundredth change has a value of 1 MiB.
func measureRefusals(b *testing.B, times *samples, sidecar *rig.Sidecar) {
	oversized := rig.Changes{"fluid.io/f-a": new(strings.Repeat("x", 1<<20))}
	for i := range 10_000 {
		changes := rig.Set("fluid.io/f-b")
		if i%100 == 99 {
			changes = oversized
		}
		times.measure(b, func() error {
			require.Error(b, sidecar.Change(b.Context(), changes))
			return nil
		})
	}
}

// BenchmarkTenfold measures how much longer the sidecar takes with ten times as many labels, callers or mounts.
func BenchmarkTenfold(b *testing.B) {
	bed := newTestbed(b)
	sidecar, _ := bed.startSidecar(b, nil)
	var fewLabels, manyLabels, fewCallers, manyCallers samples
	for range 15 {
		inRandomOrder(
			func() { measureSettingLabels(b, &fewLabels, sidecar, datasetKeys(50)) },
			func() { measureSettingLabels(b, &manyLabels, sidecar, datasetKeys(500)) },
		)
		measureConcurrentStages(b, &fewCallers, sidecar, datasetKeys(100))
		measureConcurrentStages(b, &manyCallers, sidecar, datasetKeys(1000))
	}
	reportComparison(b, "labels", manyLabels, fewLabels)
	reportComparison(b, "callers", manyCallers, fewCallers)

	// All sidecars here share one mount table, so the benchmark cannot alternate between these two sizes.
	fewMounts := bed.measureRemovalsWithMounts(b, 1000)
	manyMounts := bed.measureRemovalsWithMounts(b, 10_000)
	reportComparison(b, "mounts", manyMounts, fewMounts)
}

// measureSettingLabels measures one call that sets all the labels, and then removes them again.
func measureSettingLabels(b *testing.B, times *samples, sidecar *rig.Sidecar, keys []string) {
	times.measure(b, func() error { return sidecar.Change(b.Context(), rig.Set(keys...)) })
	require.NoError(b, sidecar.Change(b.Context(), rig.Remove(keys...)))
}

// measureRemovalsWithMounts measures label removals on a new node with that many mounts, and then removes the mounts.
func (bed testbed) measureRemovalsWithMounts(b *testing.B, mounts int) samples {
	sidecar, kubeletDir := bed.startSidecar(b, nil)
	bed.mountVolumes(b, sidecar, kubeletDir, mountedVolumes{volumes: 50, mounts: mounts})
	var times samples
	for range 30 {
		measureRemovalAfterUnmount(b, &times, sidecar, kubeletDir)
	}
	sidecar.Stop(syscall.SIGKILL)
	rig.Unmount(b, string(kubeletDir))
	return times
}

// BenchmarkClusterSize compares a sidecar in a cluster of 5,000 Nodes with a sidecar in a cluster of one Node.
func BenchmarkClusterSize(b *testing.B) {
	small := newTestbed(b)
	large := newTestbed(b)
	require.NoError(b, forEachConcurrently(rig.Keys("filler-", 5000), concurrentCreates, func(name string) error {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: unrelatedLabels(20)}}
		_, err := large.CoreV1().Nodes().Create(b.Context(), node, metav1.CreateOptions{})
		return err
	}))
	inSmall, _ := small.startSidecar(b, unrelatedLabels(20))
	inLarge, _ := large.startSidecar(b, unrelatedLabels(20))

	var smallTimes, largeTimes samples
	for range 300 {
		measureToggle(b, &smallTimes, changeByGRPC(b, inSmall))
		measureToggle(b, &largeTimes, changeByGRPC(b, inLarge))
	}
	reportComparison(b, "change", largeTimes, smallTimes)
	b.ReportMetric(sidecarMiB(b, inLarge, residentMemory)/sidecarMiB(b, inSmall, residentMemory), "memory-ratio")
}
