//go:build linux

package mounts

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodeward/nodeward/test/internal/rig"
)

func (n *node) requireGuarded(t *testing.T, pod string) {
	t.Helper()
	viaKubeconfig := n.Patch(t, rig.Remove(n.key))
	require.True(t, apierrors.IsForbidden(viaKubeconfig), viaKubeconfig)
	require.ErrorContains(t, viaKubeconfig, pod)
	for _, err := range []error{n.Change(t.Context(), rig.Remove(n.key)), rig.Unstage(t.Context(), n.Conn, n.pv)} {
		require.Equal(t, codes.FailedPrecondition, status.Code(err), err)
		require.ErrorContains(t, err, pod)
	}
	require.Contains(t, stock.Node(t, n.Node).Labels, n.key)
}

func (n *node) requireUnstages(t *testing.T) {
	t.Helper()
	require.NoError(t, rig.Unstage(t.Context(), n.Conn, n.pv))
	require.NotContains(t, stock.Node(t, n.Node).Labels, n.key)
}

func TestAMountedLabelCannotBeRemoved(t *testing.T) {
	t.Parallel()
	n := newNode(t, stock)
	first, second := n.publish(t, "pod-1"), n.publish(t, "pod-2")
	n.publish(t, "pod-2")
	n.requireGuarded(t, "pods pod-1, pod-2")
	n.requireUsage(t, n.key, inUse, "pod-1", "pod-2")
	require.EqualValues(t, 1, n.Metric(t, `nodeward_labels{usage="in_use"}`))

	// Touching a hung mount would block, so an answer shows that nodeward does not.
	require.NoError(t, n.daemon.Process.Signal(syscall.SIGSTOP))
	n.Restart(t)
	n.requireGuarded(t, "pod-1")

	n.daemon.Stop(syscall.SIGKILL)
	_, err := os.Stat(first)
	require.ErrorIs(t, err, syscall.ENOTCONN)
	rig.Unmount(t, first)
	rig.Unmount(t, second)
	n.requireGuarded(t, "in use by pod pod-2.") // Dead, and once stacked.
	rig.Unmount(t, second)
	n.requireUnstages(t)
}

// whileTheWriterIsBusy queues the calls in their order, runs meanwhile, and returns their errors.
func (n *node) whileTheWriterIsBusy(t *testing.T, meanwhile func(), calls ...func() error) []error {
	proxy := n.Interpose(t)
	n.Restart(t)
	arrived, release := proxy.HoldWrite()
	errs := make([]error, len(calls))
	var group sync.WaitGroup
	group.Go(func() { assert.NoError(t, n.Change(t.Context(), rig.Set("fluid.io/f-blocker"))) })
	<-arrived
	for i, call := range calls {
		group.Go(func() { errs[i] = call() })
		rig.Until(t, "the queue", func() bool { return int(n.Metric(t, "nodeward_changes_waiting")) == i+2 })
	}
	meanwhile()
	release()
	group.Wait()
	return errs
}

func TestAMountThatComesWhileARemovalWaitsStopsIt(t *testing.T) {
	t.Parallel()
	n := newNode(t, stock)
	errs := n.whileTheWriterIsBusy(t, func() { n.publish(t, "pod") }, func() error { return n.Change(t.Context(), rig.Remove(n.key)) })
	require.ErrorContains(t, errs[0], "in use by pod pod")
	require.Contains(t, stock.Node(t, n.Node).Labels, n.key)
}

func TestTwoVolumesThatShareALabelCannotSlipPastTheGuard(t *testing.T) {
	t.Parallel()
	n := newNode(t, stock)
	require.NoError(t, rig.Stage(t.Context(), n.Conn, "twin", rig.KeyAttribute(n.key)))
	n.publish(t, "pod")
	unstage := func(volume string) func() error {
		return func() error { return rig.Unstage(t.Context(), n.Conn, volume) }
	}
	errs := n.whileTheWriterIsBusy(t, func() {}, unstage(n.pv), unstage("twin"))
	require.ErrorContains(t, errs[0], "in use by pod pod")
	require.NoError(t, errs[1])
	require.Contains(t, stock.Node(t, n.Node).Labels, n.key)
	require.Zero(t, n.Metric(t, "nodeward_labels_lost_total"))
}

func TestANormalUnstageIsNeverHeldUpOrUndone(t *testing.T) {
	t.Parallel()
	n := newNode(t, stock)
	for range 40 {
		require.NoError(t, rig.Stage(t.Context(), n.Conn, n.pv, rig.KeyAttribute(n.key)))
		path := n.publish(t, "pod")
		n.requireUsage(t, n.key, inUse, "pod")
		rig.Unmount(t, path)
		n.requireUnstages(t)
	}
	require.Zero(t, n.Metric(t, "nodeward_labels_lost_total"))
}

func TestASubPathCountsOnceItsCSIMountHasVouchedForIt(t *testing.T) {
	t.Parallel()
	n := newNode(t, stock)
	whole := n.publish(t, "pod")
	sub := rig.Bind(t, whole, n.SubPath("pod", n.pv))
	n.requireUsage(t, n.key, inUse, "pod")
	rig.Unmount(t, whole)
	n.requireGuarded(t, "pod pod")
	rig.Unmount(t, sub)
	n.requireUnstages(t)
}

func TestNamesThatATenantChoosesProveNothing(t *testing.T) {
	t.Parallel()
	n := newNode(t, stock).leaveIdle(t)
	emptyDir := rig.Tmpfs(t, filepath.Join(string(n.KubeletDir), "pods/tenant/volumes/kubernetes.io~empty-dir", n.pv), "")
	rig.Bind(t, emptyDir, n.SubPath("tenant", n.pv))
	// An inline volume, which has the very path that the PV would.
	rig.Bind(t, rig.Tmpfs(t, n.CSIPath("inline", n.pv), ""), n.SubPath("inline", n.pv))
	// A subPath of the right filesystem, but beside another pod's CSI mount.
	rig.Bind(t, n.source, n.SubPath("neighbour", n.pv))
	// The right shape, deep inside the tenant's own volume.
	rig.Bind(t, n.source, rig.KubeletDir(emptyDir).CSIPath("forged", n.pv))
	// A subPath whose name, split at its no-break spaces, reads as a whole line of the table.
	line := strings.Join([]string{"x", n.CSIPath("forged", n.pv), "rw", "-", "fuse.alluxio-fuse", "test", "rw"}, "\u00a0")
	require.NoError(t, os.MkdirAll(filepath.Join(emptyDir, line), 0o755))
	rig.Bind(t, filepath.Join(emptyDir, line), n.SubPath("tenant", "scratch"))
	// Another driver's PV, whatever its attributes say.
	foreign := rig.Name("pv")
	stock.CreatePV(t, rig.PV{Name: foreign, Driver: "other.example.com", Attributes: rig.KeyAttribute(n.key)})
	rig.Bind(t, n.source, n.CSIPath("other", foreign))

	n.requireUsage(t, n.key, idle)
	n.requireUnstages(t)
}

func TestAnotherFUSEFilesystemUnderAPVsNameProvesNothing(t *testing.T) {
	t.Parallel()
	n := newNode(t, stock).leaveIdle(t)
	name := rig.Name("pv")
	stock.CreatePV(t, rig.PV{Name: name, Attributes: map[string]string{"mount_pod_node_selector_key": n.key, "mount_type": "JuiceFS"}})
	rig.Bind(t, n.source, n.CSIPath("inline", name))
	n.requireUsage(t, n.key, unknown)
	n.requireUnstages(t)
}

func TestAnInlineVolumeDoesNotHideALaterPVOfItsName(t *testing.T) {
	t.Parallel()
	n := newNode(t, stock).leaveIdle(t)
	name := rig.Name("pv")
	rig.Tmpfs(t, n.CSIPath("squatter", name), "")
	n.requireUsage(t, n.key, idle)
	stock.CreatePV(t, rig.PV{Name: name, Attributes: map[string]string{"mount_pod_node_selector_key": n.key, "mount_type": "fuse.alluxio-fuse"}})
	rig.Bind(t, n.source, n.CSIPath("pod", name))
	n.requireUsage(t, n.key, inUse, "pod")
}

func TestUIDKeysAndReferenceDatasets(t *testing.T) {
	t.Parallel()
	n := newNode(t, stock)
	const uid = "0c3f7a52-9d1e-4f6b-b0a4-6f1d2c3e4a5b"
	// As v1.0.8 makes them: the reference has its own name and label, and the other's handle.
	attributes := map[string]string{"runtime_namespace": "ml", "runtime_name": strings.Repeat("long", 15), "efc_sessmgr_workdir": "/x"}
	physical, reference := rig.Name("physical"), rig.Name("reference")
	stock.CreatePV(t, rig.PV{Name: physical, Labels: rig.Labels("fluid.io/s-" + uid), Attributes: attributes})
	stock.CreatePV(t, rig.PV{Name: reference, Handle: physical, Labels: rig.Labels("fluid.io/s-web-ref"), Attributes: attributes})
	require.NoError(t, n.Patch(t, rig.Set("fluid.io/f-"+uid, "fluid.io/f-web-ref", "fluid.io/efc-sessmgr")))

	rig.Bind(t, n.source, n.CSIPath("pod", reference))
	n.requireUsage(t, "fluid.io/f-"+uid, inUse, "pod")
	n.requireUsage(t, "fluid.io/efc-sessmgr", inUse, "pod")
	n.requireUsage(t, "fluid.io/f-web-ref", unknown)

	// Fluid staged that one, so there is no record of it; its mount keeps the shared label.
	require.NoError(t, rig.Stage(t.Context(), n.Conn, n.pv, map[string]string{"mount_pod_node_selector_key": n.key, "efc_sessmgr_workdir": "/x"}))
	n.requireUnstages(t)
	require.Contains(t, stock.Node(t, n.Node).Labels, "fluid.io/efc-sessmgr")

	// Another volume that shares it may be published by symlink.
	n.awaitRecord(t, reference, true)
	rig.Unmount(t, n.CSIPath("pod", reference))
	n.requireUsage(t, "fluid.io/f-"+uid, idle)
	n.requireUsage(t, "fluid.io/efc-sessmgr", unknown)
}

// leaveIdle has a pod come and go.
func (n *node) leaveIdle(t *testing.T) *node {
	path := n.publish(t, "earlier")
	n.awaitRecord(t, n.pv, true)
	rig.Unmount(t, path)
	n.requireUsage(t, n.key, idle)
	n.awaitRecord(t, n.pv, false)
	return n
}

func TestALabelWhoseVolumeIsPublishedBySymlinkIsNeverIdle(t *testing.T) {
	t.Parallel()
	// Also where the same volume made mounts before its last stage.
	n := newNode(t, stock).leaveIdle(t)
	require.NoError(t, n.Patch(t, rig.Set(n.key)))
	link := n.CSIPath("pod", n.pv)
	require.NoError(t, os.MkdirAll(filepath.Dir(link), 0o755))
	require.NoError(t, os.Symlink(n.source, link))
	n.requireUsage(t, n.key, unknown)
	require.Zero(t, n.Metric(t, `nodeward_labels{usage="idle"}`))
}

func TestWhatCannotBeSeenIsUnknownAndBlocksNothing(t *testing.T) {
	t.Parallel()
	n := newNode(t, stock).leaveIdle(t)
	nameless := rig.Name("pv")
	stock.CreatePV(t, rig.PV{Name: nameless})
	rig.Bind(t, n.source, n.CSIPath("pod", nameless))
	n.requireUsage(t, n.key, unknown)
	n.requireUnstages(t)

	n.publish(t, "pod")
	for _, flags := range [][]string{{"--kubelet-dir", "/var/lib/wrong"}, nil} {
		n.Flags = flags
		n.Restart(t)
		require.NoError(t, rig.Stage(t.Context(), n.Conn, n.pv, rig.KeyAttribute(n.key)))
		n.requireUsage(t, n.key, unknown)
		require.Zero(t, n.Metric(t, `nodeward_labels{usage="idle"}`))
		n.requireUnstages(t)
	}
}
