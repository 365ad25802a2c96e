package policy

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/test/internal/rig"
)

var seed = flag.Uint64("seed", 1, "seed of the property test")

type dice struct{ *rand.Rand }

func (d dice) pick(options ...string) string { return options[d.IntN(len(options))] }

// entries returns some of the keys as a JSON object, each with one of the values.
func (d dice) entries(keys []string, values ...string) string {
	var entries []string
	for _, i := range d.Perm(len(keys))[:d.IntN(len(keys)+1)] {
		entries = append(entries, fmt.Sprintf("%q:%s", keys[i], d.pick(values...)))
	}
	return "{" + strings.Join(entries, ",") + "}"
}

// honest returns a write of some controller or person. Names repeat, and there
// are more of them than the ten updaters that the server keeps.
func (d dice) honest() write {
	w := write{Manager: d.pick(append(rig.Keys("manager", 12), "Go-http-client", "Go-http-client", "kubelet", "nodeward", "kubectl")...)}
	apply, values := d.IntN(3) == 0, []string{`"true"`, `"b"`}
	if !apply {
		values = append(values, "null")
	}
	keys := []string{"fluid.io/f-a", "example.com/a", "of-" + w.Manager, "shared", "node.kubernetes.io/shared"}
	var body string
	switch d.IntN(6) {
	case 0, 1:
		body = fmt.Sprintf(`{"metadata":{%q:%s}}`, d.pick("labels", "annotations"), d.entries(keys, values...))
	case 2:
		body = fmt.Sprintf(`{"metadata":{"labels":%s,"annotations":{},"finalizers":[%q]}}`, d.entries(keys, values...), "example.com/"+d.pick("a", "b"))
	case 3:
		body = fmt.Sprintf(`{"spec":{"unschedulable":%s,"taints":[{"key":%q,"effect":"NoSchedule"}]}}`, d.pick("true", "false"), d.pick("a", "b"))
	case 4:
		w.Subresource, body = "status", fmt.Sprintf(`{"status":{"conditions":[{"type":%q,"status":%q}]}}`, d.pick("A", "Ready", w.Manager), d.pick("True", "False"))
	default:
		w.Subresource, body = "status", fmt.Sprintf(`{"metadata":{"annotations":%s},"status":{"capacity":{"cpu":%q}}}`, d.entries(keys, values...), d.pick("1", "2"))
	}
	if apply {
		w.Apply = json.RawMessage(body)
	} else {
		w.Strategic = json.RawMessage(body)
	}
	return w
}

// allowed returns a write that the sidecar, or else the agent, may make.
func (d dice) allowed() (w write, byAgent bool) {
	w.Manager = d.pick("nodeward", "Go-http-client", "manager1")
	if d.IntN(2) == 0 {
		w.Strategic = fmt.Appendf(nil, `{"metadata":{"labels":%s}}`, d.entries([]string{"fluid.io/f-a", "fluid.io/f-b"}, `"true"`, "null"))
		return w, false
	}
	metadata := fmt.Appendf(nil, `{"metadata":{%q:%s}}`, d.pick("labels", "annotations"), d.entries([]string{"example.com/a", "example.com/b"}, `"c"`, "null"))
	switch d.IntN(5) {
	case 0:
		w.Subresource, w.Merge = d.pick("", "status"), metadata
	case 1:
		w.Subresource, w.Update = d.pick("", "status"), metadata
	case 2:
		w.Merge = []byte(d.pick(`{"spec":{"unschedulable":true}}`, `{"spec":{"unschedulable":null,"taints":null}}`, `{"metadata":{"finalizers":null}}`))
	default:
		w.Subresource = "status"
		w.Strategic = fmt.Appendf(nil, `{"status":{"conditions":[{"type":"A",%s}]}}`, d.pick(`"status":"True"`, `"status":"Unknown","reason":"R"`, `"$patch":"delete"`))
	}
	return w, true
}

func TestAnAllowedWritePassesAfterAnyHonestHistory(t *testing.T) {
	release := cluster.Install(t, `
agents:
  tuner:
    serviceAccount: {namespace: tools, name: tuner}
    action: enforce
    allow: {labels: [example.com/*], annotations: [example.com/*], removeTaints: [a, b, node.kubernetes.io/not-ready], conditions: [A], finalizers: [example.com/*], cordon: true}
`)
	d := dice{rand.New(rand.NewPCG(*seed, 0))}
	atCap := 0
	for round := range 40 {
		node := cluster.NewNode(t, rig.Labels(rig.Keys(d.pick("kubelet", "kubernetes.io/kubelet"), d.IntN(2))...))
		sidecar, agent := release.Bearer(t, node), bearer(t, account(release, "tools/tuner"), node)
		for step := range 15 {
			for range d.IntN(9) {
				require.NoError(t, d.honest().send(t, cluster, node))
			}
			before := rig.Must(json.Marshal(cluster.Node(t, node).ManagedFields))(t)
			if strings.Count(string(before), `"operation":"Update"`) == 10 {
				atCap++
			}
			w, byAgent := d.allowed()
			client := sidecar
			if byAgent {
				client = agent
			}
			require.NoError(t, w.send(t, client, node), "seed %d, round %d, step %d: %s after %s", *seed, round, step, rig.Must(json.Marshal(w))(t), before)
		}
	}
	require.Positive(t, atCap, "no history reached the server's cap of updaters")
}
