package integration

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/test/internal/rig"
)

var seed = flag.Uint64("seed", 1, "seed of the property test")

type dice struct{ *rand.Rand }

func (d dice) pick(options ...string) string { return options[d.IntN(len(options))] }

func (d dice) key() string {
	if d.IntN(8) == 0 {
		return d.pick("fluid.io/s-ml-a", "fluid.io/f", "fluid.io/efc-sessmgr2", "xfluid.io/f-a", "zone",
			"kubernetes.io/hostname", "kind.k8s.io/a", "kind.io/a", "node.kubernetes.io/mine")
	}
	return d.pick("fluid.io/f-ml-a", "fluid.io/f-ml-b", "fluid.io/f-ml-x-a", "fluid.io/f-web-a", "fluid.io/f-web-b", "fluid.io/efc-sessmgr", "example.com/Gpu_1")
}

// typed joins entries in the ways that people do.
func (d dice) typed(entries ...string) *string {
	text := d.pick("", "", " ", "\n", "\ufeff", ",")
	for _, entry := range entries {
		text += entry + d.pick(",", ", ", " ", "\n", "\r\n", "\t", ",,", "\u00a0", "\v", "\u0085", "\u3000", "\u200b")
	}
	if d.IntN(2) == 0 {
		text = strings.TrimRight(text, ", \n")
	}
	return &text
}

func (d dice) annotations() rig.Changes {
	changes := rig.Remove(policy.AllowedLabelsAnnotation, policy.MaxLabelsAnnotation)
	if d.IntN(2) == 0 {
		entries := rig.Keys("example.com/filler", []int{0, 0, 0, 0, 98, 99}[d.IntN(6)])
		for range d.IntN(4) {
			entries = append(entries, d.pick("*", "fluid.io/f-ml-*", "fluid.io/*", "fluid.io/f-web-a", "fluid.io/f-web-a*", "fluid.io/f-ml", "example.com/Gpu_1",
				"fluid.io/efc-sessmgr", d.pick("*-a", "a**", `"fluid.io/f-ml-*"`, "a;b", "é", "-")))
		}
		changes[policy.AllowedLabelsAnnotation] = d.typed(entries...)
	}
	if d.IntN(2) == 0 {
		changes[policy.MaxLabelsAnnotation] = d.typed(d.pick("0", "1", "2", "3", "04", "010", "999999",
			d.pick("", "1000000", "-1", "+2", "1.5", "1,000", "0x2", "٣", "ten", "99999999999999999999")))
	}
	return changes
}

func TestRulesAndPolicyAgree(t *testing.T) {
	t.Parallel()
	release := cluster.Install(t, `
driver: {labels: {prefixes: [fluid.io/f-, example.com/Gpu, k, node.kubernetes.io/m], values: ["true", "7"]}}
restrictions:
  maxLabels: 5
  pools:
    - {nodeSelector: {pool: ml, spot: "true"}, allowedLabels: [fluid.io/f-ml-*, fluid.io/efc-sessmgr]}
    - {nodeSelector: {pool: ml}, maxLabels: 2}
    - {nodeSelector: {pool: closed}, allowedLabels: [], maxLabels: 0}
`)
	judge := policy.NewRules(rig.Must(settings.Parse(release.Settings(t)))(t))
	name := cluster.NewNode(t, nil)
	client := release.Bearer(t, name)
	d := dice{rand.New(rand.NewPCG(*seed, 0))}
	outcomes := map[policy.Rule]int{}

	for step := range 1600 {
		if step%8 == 0 {
			cluster.PatchNode(t, name, string(rig.MetadataPatch(t, "annotations", d.annotations())))
			others := rig.Changes{"pool": new(d.pick("ml", "ml", "closed", "web", "web", "web")), "spot": new(d.pick("true", "false")), d.key(): new(d.pick("true", "odd"))}
			require.NoError(t, rig.PatchLabels(t, cluster, name, others, metav1.PatchOptions{FieldManager: fmt.Sprint("admin", d.IntN(12))}))
		}
		node := cluster.Node(t, name)
		changes := rig.Changes{}
		for range 1 + d.IntN(3) {
			changes[d.key()] = []*string{nil, nil, nil, nil, new("true"), new("true"), new("true"), new("7"), new(d.pick("odd", "", "true"))}[d.IntN(9)]
		}
		// Admission sees only what would change. The rules also refuse to ask
		// for a forbidden state that the Node happens to be in.
		effective := policy.Changes{}
		for key, value := range changes {
			if current, present := node.Labels[key]; present != (value != nil) || present && current != *value {
				effective[key] = value
			}
		}
		var want error
		if len(effective) > 0 {
			if want = judge.Check(effective); want == nil {
				want = judge.Open(node).Admit(effective)
			}
		}

		got := rig.PatchLabels(t, client, name, changes, metav1.PatchOptions{FieldManager: fmt.Sprint("fluid", d.IntN(3))})
		story := fmt.Sprintf("seed %d, step %d: %s on %q and %q; rules: %v; policy: %v", *seed, step, rig.MetadataPatch(t, "labels", changes), node.Labels, node.Annotations, want, got)
		denial, denied := policy.DenialOf(got)
		require.True(t, got == nil || denied, story)
		require.Equal(t, want != nil, denied, story)
		// Of several faults, each side may name another.
		if refusal, _ := errors.AsType[policy.Refusal](want); denied && len(effective) == 1 && refusal.Rule != policy.MaxSyntax {
			require.Equal(t, refusal.Rule, denial.Rule, story)
		}
		outcomes[denial.Rule]++
	}
	t.Log(outcomes)
	for _, rule := range []policy.Rule{"", policy.LabelKey, policy.LabelValue, policy.AllowedSyntax, policy.AllowedLabels, policy.MaxSyntax, policy.MaxLabels} {
		require.Positive(t, outcomes[rule], "no case ended in rule %q", rule)
	}
}
