package integration

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

func fields(t *testing.T, text string) *metav1.FieldsV1 {
	parsed := &metav1.FieldsV1{}
	require.NoError(t, json.Unmarshal([]byte(text), parsed))
	return parsed
}

func TestPolicyDeniesForgedManagedFields(t *testing.T) {
	t.Parallel()
	type entries = []metav1.ManagedFieldsEntry
	add := func(manager string, operation metav1.ManagedFieldsOperationType, tree string) func(entries) entries {
		return func(all entries) entries {
			// The newest, so that the server does not merge the forgery into an entry that has its paths already.
			return append(all, metav1.ManagedFieldsEntry{Manager: manager, Operation: operation, Time: &metav1.Time{Time: time.Now().Add(time.Hour)}, APIVersion: "v1", FieldsType: "FieldsV1", FieldsV1: fields(t, tree)})
		}
	}
	edit := func(manager string, change func(*metav1.ManagedFieldsEntry)) func(entries) entries {
		return func(all entries) entries {
			change(&all[slices.IndexFunc(all, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == manager })])
			return all
		}
	}
	rewrite := func(manager, tree string) func(entries) entries {
		return edit(manager, func(e *metav1.ManagedFieldsEntry) { e.FieldsV1 = fields(t, tree) })
	}
	bloat := `{"f:` + strings.Repeat("x", 100_000) + `":{}}`
	const update, applied = metav1.ManagedFieldsOperationUpdate, metav1.ManagedFieldsOperationApply

	forgeries := map[string]func(entries) entries{
		"bloat at the top":            add("x", update, bloat),
		"bloat among labels":          add("x", update, `{"f:metadata":{"f:labels":`+bloat+`}}`),
		"bloat below an owned label":  add("x", update, `{"f:metadata":{"f:labels":{"f:fluid.io/f-ml-data":`+bloat+`}}}`),
		"bloat below a known path":    rewrite("gitops", `{"f:metadata":{"f:labels":{"f:team":`+bloat+`}}}`),
		"bloat in the merged entry":   add("ancient-changes", update, `{"f:status":`+bloat+`}`),
		"a new applier":               add("victim", applied, `{"f:metadata":{"f:labels":{"f:zone":{}}}}`),
		"a new applier of our label":  add("victim", applied, `{"f:metadata":{"f:labels":{"f:fluid.io/f-earlier":{}}}}`),
		"a claim on a foreign label":  add("x", update, `{"f:metadata":{"f:labels":{"f:zone":{}}}}`),
		"an applier gains a label":    rewrite("gitops", `{"f:metadata":{"f:labels":{"f:team":{},"f:zone":{}}}}`),
		"an applier swaps its label":  rewrite("gitops", `{"f:metadata":{"f:labels":{"f:zone":{}}}}`),
		"an applier gains all labels": rewrite("gitops", `{"f:metadata":{"f:labels":{".":{},"f:team":{}}}}`),
		"an applier gains the taints": rewrite("gitops", `{"f:metadata":{"f:labels":{"f:team":{}}},"f:spec":{"f:taints":{}}}`),
		"an updater turns applier":    edit("kubelet", func(e *metav1.ManagedFieldsEntry) { e.Operation = applied }),
		"a manager is renamed":        edit("gitops", func(e *metav1.ManagedFieldsEntry) { e.Manager = "other" }),
		"a time is changed":           edit("gitops", func(e *metav1.ManagedFieldsEntry) { e.Time = &metav1.Time{Time: time.Unix(1e9, 0)} }),
		"a manager loses a label":     rewrite("kubelet", `{"f:metadata":{"f:labels":{".":{}}}}`),
		"a manager is dropped": func(all entries) entries {
			return slices.DeleteFunc(all, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == "gitops" })
		},
	}
	// With ten updaters the server merges entries, which the policy has to allow for.
	for _, updaters := range []int{0, 8} {
		node := cluster.NewNode(t, rig.Labels("zone", "fluid.io/f-earlier"))
		require.NoError(t, apply(t, cluster, node, "gitops", "team"))
		for _, key := range rig.Keys("updater", updaters) {
			require.NoError(t, rig.PatchLabels(t, cluster, node, rig.Set(key), metav1.PatchOptions{FieldManager: key}))
		}
		client := stock.Bearer(t, node)
		for name, forge := range forgeries {
			t.Run(fmt.Sprint(name, " beside ", updaters), func(t *testing.T) {
				forged := rig.Must(json.Marshal(forge(cluster.Node(t, node).ManagedFields)))(t)
				// An honest change goes along, as a forger's would.
				patch := fmt.Sprintf(`{"metadata":{"labels":{%q:"true"},"managedFields":%s}}`, owned, forged)
				requireDenied(t, merge(t, client, node, patch), policy.ManagedFields)
			})
		}
		// Each server-side apply could add an entry, without limit.
		requireDenied(t, apply(t, client, node, "anyone", owned), policy.ManagedFields)
	}
}
