//go:build linux

package mounts

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/nodeward/nodeward/test/internal/rig"
)

func clearManagedFields(t *testing.T, n *node) {
	cluster.PatchNode(t, n.Node, `{"metadata":{"managedFields":[{}]}}`)
}

// labelAs changes labels directly at the API server, under the given field manager.
func labelAs(t *testing.T, manager, node string, changes rig.Changes) {
	t.Helper()
	require.NoError(t, rig.PatchLabels(t, cluster, node, changes, metav1.PatchOptions{FieldManager: manager}))
}

// awaitDecisionOnRestoredLabel waits until the sidecar has either withdrawn its restored label or given it up.
func (n *node) awaitDecisionOnRestoredLabel(t *testing.T) {
	t.Helper()
	n.awaitRecordsWithout(t, `"state":"restored"`)
}

func TestAfterARestartARestoredLabelIsWithdrawnOnlyIfNodewardWasTheLastToSetIt(t *testing.T) {
	t.Parallel()
	// In policyOnly mode Fluid names no field manager, so the API server uses the name of Fluid's binary.
	const fluid = "fluid-csi"
	cases := map[string]struct {
		whileStopped func(*testing.T, *node)
		stays        bool
	}{
		"Fluid removed the label and set it again": {
			whileStopped: func(t *testing.T, n *node) {
				labelAs(t, fluid, n.Node, rig.Remove(n.label))
				labelAs(t, fluid, n.Node, rig.Set(n.label))
			},
			stays: true,
		},
		"another client applied the same value": {
			whileStopped: func(t *testing.T, n *node) {
				applied := corev1apply.Node(n.Node).WithLabels(rig.Labels(n.label))
				rig.Must(cluster.CoreV1().Nodes().Apply(t.Context(), applied, metav1.ApplyOptions{FieldManager: "gitops"}))(t)
			},
			stays: true,
		},
		"managedFields were cleared": {
			whileStopped: clearManagedFields,
			stays:        true,
		},
		"Fluid set another label, and an annotation with the same key": {
			whileStopped: func(t *testing.T, n *node) {
				labelAs(t, fluid, n.Node, rig.Set(n.label+"-other"))
				cluster.Annotate(t, n.Node, n.label, "true")
			},
			stays: false,
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNode(t, defaultRelease)
			deleteVolume := n.mountForDeletion(t, pvDeletion{})
			n.removeLabelAndAwaitRepair(t)
			n.Stop(syscall.SIGTERM)
			require.Contains(t, n.records(), `"state":"restored"`)

			rig.Unmount(t, n.CSIPath("pod", n.pv))
			deleteVolume()
			c.whileStopped(t, n)
			n.Start(t)
			n.awaitDecisionOnRestoredLabel(t)

			_, present := cluster.Node(t, n.Node).Labels[n.label]
			require.Equal(t, c.stays, present)
		})
	}
}

func TestWithoutManagedFieldsTheProcessThatRestoredALabelStillWithdrawsIt(t *testing.T) {
	t.Parallel()
	n := newNode(t, defaultRelease)
	clearManagedFields(t, n)
	deleteVolume := n.mountForDeletion(t, pvDeletion{})
	n.removeLabelAndAwaitRepair(t)
	require.Empty(t, cluster.Node(t, n.Node).ManagedFields)

	deleteVolume()
	rig.Unmount(t, n.CSIPath("pod", n.pv))
	cluster.AwaitEvent(t, n.Node, "LabelWithdrawn", n.label)
}

func TestTheKubeconfigServesTheNodeWithoutItsManagedFields(t *testing.T) {
	t.Parallel()
	s := defaultRelease.Serve(t, binary, rig.Labels("fluid.io/f-a"))
	require.NotEmpty(t, cluster.Node(t, s.Node).ManagedFields)
	served := rig.Must(s.Generated.CoreV1().Nodes().Get(t.Context(), s.Node, metav1.GetOptions{}))(t)
	require.Empty(t, served.ManagedFields)
}
