//go:build linux

// Package bench measures the release build of nodeward against a real API server, for docs/performance.md.
//
// Where a benchmark compares two things, it alternates between them within one run, so that both see the same
// conditions. Run the benchmarks with -benchtime 1x, because each one does its own repetitions.
package bench

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/nodeward/nodeward/test/internal/rig"
)

func TestMain(m *testing.M) {
	os.Exit(rig.MainWithMounts(func(rig.T) int { return m.Run() }))
}

// testbed is a cluster with a release of nodeward's chart, and the nodeward binary. Each benchmark starts its own
// testbed, so that the load of one benchmark does not affect the next.
type testbed struct {
	*rig.Release
	binary string
}

// newTestbed starts a cluster whose etcd syncs its writes to disk, and installs the chart with its default values.
func newTestbed(b *testing.B) testbed {
	hideTimePerOp(b)
	cluster := rig.StartCluster(b, rig.Options{Durable: true, NoAudit: true})
	return testbed{Release: cluster.Install(b, ""), binary: rig.Nodeward(b, false)}
}

// hideTimePerOp suppresses the default metric ns/op, which would mostly measure the benchmark's setup.
func hideTimePerOp(b *testing.B) {
	b.ReportMetric(0, "ns/op")
}

// newSidecar creates a Node with these labels, and prepares a sidecar for it without starting the sidecar.
func (bed testbed) newSidecar(b *testing.B, labels map[string]string) *rig.Sidecar {
	return bed.NewSidecar(b, bed.binary, bed.NewNode(b, labels))
}

// startSidecar creates a Node with these labels, and starts a sidecar for it. As with the chart, the sidecar keeps its
// state on a tmpfs, and tracks the mounts below the kubelet's directory.
func (bed testbed) startSidecar(b *testing.B, labels map[string]string) (*rig.Sidecar, rig.KubeletDir) {
	sidecar := bed.newSidecar(b, labels)
	kubeletDir := rig.NewKubeletDir(b)
	rig.Tmpfs(b, sidecar.StateDir, "")
	sidecar.Flags = []string{"--kubelet-dir", string(kubeletDir)}
	return sidecar.Start(b), kubeletDir
}

// unrelatedLabels returns n labels that do not belong to the CSI driver.
func unrelatedLabels(n int) map[string]string {
	return rig.Labels(rig.Keys("example.com/label-", n)...)
}

// datasetKeys returns the label keys of n datasets.
func datasetKeys(n int) []string {
	return rig.Keys("fluid.io/f-default-dataset-", n)
}

// thousandDatasetLabels returns as many of the driver's labels as the chart allows by default, with long keys.
func thousandDatasetLabels() map[string]string {
	return rig.Labels(rig.Keys("fluid.io/f-some-namespace-some-dataset-", 1000)...)
}

// samples are repeated measurements of one thing. Times are in milliseconds.
type samples []float64

// measure runs work, which must succeed, and adds the time that it took to the samples.
func (s *samples) measure(b *testing.B, work func() error) {
	started := time.Now()
	err := work()
	*s = append(*s, float64(time.Since(started))/float64(time.Millisecond))
	require.NoError(b, err)
}

func (s *samples) median() float64 {
	return slices.Sorted(slices.Values(*s))[len(*s)/2]
}

func (s *samples) mean() float64 {
	var sum float64
	for _, sample := range *s {
		sum += sample
	}
	return sum / float64(len(*s))
}

// reportComparison reports the median of each set of times, and the ratio of the two medians.
func reportComparison(b *testing.B, name string, measured, baseline samples) {
	b.ReportMetric(measured.median(), name+"-ms")
	b.ReportMetric(baseline.median(), name+"-base-ms")
	b.ReportMetric(measured.median()/baseline.median(), name+"-ratio")
}

// inRandomOrder calls each function once, so that none of them gains from always being the first or the last.
func inRandomOrder(functions ...func()) {
	for _, i := range rand.Perm(len(functions)) {
		functions[i]()
	}
}

// toggledLabel is the label that the benchmarks set and remove when they need only one.
const toggledLabel = "fluid.io/f-bench"

// measureToggle measures setting a label and then removing it, so that each request really changes the Node.
func measureToggle(b *testing.B, times *samples, change labelChanger) {
	times.measure(b, func() error { return change(rig.Set(toggledLabel)) })
	times.measure(b, func() error { return change(rig.Remove(toggledLabel)) })
}

// noLimit tells forEachConcurrently to start all calls at once.
const noLimit = -1

// forEachConcurrently calls work for each item, with at most limit calls at a time. It returns the first error.
func forEachConcurrently(items []string, limit int, work func(item string) error) error {
	var group errgroup.Group
	group.SetLimit(limit)
	for _, item := range items {
		group.Go(func() error { return work(item) })
	}
	return group.Wait()
}

// measureConcurrentStages measures staging one volume for each label key, all at once, and then unstages the volumes.
// It returns the number of patches that the sidecar sent to the API server to stage them.
func measureConcurrentStages(b *testing.B, times *samples, sidecar *rig.Sidecar, keys []string) (patches float64) {
	stage := func(key string) error { return rig.Stage(b.Context(), sidecar.Conn, key, rig.KeyAttribute(key)) }
	unstage := func(key string) error { return rig.Unstage(b.Context(), sidecar.Conn, key) }

	const successfulWrites = `nodeward_writes_total{result="success"}`
	before := sidecar.Metric(b, successfulWrites)
	times.measure(b, func() error { return forEachConcurrently(keys, noLimit, stage) })
	patches = sidecar.Metric(b, successfulWrites) - before

	require.NoError(b, forEachConcurrently(keys, noLimit, unstage))
	return patches
}

// memoryField is the name of a field in /proc/PID/status.
type memoryField string

const (
	residentMemory     memoryField = "VmRSS"
	peakResidentMemory memoryField = "VmHWM"
	// anonymousMemory is the resident memory without mapped files, such as the binary.
	anonymousMemory memoryField = "RssAnon"
)

func sidecarMiB(b *testing.B, sidecar *rig.Sidecar, field memoryField) float64 {
	return rig.Must(processMiB(sidecar.Process.Process.Pid, field))(b)
}

func processMiB(pid int, field memoryField) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, afterName, _ := strings.Cut(string(status), string(field)+":")
	var kib float64
	_, err = fmt.Sscan(afterName, &kib)
	return kib / 1024, err
}
