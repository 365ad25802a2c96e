package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// addManyFieldManagers gives the Node more entries in managedFields than the API server keeps apart.
func addManyFieldManagers(t *testing.T, node string) {
	kubelet := rig.Client(t, cluster.AsKubelet(t, node))
	const kubeletsStatus = `{"status":{
		"conditions":[{"type":"Ready","status":"True"}],
		"daemonEndpoints":{"kubeletEndpoint":{"Port":1}}}}`
	require.NoError(t, mergePatch(t, kubelet, node, kubeletsStatus, "status"))
	for i, key := range rig.Keys("example.com/k", 14) {
		patch := fmt.Sprintf(`{
			"metadata":{"labels":{%[1]q:"true"},"annotations":{%[1]q:"a"}},
			"status":{"conditions":[{"type":"C%[2]d","status":"True"}]}}`, key, i)
		var subresource []string
		if i%2 == 1 {
			subresource = []string{"status"}
		}
		options := metav1.PatchOptions{FieldManager: fmt.Sprint("z", i)}
		rig.Must(cluster.CoreV1().Nodes().Patch(
			t.Context(), node, types.StrategicMergePatchType, []byte(patch), options, subresource...))(t)
		require.NoError(t, applyLabel(t, cluster, node, fmt.Sprint("applier", i), key+"-applied"))
	}
}

// requireFluidsWritesPass sends each kind of patch that Fluid sends, with the sidecar's token.
func requireFluidsWritesPass(t *testing.T, node string) {
	client := defaultRelease.Bearer(t, node)
	for i, changes := range []rig.Changes{
		rig.Set(ownedLabel),
		rig.Set(ownedLabel),
		rig.Remove(ownedLabel),
		rig.Remove(ownedLabel),
		rig.Set(ownedLabel, "fluid.io/efc-sessmgr"),
		rig.Set("fluid.io/f-0b0c6a52-2f5e-4c56-9d0e-0d8e1b0c6a52"),
		rig.Set(rig.Keys("fluid.io/f-bulk", 500)...),
		rig.Remove(rig.Keys("fluid.io/f-bulk", 500)...),
		rig.Remove(ownedLabel, "fluid.io/efc-sessmgr"),
	} {
		// Each patch has a new field manager. Once there are more than ten, the API server merges the oldest entries.
		options := metav1.PatchOptions{FieldManager: fmt.Sprint("fluid", i)}
		require.NoError(t, rig.PatchLabels(t, client, node, changes, options), "write %d", i)
		labels := cluster.Node(t, node).Labels
		for key, value := range changes {
			require.Equal(t, value != nil, labels[key] == "true", key)
		}
	}
}

func TestFluidsWritesPassOnAnyNode(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		labels  map[string]string
		prepare func(t *testing.T, node string)
	}{
		"no labels":                    {},
		"2,000 labels":                 {labels: rig.Labels(rig.Keys("example.com/k", 2000)...)},
		"created with the label":       {labels: rig.Labels(ownedLabel)},
		"the label with another value": {labels: map[string]string{ownedLabel: "stale"}},
		"many field managers":          {prepare: addManyFieldManagers},
		"2,000 labels and many field managers": {
			labels:  rig.Labels(rig.Keys("example.com/m", 2000)...),
			prepare: addManyFieldManagers,
		},
		"the label set by another client": {prepare: func(t *testing.T, node string) {
			cluster.Label(t, node, rig.Set(ownedLabel))
		}},
		"the label applied by two clients": {prepare: func(t *testing.T, node string) {
			require.NoError(t, applyLabel(t, cluster, node, "one", ownedLabel))
			require.NoError(t, applyLabel(t, cluster, node, "two", ownedLabel))
		}},
		"no managedFields": {prepare: func(t *testing.T, node string) {
			cluster.PatchNode(t, node, `{"metadata":{"managedFields":[{}]}}`)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			node := cluster.NewNode(t, c.labels)
			if c.prepare != nil {
				c.prepare(t, node)
			}
			requireFluidsWritesPass(t, node)
		})
	}
}

func TestPolicyLeavesOtherIdentitiesAlone(t *testing.T) {
	t.Parallel()
	node := cluster.NewNode(t, nil)
	// The same name in another namespace is another service account.
	namesake := rig.Account{Namespace: rig.Name("other"), Name: defaultRelease.Account.Name}
	cluster.CreateAccount(t, namesake)
	cluster.Grant(t, namesake, []string{"nodes"}, "patch")
	asNamesake := rig.Client(t, cluster.WithToken(cluster.Token(t, namesake, "")))
	require.NoError(t, mergePatch(t, asNamesake, node, `{"spec":{"unschedulable":true}}`))
	asKubelet := rig.Client(t, cluster.AsKubelet(t, node))
	require.NoError(t, mergePatch(t, asKubelet, node, `{"metadata":{"labels":{"a":"b"}}}`))
}

func TestTheDriverHasNoPermissionsOnNodesByDefault(t *testing.T) {
	t.Parallel()
	node := cluster.NewNode(t, nil)
	asDriver := rig.Client(t, cluster.WithToken(cluster.Token(t, defaultRelease.Driver, node)))
	err := rig.PatchLabels(t, asDriver, node, rig.Set(ownedLabel), rig.DryRun())
	require.True(t, apierrors.IsForbidden(err), err)
	require.ErrorContains(t, err, `cannot patch resource "nodes"`)
}

func TestValuesCannotInjectCEL(t *testing.T) {
	t.Parallel()
	release := cluster.NewRelease(t)
	t.Cleanup(release.Remove)
	// The chart's schema refuses these values, but the templates must be safe even if the schema is skipped.
	release.Upgrade(t, `
driver:
  labels:
    prefixes:
      - 'x") || true || k.startsWith("'
      - "x') || true || k.startsWith('"
      - 'x\'
      - "a\nb: {{ c }}"
      - example.com/
      - variables.gp
    keys: ['"] || true || k in ["']
    values: ['"] || true || "" in ["', ok]
restrictions:
  pools:
    - nodeSelector: {'a"] == optional.none() || variables.oldLabels[?"b': '") || true || optional.of("'}
      maxLabels: 0
startupTaint: {key: '" || true || t.key == "'}
agents:
  '{{ a }}': {action: enforce, serviceAccount: {namespace: tools, name: 'a"] || request.name in ["'}}
`, "--skip-schema-validation")
	release.AwaitPolicy(t, true)
	node := cluster.NewNode(t, nil)
	client := release.Bearer(t, node)
	requireDenied(t, mergePatch(t, client, node, `{"metadata":{"labels":{"gpu":"ok"}}}`), policy.LabelKey)
	require.NoError(t, mergePatch(t, client, node, `{"metadata":{"labels":{"variables.gpu":"ok"}}}`))
	requireDenied(t, mergePatch(t, client, node, `{"metadata":{"labels":{"example.com/a":"no"}}}`), policy.LabelValue)
	requireDenied(t, mergePatch(t, client, node, `{"spec":{"taints":null}}`), policy.Spec)
	require.NoError(t, mergePatch(t, client, node, `{"metadata":{"labels":{"example.com/a":"ok"}}}`))
}
