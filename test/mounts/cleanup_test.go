//go:build linux

package mounts

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// deletions are the ways in which a mounted volume's PV can go. Each mounts it, and returns what deletes it.
func deletions() map[string]func(*testing.T, *node) func() {
	terminate, remove := stock.TerminatePV, stock.RemovePV
	mounting := func(reference bool, deletion func(rig.T, string)) func(*testing.T, *node) func() {
		return func(t *testing.T, n *node) func() {
			source := n.pv
			if reference {
				n.pv = rig.Name("reference")
				stock.CreatePV(t, rig.PV{Name: n.pv, Handle: source, Attributes: rig.KeyAttribute(n.key)})
			}
			n.publish(t, "pod")
			n.awaitRecord(t, n.pv, true)
			return func() { deletion(t, source) }
		}
	}
	return map[string]func(*testing.T, *node) func(){
		"gone": mounting(false, remove), "terminating": mounting(false, terminate),
		"source gone": mounting(true, remove), "source terminating": mounting(true, terminate),
	}
}

func TestRepairLeavesFluidsCleanUpAlone(t *testing.T) {
	t.Parallel()
	for name, mount := range deletions() {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, stock)
			mount(t, n)()
			stock.Label(t, n.Node, rig.Remove(n.key))
			n.awaitAPass(t)
			require.NotContains(t, stock.Node(t, n.Node).Labels, n.key)
			require.EqualValues(t, 1, n.Metric(t, "nodeward_labels_lost_total"), "only the canary was lost")
		})
	}
}

func TestALaterPVOfTheSameNameInheritsNoLabel(t *testing.T) {
	t.Parallel()
	n := newNode(t, stock)
	deletions()["gone"](t, n)()
	stock.Label(t, n.Node, rig.Remove(n.key))
	rig.Until(t, "the label to be forgotten", func() bool { return !strings.Contains(n.records(), `"volumes"`) })
	stock.CreatePV(t, rig.PV{Name: n.pv, Attributes: rig.KeyAttribute(n.key)})
	n.awaitAPass(t)
	require.NotContains(t, stock.Node(t, n.Node).Labels, n.key)
}

func (n *node) loseAndRegain(t *testing.T) {
	stock.Label(t, n.Node, rig.Remove(n.key))
	stock.AwaitEvent(t, n.Node, "LabelRestored", n.key)
}

func TestARestoredLabelIsTakenBackOnceItsVolumeIsDeletedAndUnmounted(t *testing.T) {
	t.Parallel()
	for name, mount := range deletions() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNode(t, stock)
			deleteVolume := mount(t, n)
			n.loseAndRegain(t)
			deleteVolume()
			// After this, only the record can tell that a mount of a PV that is gone needs the label.
			n.Restart(t)
			n.awaitAPass(t)
			require.ErrorContains(t, n.Patch(t, rig.Remove(n.key)), "in use by pod pod")
			require.Contains(t, stock.Node(t, n.Node).Labels, n.key)

			rig.Unmount(t, n.CSIPath("pod", n.pv))
			stock.AwaitEvent(t, n.Node, "LabelWithdrawn", n.key)
			require.NotContains(t, stock.Node(t, n.Node).Labels, n.key)
		})
	}
}

func TestARestoredLabelBecomesTheDriversOnlyByACallThatSucceeds(t *testing.T) {
	t.Parallel()
	for name, also := range map[string][]string{"admitted": nil, "refused": {"fluid.io/f-forbidden"}} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, stock)
			deleteVolume := deletions()["gone"](t, n)
			n.loseAndRegain(t)
			stock.Annotate(t, n.Node, policy.AllowedLabelsAnnotation, "fluid.io/f-default-*")
			require.Equal(t, also == nil, n.Patch(t, rig.Set(append(also, n.key)...)) == nil)
			deleteVolume()
			rig.Unmount(t, n.CSIPath("pod", n.pv))
			if also != nil {
				stock.AwaitEvent(t, n.Node, "LabelWithdrawn", n.key)
			}
			n.Restart(t)
			n.awaitAPass(t)
			require.Equal(t, also == nil, stock.Node(t, n.Node).Labels[n.key] == "true")
		})
	}
}

func TestAnotherDriversHandleNeedNotNameAPV(t *testing.T) {
	t.Parallel()
	const driver = "cache.example.com"
	n := newNode(t, stock.Install(t, "driver: {name: "+driver+"}"))
	n.pv = rig.Name("pv")
	stock.CreatePV(t, rig.PV{Name: n.pv, Handle: "vol-1", Driver: driver, Attributes: rig.KeyAttribute(n.key)})
	n.publish(t, "pod")
	n.awaitRecord(t, n.pv, true)
	n.loseAndRegain(t)
}
