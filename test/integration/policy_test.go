package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

func merge(t *testing.T, client kubernetes.Interface, node, patch string, subresource ...string) error {
	_, err := client.CoreV1().Nodes().Patch(t.Context(), node, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	return err
}

func apply(t *testing.T, client kubernetes.Interface, node, manager, key string) error {
	body := fmt.Sprintf(`{"apiVersion":"v1","kind":"Node","metadata":{"name":%q,"labels":{%q:"true"}}}`, node, key)
	_, err := client.CoreV1().Nodes().Patch(t.Context(), node, types.ApplyPatchType, []byte(body), metav1.PatchOptions{FieldManager: manager})
	return err
}

func TestFluidsWritesPassOnAnyNode(t *testing.T) {
	t.Parallel()
	manyManagers := func(t *testing.T, node string) {
		kubelet := rig.Client(t, cluster.AsKubelet(t, node))
		require.NoError(t, merge(t, kubelet, node, `{"status":{"conditions":[{"type":"Ready","status":"True"}],"daemonEndpoints":{"kubeletEndpoint":{"Port":1}}}}`, "status"))
		for i, key := range rig.Keys("example.com/k", 14) {
			patch := fmt.Sprintf(`{"metadata":{"labels":{%q:"true"},"annotations":{%[1]q:"a"}},"status":{"conditions":[{"type":"C%d","status":"True"}]}}`, key, i)
			rig.Must(cluster.CoreV1().Nodes().Patch(t.Context(), node, types.StrategicMergePatchType, []byte(patch),
				metav1.PatchOptions{FieldManager: fmt.Sprint("z", i)}, []string{"status"}[:i%2]...))(t)
			require.NoError(t, apply(t, cluster, node, fmt.Sprint("applier", i), key+"-applied"))
		}
	}
	for name, c := range map[string]struct {
		labels  map[string]string
		prepare func(t *testing.T, node string)
	}{
		"no labels":            {},
		"2,000 labels":         {labels: rig.Labels(rig.Keys("example.com/k", 2000)...)},
		"set by its creator":   {labels: rig.Labels(owned)},
		"with another value":   {labels: map[string]string{owned: "stale"}},
		"many managers":        {prepare: manyManagers},
		"2,000 labels, merged": {labels: rig.Labels(rig.Keys("example.com/m", 2000)...), prepare: manyManagers},
		"set by another":       {prepare: func(t *testing.T, node string) { cluster.Label(t, node, rig.Set(owned)) }},
		"applied by two": {prepare: func(t *testing.T, node string) {
			require.NoError(t, apply(t, cluster, node, "one", owned))
			require.NoError(t, apply(t, cluster, node, "two", owned))
		}},
		"no managedFields": {prepare: func(t *testing.T, node string) { cluster.PatchNode(t, node, `{"metadata":{"managedFields":[{}]}}`) }},
	} {
		t.Run(name, func(t *testing.T) {
			node := cluster.NewNode(t, c.labels)
			if c.prepare != nil {
				c.prepare(t, node)
			}
			client := stock.Bearer(t, node)
			for i, changes := range []rig.Changes{
				rig.Set(owned), rig.Set(owned), rig.Remove(owned), rig.Remove(owned), rig.Set(owned, "fluid.io/efc-sessmgr"),
				rig.Set("fluid.io/f-0b0c6a52-2f5e-4c56-9d0e-0d8e1b0c6a52"), rig.Set(rig.Keys("fluid.io/f-bulk", 500)...),
				rig.Remove(rig.Keys("fluid.io/f-bulk", 500)...), rig.Remove(owned, "fluid.io/efc-sessmgr"),
			} {
				// A new manager each time, so that past ten the server merges the oldest.
				require.NoError(t, rig.PatchLabels(t, client, node, changes, metav1.PatchOptions{FieldManager: fmt.Sprint("fluid", i)}), "write %d", i)
				labels := cluster.Node(t, node).Labels
				for key, value := range changes {
					require.Equal(t, value != nil, labels[key] == "true", key)
				}
			}
		})
	}
}

func TestPolicyLeavesOtherIdentitiesAlone(t *testing.T) {
	t.Parallel()
	node := cluster.NewNode(t, nil)
	// The same name in another namespace is another account.
	namesake := rig.Account{Namespace: rig.Name("other"), Name: stock.Account.Name}
	cluster.CreateAccount(t, namesake)
	cluster.Grant(t, namesake, []string{"nodes"}, "patch")
	require.NoError(t, merge(t, rig.Client(t, cluster.WithToken(cluster.Token(t, namesake, ""))), node, `{"spec":{"unschedulable":true}}`))
	require.NoError(t, merge(t, rig.Client(t, cluster.AsKubelet(t, node)), node, `{"metadata":{"labels":{"a":"b"}}}`))
}

func TestDriverAccountHasNoNodeRightsByDefault(t *testing.T) {
	t.Parallel()
	node := cluster.NewNode(t, nil)
	err := rig.PatchLabels(t, rig.Client(t, cluster.WithToken(cluster.Token(t, stock.Driver, node))), node, rig.Set(owned), rig.DryRun())
	require.True(t, apierrors.IsForbidden(err), err)
	require.ErrorContains(t, err, `cannot patch resource "nodes"`)
}

func TestValuesStayTextInCEL(t *testing.T) {
	t.Parallel()
	release := cluster.NewRelease(t)
	t.Cleanup(release.Remove)
	// The schema refuses these; the templates must hold without it.
	release.Upgrade(t, `
driver:
  labels:
    prefixes: ['x") || true || k.startsWith("', "x') || true || k.startsWith('", 'x\', "a\nb: {{ c }}", example.com/, variables.gp]
    keys: ['"] || true || k in ["']
    values: ['"] || true || "" in ["', ok]
restrictions:
  pools: [{nodeSelector: {'a"] == optional.none() || variables.oldLabels[?"b': '") || true || optional.of("'}, maxLabels: 0}]
startupTaint: {key: '" || true || t.key == "'}
agents:
  '{{ a }}': {action: enforce, serviceAccount: {namespace: tools, name: 'a"] || request.name in ["'}}
`, "--skip-schema-validation")
	release.AwaitPolicy(t, true)
	node := cluster.NewNode(t, nil)
	client := release.Bearer(t, node)
	requireDenied(t, merge(t, client, node, `{"metadata":{"labels":{"gpu":"ok"}}}`), policy.LabelKey)
	require.NoError(t, merge(t, client, node, `{"metadata":{"labels":{"variables.gpu":"ok"}}}`))
	requireDenied(t, merge(t, client, node, `{"metadata":{"labels":{"example.com/a":"no"}}}`), policy.LabelValue)
	requireDenied(t, merge(t, client, node, `{"spec":{"taints":null}}`), policy.Spec)
	require.NoError(t, merge(t, client, node, `{"metadata":{"labels":{"example.com/a":"ok"}}}`))
}
