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

// mountMany gives each of the labels a PV, and spreads the mounts, one to a pod, over them.
func (bed bed) mountMany(b *testing.B, s *rig.Sidecar, kubelet rig.KubeletDir, labels, mounts int) {
	keys, source, prefix := rig.Keys("fluid.io/f-default-dataset-", labels), rig.TempDir(b), rig.Name("pv")
	require.NoError(b, s.Change(b.Context(), rig.Set(keys...)))
	for i, key := range keys {
		bed.CreatePV(b, rig.PV{Name: fmt.Sprint(prefix, i), Attributes: rig.KeyAttribute(key)})
	}
	for i := range mounts {
		rig.Bind(b, source, kubelet.CSIPath(fmt.Sprintf("%08d-0000-4000-8000-000000000000", i), fmt.Sprint(prefix, i%labels)))
	}
	rig.Until(b, "every label to be in use", func() bool { return int(s.Metric(b, `nodeward_labels{usage="in_use"}`)) == labels })
}

// removeAfterUnmount times a removal that has to read the whole table again.
func removeAfterUnmount(b *testing.B, into *samples, s *rig.Sidecar, kubelet rig.KubeletDir) {
	require.NoError(b, s.Change(b.Context(), rig.Set("fluid.io/f-bench")))
	rig.Unmount(b, rig.Bind(b, s.StateDir, string(kubelet)+"/churn"))
	into.time(b, func() error { return s.Change(b.Context(), rig.Remove("fluid.io/f-bench")) })
}

func BenchmarkMemory(b *testing.B) {
	bed := newBed(b)
	s, kubelet := bed.serve(b, otherLabels(20))
	var ignored samples
	toggle(b, &ignored, patcher(b, s.Generated, s.Node))
	toggle(b, &ignored, changer(b, s))
	// As many probes and scrapes as fill the heap, which a fresh process has not done yet.
	for range 200 {
		rig.Must(s.Get("/healthz"))(b)
		rig.Must(s.Get("/metrics"))(b)
	}
	b.ReportMetric(memory(b, s, "VmRSS"), "idle-MiB")
	b.ReportMetric(memory(b, s, "RssAnon"), "idle-anonymous-MiB")

	bed.mountMany(b, s, kubelet, 500, 10_000)
	for range 20 {
		removeAfterUnmount(b, &ignored, s, kubelet)
		s.Status(b)
	}
	b.ReportMetric(memory(b, s, "VmRSS"), "loaded-MiB")
	b.ReportMetric(memory(b, s, "VmHWM"), "loaded-peak-MiB")
}

// With the API server hung and the queue full, more callers and larger requests must cost nothing.
func BenchmarkMemoryPastTheLimits(b *testing.B) {
	bed := newBed(b)
	s := bed.NewSidecar(b, bed.binary, bed.NewNode(b, nil))
	proxy := s.Interpose(b)
	s.Start(b)
	proxy.Interfere(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() })
	waiting, leave := context.WithCancel(b.Context())
	var group sync.WaitGroup
	defer group.Wait()
	defer leave()
	for range 1024 {
		group.Go(func() { _ = s.Change(waiting, rig.Set("fluid.io/f-a")) }) // Each ends by being cancelled.
	}
	rig.Until(b, "the queue to fill", func() bool { return s.Metric(b, "nodeward_changes_waiting") == 1024 })
	b.ReportMetric(memory(b, s, "VmRSS"), "full-MiB")

	var refusals samples
	oversized := rig.Changes{"fluid.io/f-a": new(strings.Repeat("x", 1<<20))}
	for _, name := range []string{"after-10k-MiB", "after-20k-MiB"} {
		for i := range 10_000 {
			refusals.time(b, func() error {
				require.Error(b, s.Change(b.Context(), []rig.Changes{rig.Set("fluid.io/f-b"), oversized}[i%100/99]))
				return nil
			})
		}
		b.ReportMetric(memory(b, s, "VmRSS"), name)
	}
	b.ReportMetric(refusals.median(), "refusal-ms")
}

func BenchmarkTenfold(b *testing.B) {
	bed := newBed(b)
	s, _ := bed.serve(b, nil)
	var fewLabels, manyLabels, fewCallers, manyCallers, fewMounts, manyMounts samples
	for range 15 {
		for n, into := range map[int]*samples{50: &fewLabels, 500: &manyLabels} {
			keys := rig.Keys("fluid.io/f-default-dataset-", n)
			into.time(b, func() error { return s.Change(b.Context(), rig.Set(keys...)) })
			require.NoError(b, s.Change(b.Context(), rig.Remove(keys...)))
		}
		stageAll(b, &fewCallers, s, rig.Keys("fluid.io/f-default-dataset-", 100))
		stageAll(b, &manyCallers, s, rig.Keys("fluid.io/f-default-dataset-", 1000))
	}
	compare(b, "labels", manyLabels, fewLabels)
	compare(b, "callers", manyCallers, fewCallers)

	// The sidecars share one mount table, so these two sides cannot take turns.
	for _, size := range []struct {
		mounts int
		into   *samples
	}{{1000, &fewMounts}, {10_000, &manyMounts}} {
		s, kubelet := bed.serve(b, nil)
		bed.mountMany(b, s, kubelet, 50, size.mounts)
		for range 30 {
			removeAfterUnmount(b, size.into, s, kubelet)
		}
		s.Stop(syscall.SIGKILL)
		rig.Unmount(b, string(kubelet))
	}
	compare(b, "mounts", manyMounts, fewMounts)
}

func BenchmarkClusterSize(b *testing.B) {
	small, large := newBed(b), newBed(b)
	require.NoError(b, together(rig.Keys("filler-", 5000), 8, func(name string) error {
		_, err := large.CoreV1().Nodes().Create(b.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: otherLabels(20)}}, metav1.CreateOptions{})
		return err
	}))
	alone, _ := small.serve(b, otherLabels(20))
	among, _ := large.serve(b, otherLabels(20))
	var few, many samples
	for range 300 {
		toggle(b, &few, changer(b, alone))
		toggle(b, &many, changer(b, among))
	}
	compare(b, "change", many, few)
	b.ReportMetric(memory(b, among, "VmRSS")/memory(b, alone, "VmRSS"), "memory-ratio")
}
