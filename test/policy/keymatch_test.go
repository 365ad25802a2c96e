package policy

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"

	"github.com/nodeward/nodeward/internal/keymatch"
	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// The values of this test reserve three labels: the driver's by a prefix and by an exact key, and one for a pool.
const reservedLabelValues = `
driver: {labels: {prefixes: [example.com/driver-], keys: [exact]}}
restrictions: {pools: [{nodeSelector: {pool: a}}]}
`

func isReservedLabel(key string) bool {
	return strings.HasPrefix(key, "example.com/driver-") || key == "exact" || key == "pool"
}

// trickyKeys returns the keys that lie on either side of each boundary in the matching.
func trickyKeys() []string {
	return []string{
		"a", "A", "exact", "exactly", "pool", "pools", "example.com/a", "example.com/driver-a", "Example.com/a",
		// These are under a reserved domain.
		"kubernetes.io/a", "node.kubernetes.io/a", "k8s.io/a", "a.k8s.io/a", "nodeward.io/a", "a.nodeward.io/a",
		"node.kubernetes.io.k8s.io/a", "Node.Kubernetes.IO/a", "K8S.io/a",
		// These only look as if they were.
		"kubernetes.io", "node.kubernetes.io", "a-k8s.io/a", "node.kubernetes.io.example.com/a", "a/k8s.io",
		// Kubernetes acts on the first five of these conditions.
		"Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable", "ready", "ReadyToo",
		// Only the type of a condition can be such free text. The last three have letters that fold to ASCII ones in
		// some comparisons: the Kelvin sign, the long s, and the dotted capital I.
		"a k8s.io/a", "a/b.k8s.io/a", "a/k8s.io/a", "a*", "\u212a8s.io/a", "k8\u017f.io/a", "k8s.\u0130o/a",
	}
}

// randomKey returns a key that is put together from pieces of reserved and ordinary ones.
func (g generator) randomKey() string {
	return g.pick("", "", "a.", "a-", "node.", "a ") +
		g.pick("kubernetes.io", "k8s.io", "nodeward.io", "K8s.Io", "example.com") +
		g.pick("", "", "", ".a", "a") +
		g.pick("/a", "/a", "/driver-a", "")
}

// randomEntries returns a list for `allow`, with some of the keys and some prefixes of them.
func (g generator) randomEntries(keys []string) (entries []string) {
	acceptedByChart := regexp.MustCompile(`^\w[-\w.]*(/\w[-\w.]*)?$`)
	for len(entries) < 4 {
		key := g.pick(keys...)
		if !acceptedByChart.MatchString(key) {
			continue
		}
		domain, _, _ := strings.Cut(key, "/")
		entries = append(entries, g.pick(
			key,
			key+"*",
			key[:g.IntN(len(key))]+"*",
			domain+"*",
			domain+"/*",
			domain[:len(domain)-1]+"*"))
	}
	return entries
}

// kindOfKey is one of the lists of `allow`, with a way to change its keys.
type kindOfKey struct {
	list, word string
	// isValid reports whether the API server accepts the key for this kind.
	isValid func(key string) bool
	// change returns a request that changes exactly these keys on a Node that has none of them.
	change func(keys []string) write
}

func kindsOfKey(t *testing.T) []kindOfKey {
	isLabelKey := func(key string) bool { return len(validation.IsQualifiedName(key)) == 0 }
	return []kindOfKey{
		{
			list:    "labels",
			word:    "label",
			isValid: isLabelKey,
			change:  func(keys []string) write { return addToMetadata(t, "labels", keys) },
		},
		{
			list:    "annotations",
			word:    "annotation",
			isValid: func(key string) bool { return isLabelKey(strings.ToLower(key)) },
			change:  func(keys []string) write { return addToMetadata(t, "annotations", keys) },
		},
		{
			list:    "addTaints",
			word:    "add taint",
			isValid: isLabelKey,
			change:  func(keys []string) write { return setTaints(t, keys) },
		},
		{
			list:    "finalizers",
			word:    "finalizer",
			isValid: func(key string) bool { return isLabelKey(key) && strings.Contains(key, "/") },
			change:  func(keys []string) write { return setFinalizers(t, keys) },
		},
		{
			list:    "conditions",
			word:    "condition",
			isValid: func(string) bool { return true },
			change:  func(keys []string) write { return setConditions(t, keys, "") },
		},
	}
}

// refusedByPolicy changes the keys in dry runs, and returns the changes that the denials list.
func (k kindOfKey) refusedByPolicy(t *testing.T, client kubernetes.Interface, node string, keys []string) []string {
	const maxChangesInDenial = 10
	listOfChanges := regexp.MustCompile(` may not change: (.*) \(\d+ in all\)`)
	var refused []string
	for batch := range slices.Chunk(keys, maxChangesInDenial) {
		w := k.change(batch)
		w.DryRun = true
		err := w.send(t, client, node)
		if err == nil {
			continue
		}
		denial, _ := policy.DenialOf(err)
		match := listOfChanges.FindStringSubmatch(denial.Message)
		require.NotNil(t, match, "the request failed for another reason: %v", err)
		refused = append(refused, strings.Split(strings.ReplaceAll(match[1], " (reserved)", ""), ", ")...)
	}
	return refused
}

// refusedInGo returns the changes to the keys that the package keymatch expects the policy to refuse.
func (k kindOfKey) refusedInGo(entries, keys []string) (refused []string) {
	for _, name := range keys {
		key := keymatch.Key{
			Name:            name,
			IsCondition:     k.list == "conditions",
			IsReservedLabel: k.list == "labels" && isReservedLabel(name),
		}
		if !key.IsCoveredBy(entries) {
			refused = append(refused, k.word+" "+name)
		}
	}
	return refused
}

// valuesWithAgents returns values with an agent for each list of entries. The agent has those entries for every kind.
func valuesWithAgents(t *testing.T, entriesByAgent [][]string) string {
	values := reservedLabelValues + "agents:\n"
	for i, entries := range entriesByAgent {
		allow := map[string][]string{}
		for _, kind := range kindsOfKey(t) {
			allow[kind.list] = entries
		}
		values += fmt.Sprintf("  a%d: {serviceAccount: {namespace: tools, name: a%[1]d}, action: enforce, allow: %s}\n",
			i, rig.Must(json.Marshal(allow))(t))
	}
	return values
}

func TestGoAndThePolicyMatchTheSameKeys(t *testing.T) {
	g := newGenerator()
	keys := trickyKeys()
	for range 20 {
		keys = append(keys, g.randomKey())
	}
	keys = slices.Compact(slices.Sorted(slices.Values(keys)))
	entriesByAgent := [][]string{
		{"*"},
		{"node.kubernetes.io*"},
		{"node.kubernetes.i*", "K8S.io/*", "a*"},
		{"Ready*", "pool*", "exact*", "example.com/driver-*"},
		{"Ready", "pool", "exact", "example.com/driver-a", "k8s.io/a"},
	}
	for range 15 {
		entriesByAgent = append(entriesByAgent, g.randomEntries(keys))
	}
	release := cluster.Install(t, valuesWithAgents(t, entriesByAgent))
	node := cluster.NewNode(t, nil)
	cluster.PatchNode(t, node, `{"spec":{"taints":null}}`)

	for i, entries := range entriesByAgent {
		client := podClient(t, accountOf(release, fmt.Sprint("tools/a", i)), node)
		for _, kind := range kindsOfKey(t) {
			validKeys := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !kind.isValid(key) })
			byPolicy := kind.refusedByPolicy(t, client, node, validKeys)
			assert.ElementsMatch(t, byPolicy, kind.refusedInGo(entries, validKeys),
				"seed %d, %s: %q. The policy refuses list A, and Go refuses list B", *seed, kind.list, entries)
		}
	}
}
