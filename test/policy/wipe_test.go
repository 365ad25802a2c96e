package policy

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// The cases say what is denied. This shows the harm, and that what is admitted does not lead to it.
func TestATokenCannotHaveAnApplierWipeItsNode(t *testing.T) {
	release := cluster.Install(t, "agents: {ebs: {profile: aws-ebs-csi-driver, action: enforce}}")
	ebs := account(release, "kube-system/ebs-csi-node-sa")
	labels := map[string]string{"kubernetes.io/hostname": "a", "pool": "ml"}
	const dropKubelet = `[{"op":"remove","path":"/metadata/managedFields/1"}]`
	for name, c := range map[string]struct {
		byAdmin bool
		patch   string
		rule    policy.Rule
	}{
		"by an administrator":                       {true, dropKubelet, pass},
		"dropping the entry":                        {false, dropKubelet, policy.ManagedFields},
		"giving it a version that the server drops": {false, `[{"op":"replace","path":"/metadata/managedFields/1/apiVersion","value":"v9"}]`, policy.ManagedFields},
		"leaving it a key that the Node lacks":      {false, `[{"op":"replace","path":"/metadata/managedFields/1/fieldsV1","value":{"f:metadata":{"f:labels":{"f:kubernetes.io/absent":{}}}}}]`, pass},
		"moving it to a subresource":                {false, `[{"op":"add","path":"/metadata/managedFields/1/subresource","value":"status"}]`, pass},
	} {
		t.Run(name, func(t *testing.T) {
			node := cluster.NewNode(t, labels)
			// The applier's one label is of Kubernetes' own kind too, so its entry must not count.
			require.NoError(t, write{Manager: "gitops", Apply: []byte(`{"metadata":{"labels":{"node-role.kubernetes.io/worker":""}}}`)}.send(t, cluster, node))
			client := bearer(t, ebs, node)
			if c.byAdmin {
				client = rig.Client(t, cluster.Admin)
			}
			requireVerdict(t, write{JSONPatch: []byte(c.patch)}.send(t, client, node), c.rule, "")
			require.NoError(t, write{Manager: "gitops", Apply: []byte(`{}`)}.send(t, cluster, node))
			if c.byAdmin {
				require.Empty(t, cluster.Node(t, node).Labels)
			} else {
				require.Equal(t, labels, cluster.Node(t, node).Labels)
			}
		})
	}
}
