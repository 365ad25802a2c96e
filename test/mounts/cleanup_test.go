//go:build linux

package mounts

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// pvDeletion is a way in which the PV of a mounted volume can be deleted.
type pvDeletion struct {
	// staysTerminating means that the PV keeps its finalizer. Otherwise the PV is gone.
	staysTerminating bool
	// ofSource means that the pod mounts a reference dataset, and that the PV of its source dataset is deleted.
	ofSource bool
}

func pvDeletions() map[string]pvDeletion {
	return map[string]pvDeletion{
		"gone":               {},
		"terminating":        {staysTerminating: true},
		"source gone":        {ofSource: true},
		"source terminating": {ofSource: true, staysTerminating: true},
	}
}

// mountForDeletion mounts the dataset for a pod, and returns a function that deletes the PV in the given way.
func (n *node) mountForDeletion(t *testing.T, deletion pvDeletion) (deletePV func()) {
	source := n.pv
	if deletion.ofSource {
		n.pv = rig.Name("reference")
		cluster.CreatePV(t, rig.PV{Name: n.pv, Handle: source, Attributes: rig.KeyAttribute(n.label)})
	}
	n.publish(t, "pod")
	n.awaitRecordedAsMounted(t, n.pv)
	if deletion.staysTerminating {
		return func() { cluster.TerminatePV(t, source) }
	}
	return func() { cluster.RemovePV(t, source) }
}

func TestRepairLeavesFluidsCleanUpAlone(t *testing.T) {
	t.Parallel()
	for name, deletion := range pvDeletions() {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, defaultRelease)
			deleteVolume := n.mountForDeletion(t, deletion)
			deleteVolume()
			cluster.Label(t, n.Node, rig.Remove(n.label))
			n.awaitRepairPass(t)
			require.NotContains(t, cluster.Node(t, n.Node).Labels, n.label)
			require.EqualValues(t, 1, n.Metric(t, "nodeward_labels_lost_total"), "only the label of awaitRepairPass was lost")
		})
	}
}

func TestALaterPVOfTheSameNameInheritsNoLabel(t *testing.T) {
	t.Parallel()
	n := newNode(t, defaultRelease)
	deleteVolume := n.mountForDeletion(t, pvDeletion{})
	deleteVolume()
	cluster.Label(t, n.Node, rig.Remove(n.label))
	n.awaitRecordsWithout(t, `"volumes"`)
	cluster.CreatePV(t, rig.PV{Name: n.pv, Attributes: rig.KeyAttribute(n.label)})
	n.awaitRepairPass(t)
	require.NotContains(t, cluster.Node(t, n.Node).Labels, n.label)
}

func (n *node) removeLabelAndAwaitRepair(t *testing.T) {
	cluster.Label(t, n.Node, rig.Remove(n.label))
	cluster.AwaitEvent(t, n.Node, "LabelRestored", n.label)
}

func TestARestoredLabelIsWithdrawnOnceItsVolumeIsDeletedAndUnmounted(t *testing.T) {
	t.Parallel()
	for name, deletion := range pvDeletions() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNode(t, defaultRelease)
			deleteVolume := n.mountForDeletion(t, deletion)
			n.removeLabelAndAwaitRepair(t)
			deleteVolume()
			// The PV is deleted, so after a restart only the sidecar's record can tell that the mount needs the label.
			n.Restart(t)
			n.awaitRepairPass(t)
			require.ErrorContains(t, n.Patch(t, rig.Remove(n.label)), "in use by pod pod")
			require.Contains(t, cluster.Node(t, n.Node).Labels, n.label)

			rig.Unmount(t, n.CSIPath("pod", n.pv))
			cluster.AwaitEvent(t, n.Node, "LabelWithdrawn", n.label)
			require.NotContains(t, cluster.Node(t, n.Node).Labels, n.label)
		})
	}
}

func TestARestoredLabelBecomesTheDriversOnlyByACallThatSucceeds(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		otherLabels []string
		isAdmitted  bool
	}{
		"admitted": {isAdmitted: true},
		"refused":  {otherLabels: []string{"fluid.io/f-forbidden"}},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, defaultRelease)
			deleteVolume := n.mountForDeletion(t, pvDeletion{})
			n.removeLabelAndAwaitRepair(t)
			cluster.Annotate(t, n.Node, policy.AllowedLabelsAnnotation, "fluid.io/f-default-*")
			err := n.Patch(t, rig.Set(append(c.otherLabels, n.label)...))
			require.Equal(t, c.isAdmitted, err == nil)

			deleteVolume()
			rig.Unmount(t, n.CSIPath("pod", n.pv))
			if !c.isAdmitted {
				cluster.AwaitEvent(t, n.Node, "LabelWithdrawn", n.label)
			}
			n.Restart(t)
			n.awaitRepairPass(t)
			require.Equal(t, c.isAdmitted, cluster.Node(t, n.Node).Labels[n.label] == "true")
		})
	}
}

func TestAnotherDriversHandleNeedNotNameAPV(t *testing.T) {
	t.Parallel()
	const driver = "cache.example.com"
	n := newNode(t, cluster.Install(t, "driver: {name: "+driver+"}"))
	n.pv = rig.Name("pv")
	cluster.CreatePV(t, rig.PV{Name: n.pv, Handle: "vol-1", Driver: driver, Attributes: rig.KeyAttribute(n.label)})
	n.publish(t, "pod")
	n.awaitRecordedAsMounted(t, n.pv)
	n.removeLabelAndAwaitRepair(t)
}
