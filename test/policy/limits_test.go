package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

const longDomain = "a-domain-that-is-as-long-as-this.example.com/"

// longKeys returns keys of 100 characters, which is the longest that the manual's limits are stated for.
func longKeys(name string, count int) []string {
	keys := rig.Keys(longDomain+name, count)
	for i, key := range keys {
		keys[i] = key + strings.Repeat("x", 100-len(key))
	}
	return keys
}

// asPrefixes appends * to each key.
func asPrefixes(keys []string) (prefixes []string) {
	for _, key := range keys {
		prefixes = append(prefixes, key+"*")
	}
	return prefixes
}

func TestManyPoolsShareALongList(t *testing.T) {
	labels := rig.Keys("fluid.io/f-some-namespace-some-dataset-", 100)
	values := fmt.Sprintf("restrictions:\n  allowedLabels: %s\n  pools:\n", flowList(labels))
	for i := range 100 {
		values += fmt.Sprintf("    - {nodeSelector: {pool: p%d}, maxLabels: %[1]d}\n", i)
	}
	node := cluster.NewNode(t, map[string]string{"pool": "p1"})
	client := cluster.Install(t, values).Bearer(t, node)
	addLabel := func(key string) error { return rig.PatchLabels(t, client, node, rig.Set(key), metav1.PatchOptions{}) }

	requireVerdict(t, mergePatch(`{"spec":{"unschedulable":true}}`).send(t, client, node), policy.Spec, "")
	requireVerdict(t, addLabel(labels[99]), pass, "")
	requireVerdict(t, addLabel(labels[0]), policy.MaxLabels, "")
}

// largestValues returns values in which each list is as long as the chart allows, and has the entry that matches at
// its end. The lists of labels for the driver and for the agent tuner have this many prefixes and exact keys.
func largestValues(prefixCount, keyCount int) string {
	prefixesEndingIn := func(name string) []string { return append(longKeys("unused", prefixCount-1), longDomain+name) }
	exactKeys := rig.Keys("example.com/exact-", keyCount)
	labelValues := append(rig.Keys("v", 599), `"true"`)
	tunerLabels := slices.Concat(exactKeys, asPrefixes(prefixesEndingIn("agent")))
	allowedLabels := asPrefixes(append(longKeys("unused", 99), longDomain))

	var values strings.Builder
	fmt.Fprintf(&values, "driver: {labels: {prefixes: %s, keys: %s, values: %s}}",
		flowList(prefixesEndingIn("driver")), flowList(exactKeys), flowList(labelValues))
	fmt.Fprintf(&values, `
agents:
  tuner:
    serviceAccount: {namespace: tools, name: tuner}
    action: enforce
    allow: {labels: %s}
  others:
    serviceAccount: {namespace: tools, name: others}
    action: enforce
    allow: {annotations: ['*'], conditions: %s, finalizers: ['*'], addTaints: ['*']}
`, flowList(tunerLabels), flowList(rig.Keys("Condition", 540)))
	for _, agent := range rig.Keys("idle-", 450) {
		fmt.Fprintf(&values, "  %s: {serviceAccount: {namespace: tools, name: %[1]s}, action: enforce}\n", agent)
	}
	fmt.Fprintf(&values, `
restrictions:
  confineKubelets: true
  allowedLabels: %s
  pools:
`, flowList(allowedLabels))
	for _, pool := range rig.Keys("pool", 100) {
		selector := strings.Join(rig.Keys(pool+"-", 6), ": a, ") + ": a"
		fmt.Fprintf(&values, "    - {nodeSelector: {%s}, allowedLabels: %s}\n",
			selector, flowList(longKeys("pooled", 6)))
	}
	return values.String()
}

func TestTheLargestValuesFitTheCostLimit(t *testing.T) {
	for name, c := range map[string]struct{ prefixCount, keyCount int }{
		"prefixes": {prefixCount: 30, keyCount: 0},
		"keys":     {prefixCount: 1, keyCount: 580},
	} {
		t.Run(name, func(t *testing.T) {
			release := cluster.Install(t, largestValues(c.prefixCount, c.keyCount))
			requireLargeChangesPass(t, accountOf(release, "tools/others"))
			requireManyLabelsPass(t, release.Account, longKeys("driver", 500))
			requireManyLabelsPass(t, accountOf(release, "tools/tuner"), longKeys("agent", 500))
		})
	}
}

// requireLargeChangesPass sends a large request for each kind of key other than labels.
func requireLargeChangesPass(t *testing.T, account rig.Account) {
	node := cluster.NewNode(t, nil)
	client := podClient(t, account, node)
	cluster.PatchNode(t, node, `{"spec":{"taints":null}}`)
	for _, w := range []write{
		addToMetadata(t, "annotations", longKeys("a", 500)),
		setFinalizers(t, longKeys("f", 100)),
		setTaints(t, longKeys("t", 100)),
		setConditions(t, rig.Keys("Condition", 100), ""),
		setConditions(t, rig.Keys("Condition", 100), corev1.ConditionTrue),
	} {
		require.NoError(t, w.send(t, client, node))
	}
}

// requireManyLabelsPass adds and removes the labels on a Node that has many others. Its kubelet then adds many too.
func requireManyLabelsPass(t *testing.T, account rig.Account, keys []string) {
	node := cluster.NewNode(t, rig.Labels(longKeys("other", 1000)...))
	client := podClient(t, account, node)
	require.NoError(t, rig.PatchLabels(t, client, node, rig.Set(keys...), metav1.PatchOptions{}), account)
	require.NoError(t, rig.PatchLabels(t, client, node, rig.Remove(keys...), metav1.PatchOptions{}), account)

	ofKubelet := rig.Set(longKeys("kubelet", 500)...)
	require.NoError(t, rig.PatchLabels(t, kubeletClient(t, node), node, ofKubelet, rig.DryRun()))
}
