package policy

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// awaitKubeletPolicy waits for the policy for kubelets, which may take effect later than the release's main policy.
func awaitKubeletPolicy(t *testing.T, release *rig.Release) {
	node := cluster.NewNode(t, nil)
	kubelet := kubeletClient(t, node)
	rig.Await(t, "the policy for kubelets", func() error {
		// The value is new each time, because the policy admits a request that changes nothing.
		changeLimit := mergePatch(`{"metadata":{"annotations":{"nodeward.io/max-labels":"` + rig.Name("") + `"}}}`)
		err := changeLimit.send(t, kubelet, node)
		if denial, _ := policy.DenialOf(err); denial.Policy != release.Name+"-kubelets" {
			return unexpectedAnswer(err)
		}
		return nil
	})
}

func TestAKubeletCannotHaveItsNodeDeleted(t *testing.T) {
	awaitKubeletPolicy(t, cluster.Install(t, ""))
	node := cluster.NewNode(t, nil)
	addOwner := mergePatch(
		`{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Namespace","name":"gone","uid":"1"}]}}`)
	// This does not check the rule's name, because from 1.33.4 on NodeRestriction denies the request first.
	require.ErrorContains(t, addOwner.send(t, kubeletClient(t, node), node), "ownerReferences")
}

// A Node that has been restored from a backup was created by server-side apply, so at first it has no Update entry.
func TestAKubeletCanRemoveItsLastAnnotationFromARestoredNode(t *testing.T) {
	awaitKubeletPolicy(t, cluster.Install(t, ""))
	node := rig.Name("node")
	restore := write{Manager: "restore", Apply: []byte(`{"metadata":{"labels":{"kubernetes.io/os":"linux"},
		"annotations":{"volumes.kubernetes.io/controller-managed-attach-detach":"true"}}}`)}
	require.NoError(t, restore.send(t, cluster, node))

	kubelet := kubeletClient(t, node)
	setCSIAnnotation := func(value string) error {
		patch := `{"metadata":{"annotations":{"csi.volume.kubernetes.io/nodeid":` + value + `}}}`
		return write{Subresource: "status", Strategic: []byte(patch)}.send(t, kubelet, node)
	}
	removeEntryOf := func(manager string) error {
		isManager := func(m metav1.ManagedFieldsEntry) bool { return m.Manager == manager }
		i := slices.IndexFunc(cluster.Node(t, node).ManagedFields, isManager)
		patch := fmt.Appendf(nil, `[{"op":"remove","path":"/metadata/managedFields/%d"}]`, i)
		return write{JSONPatch: patch}.send(t, kubelet, node)
	}
	require.NoError(t, setCSIAnnotation(`"{}"`))
	require.NoError(t, setCSIAnnotation(`null`))

	// The kubelet may not remove the only entry that lists the Node's important keys.
	applyTeam := write{Manager: "gitops", Apply: []byte(`{"metadata":{"annotations":{"team":"a"}}}`)}
	require.NoError(t, applyTeam.send(t, cluster, node))
	requireVerdict(t, removeEntryOf("restore"), policy.ManagedFields, "")

	// Nor may it take two steps to leave a limit without any entry that protects it.
	require.NoError(t, setCSIAnnotation(`"{}"`))
	setLimit := write{Manager: "admin", Merge: []byte(`{"metadata":{"annotations":{"nodeward.io/max-labels":"1"}}}`)}
	require.NoError(t, setLimit.send(t, cluster, node))
	require.NoError(t, removeEntryOf("admin"))
	requireVerdict(t, setCSIAnnotation(`null`), policy.ManagedFields, "")
}
