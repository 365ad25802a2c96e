package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// longKeys returns keys of 100 characters, the longest that the limits are stated for.
func longKeys(name string, n int) []string {
	keys := rig.Keys(longDomain+name, n)
	for i, key := range keys {
		keys[i] = key + strings.Repeat("x", 100-len(key))
	}
	return keys
}

const longDomain = "a-domain-that-is-as-long-as-this.example.com/"

func list(entries []string, suffix string) string {
	return "[" + strings.Join(entries, suffix+", ") + suffix + "]"
}

func TestManyPoolsShareALongList(t *testing.T) {
	values := fmt.Sprintf("restrictions:\n  allowedLabels: %s\n  pools:\n", list(rig.Keys("fluid.io/f-some-namespace-some-dataset-", 100), ""))
	for i := range 100 {
		values += fmt.Sprintf("    - {nodeSelector: {pool: p%d}, maxLabels: %[1]d}\n", i)
	}
	node := cluster.NewNode(t, map[string]string{"pool": "p1"})
	client := cluster.Install(t, values).Bearer(t, node)
	requireVerdict(t, merge(`{"spec":{"unschedulable":true}}`).send(t, client, node), policy.Spec, "")
	requireVerdict(t, rig.PatchLabels(t, client, node, rig.Set("fluid.io/f-some-namespace-some-dataset-99"), metav1.PatchOptions{}), pass, "")
	requireVerdict(t, rig.PatchLabels(t, client, node, rig.Set("fluid.io/f-some-namespace-some-dataset-0"), metav1.PatchOptions{}), policy.MaxLabels, "")
}

// Each list is as long as the chart allows, with the entry that matches at its end.
func TestTheLargestValuesFitTheCostLimit(t *testing.T) {
	for name, c := range map[string]struct{ prefixes, keys int }{"prefixes": {30, 0}, "keys": {1, 580}} {
		t.Run(name, func(t *testing.T) {
			prefixes := func(last string) []string { return append(longKeys("unused", c.prefixes-1), longDomain+last) }
			keys := rig.Keys("example.com/exact-", c.keys)
			values := fmt.Sprintf(`
driver: {labels: {prefixes: %s, keys: %s, values: %s}}
agents:
  tuner: {serviceAccount: {namespace: tools, name: tuner}, action: enforce, allow: {labels: %s}}
  others: {serviceAccount: {namespace: tools, name: others}, action: enforce, allow: {annotations: ['*'], conditions: %s, finalizers: ['*'], addTaints: ['*']}}
`, list(prefixes("driver"), ""), list(keys, ""), list(append(rig.Keys("v", 599), `"true"`), ""),
				list(slices.Concat(keys, strings.Fields(strings.Join(prefixes("agent"), "* ")+"*")), ""), list(rig.Keys("Condition", 540), ""))
			for _, agent := range rig.Keys("idle-", 450) {
				values += fmt.Sprintf("  %s: {serviceAccount: {namespace: tools, name: %[1]s}, action: enforce}\n", agent)
			}
			values += fmt.Sprintf("restrictions:\n  confineKubelets: true\n  allowedLabels: %s\n  pools:\n", list(append(longKeys("unused", 99), longDomain), "*"))
			for _, pool := range rig.Keys("pool", 100) {
				values += fmt.Sprintf("    - {nodeSelector: {%s: a}, allowedLabels: %s}\n", strings.Join(rig.Keys(pool+"-", 6), ": a, "), list(longKeys("pooled", 6), ""))
			}
			release := cluster.Install(t, values)

			node := cluster.NewNode(t, nil)
			others := bearer(t, account(release, "tools/others"), node)
			objects := func(key, rest string, names []string) string {
				return `[{"` + key + `":"` + strings.Join(names, `"`+rest+`},{"`+key+`":"`) + `"` + rest + `}]`
			}
			cluster.PatchNode(t, node, `{"spec":{"taints":null}}`)
			for _, w := range []write{
				{Merge: rig.MetadataPatch(t, "annotations", rig.Set(longKeys("a", 500)...))},
				{Merge: []byte(`{"metadata":{"finalizers":["` + strings.Join(longKeys("f", 100), `","`) + `"]}}`)},
				{Merge: []byte(`{"spec":{"taints":` + objects("key", `,"effect":"NoSchedule"`, longKeys("t", 100)) + `}}`)},
				{Merge: []byte(`{"status":{"conditions":` + objects("type", "", rig.Keys("Condition", 100)) + `}}`), Subresource: "status"},
				{Merge: []byte(`{"status":{"conditions":` + objects("type", `,"status":"True"`, rig.Keys("Condition", 100)) + `}}`), Subresource: "status"},
			} {
				require.NoError(t, w.send(t, others, node))
			}

			for user, changed := range map[string][]string{"sidecar": longKeys("driver", 500), "tools/tuner": longKeys("agent", 500)} {
				node := cluster.NewNode(t, rig.Labels(longKeys("other", 1000)...))
				client := bearer(t, account(release, user), node)
				require.NoError(t, rig.PatchLabels(t, client, node, rig.Set(changed...), metav1.PatchOptions{}), user)
				require.NoError(t, rig.PatchLabels(t, client, node, rig.Remove(changed...), metav1.PatchOptions{}), user)
				require.NoError(t, rig.PatchLabels(t, rig.Client(t, cluster.AsKubelet(t, node)), node, rig.Set(longKeys("kubelet", 500)...), rig.DryRun()))
			}
		})
	}
}
