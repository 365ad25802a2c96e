package policy

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// maxUpdaters is how many entries with the operation Update the API server keeps in managedFields.
const maxUpdaters = 10

// generator makes the random inputs of the property tests.
type generator struct{ *rand.Rand }

func newGenerator() generator { return generator{rand.New(rand.NewPCG(*seed, 0))} }

func (g generator) pick(options ...string) string { return options[g.IntN(len(options))] }

// object returns a JSON object with some of the keys, each with one of the values.
func (g generator) object(keys []string, values ...string) string {
	var entries []string
	for _, i := range g.Perm(len(keys))[:g.IntN(len(keys)+1)] {
		entries = append(entries, fmt.Sprintf("%q:%s", keys[i], g.pick(values...)))
	}
	return "{" + strings.Join(entries, ",") + "}"
}

// ordinaryWrite returns a request that some controller or person might send. The field managers repeat, and there are
// more of them than maxUpdaters.
func (g generator) ordinaryWrite() write {
	managers := append(rig.Keys("manager", 12), "Go-http-client", "Go-http-client", "kubelet", "nodeward", "kubectl")
	w := write{Manager: g.pick(managers...)}
	isApply := g.IntN(3) == 0
	values := []string{`"true"`, `"b"`}
	if !isApply {
		values = append(values, "null")
	}
	keys := []string{"fluid.io/f-a", "example.com/a", "of-" + w.Manager, "shared", "node.kubernetes.io/shared"}
	var body string
	switch g.IntN(6) {
	case 0, 1:
		body = fmt.Sprintf(`{"metadata":{%q:%s}}`, g.pick("labels", "annotations"), g.object(keys, values...))
	case 2:
		body = fmt.Sprintf(`{"metadata":{"labels":%s,"annotations":{},"finalizers":[%q]}}`,
			g.object(keys, values...), "example.com/"+g.pick("a", "b"))
	case 3:
		body = fmt.Sprintf(`{"spec":{"unschedulable":%s,"taints":[{"key":%q,"effect":"NoSchedule"}]}}`,
			g.pick("true", "false"), g.pick("a", "b"))
	case 4:
		w.Subresource = "status"
		body = fmt.Sprintf(`{"status":{"conditions":[{"type":%q,"status":%q}]}}`,
			g.pick("A", "Ready", w.Manager), g.pick("True", "False"))
	default:
		w.Subresource = "status"
		body = fmt.Sprintf(`{"metadata":{"annotations":%s},"status":{"capacity":{"cpu":%q}}}`,
			g.object(keys, values...), g.pick("1", "2"))
	}
	if isApply {
		w.Apply = json.RawMessage(body)
	} else {
		w.Strategic = json.RawMessage(body)
	}
	return w
}

// allowedWrite returns a request that the values allow, either to the sidecar or to the agent.
func (g generator) allowedWrite() (w write, isByAgent bool) {
	w.Manager = g.pick("nodeward", "Go-http-client", "manager1")
	if g.IntN(2) == 0 {
		labels := g.object([]string{"fluid.io/f-a", "fluid.io/f-b"}, `"true"`, "null")
		w.Strategic = fmt.Appendf(nil, `{"metadata":{"labels":%s}}`, labels)
		return w, false
	}
	metadata := fmt.Appendf(nil, `{"metadata":{%q:%s}}`,
		g.pick("labels", "annotations"), g.object([]string{"example.com/a", "example.com/b"}, `"c"`, "null"))
	switch g.IntN(5) {
	case 0:
		w.Subresource = g.pick("", "status")
		w.Merge = metadata
	case 1:
		w.Subresource = g.pick("", "status")
		w.Update = metadata
	case 2:
		w.Merge = []byte(g.pick(
			`{"spec":{"unschedulable":true}}`,
			`{"spec":{"unschedulable":null,"taints":null}}`,
			`{"metadata":{"finalizers":null}}`))
	default:
		fields := g.pick(`"status":"True"`, `"status":"Unknown","reason":"R"`, `"$patch":"delete"`)
		w.Subresource = "status"
		w.Strategic = fmt.Appendf(nil, `{"status":{"conditions":[{"type":"A",%s}]}}`, fields)
	}
	return w, true
}

// The API server rewrites managedFields during every request. The policy must never take that for a forgery.
func TestAnAllowedWritePassesAfterAnyOrdinaryHistory(t *testing.T) {
	release := cluster.Install(t, `
agents:
  tuner:
    serviceAccount: {namespace: tools, name: tuner}
    action: enforce
    allow:
      labels: [example.com/*]
      annotations: [example.com/*]
      removeTaints: [a, b, node.kubernetes.io/not-ready]
      conditions: [A]
      finalizers: [example.com/*]
      cordon: true
`)
	g := newGenerator()
	timesAtMaxUpdaters := 0
	for round := range 40 {
		// A Node starts with no label, with an ordinary label, or with a label of Kubernetes.
		labelKeys := rig.Keys(g.pick("kubelet", "kubernetes.io/kubelet"), g.IntN(2))
		node := cluster.NewNode(t, rig.Labels(labelKeys...))
		sidecar := release.Bearer(t, node)
		agent := podClient(t, accountOf(release, "tools/tuner"), node)
		for step := range 15 {
			for range g.IntN(9) {
				require.NoError(t, g.ordinaryWrite().send(t, cluster, node))
			}
			managedFields := rig.Must(json.Marshal(cluster.Node(t, node).ManagedFields))(t)
			if strings.Count(string(managedFields), `"operation":"Update"`) == maxUpdaters {
				timesAtMaxUpdaters++
			}
			w, isByAgent := g.allowedWrite()
			client := sidecar
			if isByAgent {
				client = agent
			}
			require.NoError(t, w.send(t, client, node), "seed %d, round %d, step %d: %s after %s",
				*seed, round, step, rig.Must(json.Marshal(w))(t), managedFields)
		}
	}
	require.Positive(t, timesAtMaxUpdaters, "no history reached the API server's limit on Update entries")
}
