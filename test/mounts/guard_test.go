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

// requireRemovalRefused tries all three ways to remove the dataset's label. Each must fail with the text in its error.
func (n *node) requireRemovalRefused(t *testing.T, text string) {
	t.Helper()
	viaKubeconfig := n.Patch(t, rig.Remove(n.label))
	require.True(t, apierrors.IsForbidden(viaKubeconfig), viaKubeconfig)
	require.ErrorContains(t, viaKubeconfig, text)
	for _, err := range []error{n.Change(t.Context(), rig.Remove(n.label)), rig.Unstage(t.Context(), n.Conn, n.pv)} {
		require.Equal(t, codes.FailedPrecondition, status.Code(err), err)
		require.ErrorContains(t, err, text)
	}
	require.Contains(t, cluster.Node(t, n.Node).Labels, n.label)
}

func (n *node) requireUnstages(t *testing.T) {
	t.Helper()
	require.NoError(t, rig.Unstage(t.Context(), n.Conn, n.pv))
	require.NotContains(t, cluster.Node(t, n.Node).Labels, n.label)
}

func TestAMountedLabelCannotBeRemoved(t *testing.T) {
	t.Parallel()
	n := newNode(t, defaultRelease)
	first := n.publish(t, "pod-1")
	second := n.publish(t, "pod-2")
	// The second pod gets two mounts at the same path.
	n.publish(t, "pod-2")
	n.requireRemovalRefused(t, "pods pod-1, pod-2")
	n.requireUsage(t, n.label, inUse, "pod-1", "pod-2")
	require.EqualValues(t, 1, n.Metric(t, `nodeward_labels{usage="in_use"}`))

	// Touching a hung mount would block, so an answer shows that the sidecar does not touch it.
	require.NoError(t, n.fuseDaemon.Process.Signal(syscall.SIGSTOP))
	n.Restart(t)
	n.requireRemovalRefused(t, "pod-1")

	n.fuseDaemon.Stop(syscall.SIGKILL)
	_, err := os.Stat(first)
	require.ErrorIs(t, err, syscall.ENOTCONN)
	rig.Unmount(t, first)
	rig.Unmount(t, second)
	// The second pod's other mount remains. It still counts, although its FUSE daemon is dead.
	n.requireRemovalRefused(t, "in use by pod pod-2.")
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
		// The call that blocks the writer is waiting too.
		n.AwaitMetric(t, "nodeward_changes_waiting", float64(i+2))
	}
	meanwhile()
	release()
	group.Wait()
	return errs
}

func TestAMountThatComesWhileARemovalWaitsStopsIt(t *testing.T) {
	t.Parallel()
	n := newNode(t, defaultRelease)
	mount := func() { n.publish(t, "pod") }
	removeLabel := func() error { return n.Change(t.Context(), rig.Remove(n.label)) }
	errs := n.whileTheWriterIsBusy(t, mount, removeLabel)
	require.ErrorContains(t, errs[0], "in use by pod pod")
	require.Contains(t, cluster.Node(t, n.Node).Labels, n.label)
}

func TestTwoVolumesThatShareALabelCannotRemoveItWhileOneIsMounted(t *testing.T) {
	t.Parallel()
	n := newNode(t, defaultRelease)
	require.NoError(t, rig.Stage(t.Context(), n.Conn, "twin", rig.KeyAttribute(n.label)))
	n.publish(t, "pod")
	unstage := func(volume string) func() error {
		return func() error { return rig.Unstage(t.Context(), n.Conn, volume) }
	}
	errs := n.whileTheWriterIsBusy(t, func() {}, unstage(n.pv), unstage("twin"))
	require.ErrorContains(t, errs[0], "in use by pod pod")
	require.NoError(t, errs[1])
	require.Contains(t, cluster.Node(t, n.Node).Labels, n.label)
	require.Zero(t, n.Metric(t, "nodeward_labels_lost_total"))
}

func TestANormalUnstageIsNeverRefusedOrUndone(t *testing.T) {
	t.Parallel()
	n := newNode(t, defaultRelease)
	for range 40 {
		require.NoError(t, rig.Stage(t.Context(), n.Conn, n.pv, rig.KeyAttribute(n.label)))
		path := n.publish(t, "pod")
		n.requireUsage(t, n.label, inUse, "pod")
		rig.Unmount(t, path)
		n.requireUnstages(t)
	}
	require.Zero(t, n.Metric(t, "nodeward_labels_lost_total"))
}

func TestASubPathThatWasSeenBesideItsCSIMountKeepsTheLabelInUse(t *testing.T) {
	t.Parallel()
	n := newNode(t, defaultRelease)
	whole := n.publish(t, "pod")
	sub := rig.Bind(t, whole, n.SubPath("pod", n.pv))
	n.requireUsage(t, n.label, inUse, "pod")
	rig.Unmount(t, whole)
	n.requireRemovalRefused(t, "pod pod")
	rig.Unmount(t, sub)
	n.requireUnstages(t)
}

func TestPathsThatATenantChoosesDoNotPutALabelInUse(t *testing.T) {
	t.Parallel()
	n := newNode(t, defaultRelease).makeLabelIdle(t)
	// None of these mounts may count. The first is a subPath of an emptyDir that has the PV's name.
	emptyDirs := filepath.Join(string(n.KubeletDir), "pods/tenant/volumes/kubernetes.io~empty-dir")
	emptyDir := rig.Tmpfs(t, filepath.Join(emptyDirs, n.pv), "")
	rig.Bind(t, emptyDir, n.SubPath("tenant", n.pv))
	// This inline volume has the same path that the PV would have.
	rig.Bind(t, rig.Tmpfs(t, n.CSIPath("inline", n.pv), ""), n.SubPath("inline", n.pv))
	// This subPath has the right filesystem, but its pod has no CSI mount.
	rig.Bind(t, n.fuseMount, n.SubPath("neighbour", n.pv))
	// This path ends like that of a CSI mount, but lies inside the tenant's own volume.
	rig.Bind(t, n.fuseMount, rig.KubeletDir(emptyDir).CSIPath("forged", n.pv))
	// If the name of this subPath were split at its no-break spaces, it would read as a line of the mount table.
	line := strings.Join([]string{"x", n.CSIPath("forged", n.pv), "rw", "-", "fuse.alluxio-fuse", "test", "rw"}, "\u00a0")
	require.NoError(t, os.MkdirAll(filepath.Join(emptyDir, line), 0o755))
	rig.Bind(t, filepath.Join(emptyDir, line), n.SubPath("tenant", "scratch"))
	// This PV has the right attributes, but belongs to another driver.
	foreign := rig.Name("pv")
	cluster.CreatePV(t, rig.PV{Name: foreign, Driver: "other.example.com", Attributes: rig.KeyAttribute(n.label)})
	rig.Bind(t, n.fuseMount, n.CSIPath("other", foreign))

	n.requireUsage(t, n.label, idle)
	n.requireUnstages(t)
}

func TestAnotherFUSEFilesystemUnderAPVsNameDoesNotPutALabelInUse(t *testing.T) {
	t.Parallel()
	n := newNode(t, defaultRelease).makeLabelIdle(t)
	name := rig.Name("pv")
	attributes := map[string]string{"mount_pod_node_selector_key": n.label, "mount_type": "JuiceFS"}
	cluster.CreatePV(t, rig.PV{Name: name, Attributes: attributes})
	rig.Bind(t, n.fuseMount, n.CSIPath("inline", name))
	n.requireUsage(t, n.label, unknown)
	n.requireUnstages(t)
}

func TestAnInlineVolumeDoesNotHideALaterPVOfItsName(t *testing.T) {
	t.Parallel()
	n := newNode(t, defaultRelease).makeLabelIdle(t)
	name := rig.Name("pv")
	rig.Tmpfs(t, n.CSIPath("squatter", name), "")
	n.requireUsage(t, n.label, idle)
	attributes := map[string]string{"mount_pod_node_selector_key": n.label, "mount_type": "fuse.alluxio-fuse"}
	cluster.CreatePV(t, rig.PV{Name: name, Attributes: attributes})
	rig.Bind(t, n.fuseMount, n.CSIPath("pod", name))
	n.requireUsage(t, n.label, inUse, "pod")
}

func TestUIDKeysAndReferenceDatasets(t *testing.T) {
	t.Parallel()
	n := newNode(t, defaultRelease)
	const uid = "0c3f7a52-9d1e-4f6b-b0a4-6f1d2c3e4a5b"
	// These PVs are as Fluid v1.0.8 creates them. The reference dataset has its own name and label, but the volume
	// handle of the physical dataset.
	attributes := map[string]string{
		"runtime_namespace":   "ml",
		"runtime_name":        strings.Repeat("long", 15),
		"efc_sessmgr_workdir": "/x",
	}
	physical := rig.Name("physical")
	reference := rig.Name("reference")
	cluster.CreatePV(t, rig.PV{Name: physical, Labels: rig.Labels("fluid.io/s-" + uid), Attributes: attributes})
	cluster.CreatePV(t, rig.PV{
		Name:       reference,
		Handle:     physical,
		Labels:     rig.Labels("fluid.io/s-web-ref"),
		Attributes: attributes,
	})
	require.NoError(t, n.Patch(t, rig.Set("fluid.io/f-"+uid, "fluid.io/f-web-ref", "fluid.io/efc-sessmgr")))

	rig.Bind(t, n.fuseMount, n.CSIPath("pod", reference))
	n.requireUsage(t, "fluid.io/f-"+uid, inUse, "pod")
	n.requireUsage(t, "fluid.io/efc-sessmgr", inUse, "pod")
	n.requireUsage(t, "fluid.io/f-web-ref", unknown)

	// The sidecar did not stage the reference dataset, and so has no record of a stage. The mount alone must keep the
	// shared label when another volume that needs it is unstaged.
	sharingTheLabel := map[string]string{"mount_pod_node_selector_key": n.label, "efc_sessmgr_workdir": "/x"}
	require.NoError(t, rig.Stage(t.Context(), n.Conn, n.pv, sharingTheLabel))
	n.requireUnstages(t)
	require.Contains(t, cluster.Node(t, n.Node).Labels, "fluid.io/efc-sessmgr")

	// The shared label never counts as idle, because another volume that needs it may be published by symlink.
	n.awaitRecordedAsMounted(t, reference)
	rig.Unmount(t, n.CSIPath("pod", reference))
	n.requireUsage(t, "fluid.io/f-"+uid, idle)
	n.requireUsage(t, "fluid.io/efc-sessmgr", unknown)
}

// makeLabelIdle mounts the dataset for a pod and unmounts it again, after which the sidecar reports its label as idle.
func (n *node) makeLabelIdle(t *testing.T) *node {
	path := n.publish(t, "earlier")
	n.awaitRecordedAsMounted(t, n.pv)
	rig.Unmount(t, path)
	n.requireUsage(t, n.label, idle)
	n.awaitRecordedAsUnmounted(t, n.pv)
	return n
}

func TestALabelWhoseVolumeIsPublishedBySymlinkIsNeverIdle(t *testing.T) {
	t.Parallel()
	// This is true even if the same volume was published by mounts before its last stage.
	n := newNode(t, defaultRelease).makeLabelIdle(t)
	require.NoError(t, n.Patch(t, rig.Set(n.label)))
	link := n.CSIPath("pod", n.pv)
	require.NoError(t, os.MkdirAll(filepath.Dir(link), 0o755))
	require.NoError(t, os.Symlink(n.fuseMount, link))
	n.requireUsage(t, n.label, unknown)
	require.Zero(t, n.Metric(t, `nodeward_labels{usage="idle"}`))
}

func TestWhatCannotBeSeenIsUnknownAndBlocksNothing(t *testing.T) {
	t.Parallel()
	n := newNode(t, defaultRelease).makeLabelIdle(t)
	nameless := rig.Name("pv")
	cluster.CreatePV(t, rig.PV{Name: nameless})
	rig.Bind(t, n.fuseMount, n.CSIPath("pod", nameless))
	n.requireUsage(t, n.label, unknown)
	n.requireUnstages(t)

	n.publish(t, "pod")
	for _, flags := range [][]string{{"--kubelet-dir", "/var/lib/wrong"}, nil} {
		n.Flags = flags
		n.Restart(t)
		require.NoError(t, rig.Stage(t.Context(), n.Conn, n.pv, rig.KeyAttribute(n.label)))
		n.requireUsage(t, n.label, unknown)
		require.Zero(t, n.Metric(t, `nodeward_labels{usage="idle"}`))
		n.requireUnstages(t)
	}
}
