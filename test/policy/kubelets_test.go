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

// awaitKubeletPolicy is for a release that has one. It may come into force after the other.
func awaitKubeletPolicy(t *testing.T, release *rig.Release) {
	node := cluster.NewNode(t, nil)
	kubelet := rig.Client(t, cluster.AsKubelet(t, node))
	rig.Until(t, "the kubelets' policy", func() bool {
		denial, _ := policy.DenialOf(merge(`{"metadata":{"annotations":{"nodeward.io/max-labels":"`+rig.Name("")+`"}}}`).send(t, kubelet, node))
		return denial.Policy == release.Name+"-kubelets"
	})
}

func TestAKubeletCannotHaveItsNodeDeleted(t *testing.T) {
	awaitKubeletPolicy(t, cluster.Install(t, ""))
	node := cluster.NewNode(t, nil)
	// From 1.33.4 on, NodeRestriction gets there first.
	owner := merge(`{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Namespace","name":"gone","uid":"1"}]}}`)
	require.ErrorContains(t, owner.send(t, rig.Client(t, cluster.AsKubelet(t, node)), node), "ownerReferences")
}

func TestAKubeletCanRemoveItsLastAnnotationFromARestoredNode(t *testing.T) {
	awaitKubeletPolicy(t, cluster.Install(t, ""))
	node := rig.Name("node")
	restore := write{Manager: "restore", Apply: []byte(`{"metadata":{"labels":{"kubernetes.io/os":"linux"},
		"annotations":{"volumes.kubernetes.io/controller-managed-attach-detach":"true"}}}`)}
	require.NoError(t, restore.send(t, cluster, node))
	kubelet := rig.Client(t, cluster.AsKubelet(t, node))
	setDrivers := func(value string) error {
		patch := `{"metadata":{"annotations":{"csi.volume.kubernetes.io/nodeid":` + value + `}}}`
		return write{Subresource: "status", Strategic: []byte(patch)}.send(t, kubelet, node)
	}
	require.NoError(t, setDrivers(`"{}"`))
	require.NoError(t, setDrivers(`null`))

	dropEntry := func(manager string) error {
		isManager := func(m metav1.ManagedFieldsEntry) bool { return m.Manager == manager }
		i := slices.IndexFunc(cluster.Node(t, node).ManagedFields, isManager)
		return write{JSONPatch: fmt.Appendf(nil, `[{"op":"remove","path":"/metadata/managedFields/%d"}]`, i)}.send(t, kubelet, node)
	}
	require.NoError(t, write{Manager: "gitops", Apply: []byte(`{"metadata":{"annotations":{"team":"a"}}}`)}.send(t, cluster, node))
	requireVerdict(t, dropEntry("restore"), policy.ManagedFields, "")

	// Nor can it leave a restriction without any manager in two steps.
	require.NoError(t, setDrivers(`"{}"`))
	require.NoError(t, write{Manager: "admin", Merge: []byte(`{"metadata":{"annotations":{"nodeward.io/max-labels":"1"}}}`)}.send(t, cluster, node))
	require.NoError(t, dropEntry("admin"))
	requireVerdict(t, setDrivers(`null`), policy.ManagedFields, "")
}
