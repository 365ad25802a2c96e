package policy

import (
	"testing"

	"github.com/stretchr/testify/require"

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
