package policy

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// When a server-side applier drops its last label, and no other entry of managedFields lists a label, the API server
// erases all the Node's labels. cases/managed-fields.yaml says which requests are denied for that reason. This test
// shows that the harm is real, and that the requests that are admitted do not lead to it.
func TestATokenCannotMakeAnApplierEraseItsNodesLabels(t *testing.T) {
	release := cluster.Install(t, "agents: {ebs: {profile: aws-ebs-csi-driver, action: enforce}}")
	ebs := accountOf(release, "kube-system/ebs-csi-node-sa")
	labels := map[string]string{"kubernetes.io/hostname": "a", "pool": "ml"}
	// The applier's only label is under kubernetes.io, and still its entry must not count as protecting the others.
	applyLabel := write{
		Manager: "gitops",
		Apply:   []byte(`{"metadata":{"labels":{"node-role.kubernetes.io/worker":""}}}`),
	}
	applyNothing := write{Manager: "gitops", Apply: []byte(`{}`)}

	// Each patch changes entry 1 of managedFields, which is the kubelet's.
	const removeEntry = `[{"op":"remove","path":"/metadata/managedFields/1"}]`
	for name, c := range map[string]struct {
		isByAdmin bool
		patch     string
		rule      policy.Rule
	}{
		"an administrator removes the entry": {isByAdmin: true, patch: removeEntry, rule: pass},
		"the agent removes the entry":        {patch: removeEntry, rule: policy.ManagedFields},
		"the agent gives it a version that the API server drops": {
			patch: `[{"op":"replace","path":"/metadata/managedFields/1/apiVersion","value":"v9"}]`,
			rule:  policy.ManagedFields,
		},
		"the agent leaves it only a key that the Node lacks": {
			patch: `[{"op":"replace","path":"/metadata/managedFields/1/fieldsV1",
				"value":{"f:metadata":{"f:labels":{"f:kubernetes.io/absent":{}}}}}]`,
			rule: pass,
		},
		"the agent moves it to a subresource": {
			patch: `[{"op":"add","path":"/metadata/managedFields/1/subresource","value":"status"}]`,
			rule:  pass,
		},
	} {
		t.Run(name, func(t *testing.T) {
			node := cluster.NewNode(t, labels)
			require.NoError(t, applyLabel.send(t, cluster, node))
			client := podClient(t, ebs, node)
			if c.isByAdmin {
				client = rig.Client(t, cluster.Admin)
			}
			requireVerdict(t, write{JSONPatch: []byte(c.patch)}.send(t, client, node), c.rule, "")

			require.NoError(t, applyNothing.send(t, cluster, node))
			if c.isByAdmin {
				require.Empty(t, cluster.Node(t, node).Labels)
			} else {
				require.Equal(t, labels, cluster.Node(t, node).Labels)
			}
		})
	}
}
