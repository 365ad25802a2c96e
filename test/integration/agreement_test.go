package integration

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/test/internal/rig"
)

var seed = flag.Uint64("seed", 1, "seed of the property test")

// dice makes the random choices of the property tests.
type dice struct{ *rand.Rand }

func (d dice) pick(options ...string) string { return options[d.IntN(len(options))] }

// key returns a label key. One key in eight is unusual: it is similar to the driver's keys, or belongs to Kubernetes.
func (d dice) key() string {
	if d.IntN(8) == 0 {
		return d.pick("fluid.io/s-ml-a", "fluid.io/f", "fluid.io/efc-sessmgr2", "xfluid.io/f-a", "zone",
			"kubernetes.io/hostname", "kind.k8s.io/a", "kind.io/a", "node.kubernetes.io/mine")
	}
	return d.pick("fluid.io/f-ml-a", "fluid.io/f-ml-b", "fluid.io/f-ml-x-a", "fluid.io/f-web-a", "fluid.io/f-web-b",
		"fluid.io/efc-sessmgr", "example.com/Gpu_1")
}

// joinUntidily joins the entries with the separators and stray characters that a person might type or paste.
func (d dice) joinUntidily(entries ...string) *string {
	text := d.pick("", "", " ", "\n", "\ufeff", ",")
	for _, entry := range entries {
		text += entry + d.pick(",", ", ", " ", "\n", "\r\n", "\t", ",,", "\u00a0", "\v", "\u0085", "\u3000", "\u200b")
	}
	if d.IntN(2) == 0 {
		text = strings.TrimRight(text, ", \n")
	}
	return &text
}

// annotations sets or removes each of the two annotations that restrict a Node's labels. Some values are invalid.
func (d dice) annotations() rig.Changes {
	changes := rig.Remove(policy.AllowedLabelsAnnotation, policy.MaxLabelsAnnotation)
	if d.IntN(2) == 0 {
		// The fillers bring some lists close to the limit of 100 entries.
		fillerCounts := []int{0, 0, 0, 0, 98, 99}
		entries := rig.Keys("example.com/filler", fillerCounts[d.IntN(len(fillerCounts))])
		for range d.IntN(4) {
			unusual := d.pick("*-a", "a**", `"fluid.io/f-ml-*"`, "a;b", "é", "-")
			entries = append(entries, d.pick("*", "fluid.io/f-ml-*", "fluid.io/*", "fluid.io/f-web-a", "fluid.io/f-web-a*",
				"fluid.io/f-ml", "example.com/Gpu_1", "fluid.io/efc-sessmgr", unusual))
		}
		changes[policy.AllowedLabelsAnnotation] = d.joinUntidily(entries...)
	}
	if d.IntN(2) == 0 {
		unusual := d.pick("", "1000000", "-1", "+2", "1.5", "1,000", "0x2", "٣", "ten", "99999999999999999999")
		changes[policy.MaxLabelsAnnotation] = d.joinUntidily(d.pick("0", "1", "2", "3", "04", "010", "999999", unusual))
	}
	return changes
}

// administratorsLabels moves the Node to a random pool, and sets one more label.
func (d dice) administratorsLabels() rig.Changes {
	return rig.Changes{
		"pool":  new(d.pick("ml", "ml", "closed", "web", "web", "web")),
		"spot":  new(d.pick("true", "false")),
		d.key(): new(d.pick("true", "odd")),
	}
}

// driversChanges sets or removes up to three labels.
func (d dice) driversChanges() rig.Changes {
	changes := rig.Changes{}
	for range 1 + d.IntN(3) {
		key := d.key()
		unusual := d.pick("odd", "", "true")
		values := []*string{nil, nil, nil, nil, new("true"), new("true"), new("true"), new("7"), &unusual}
		changes[key] = values[d.IntN(len(values))]
	}
	return changes
}

// effectiveChanges returns those of the changes that would alter the labels.
func effectiveChanges(labels map[string]string, changes rig.Changes) policy.Changes {
	effective := policy.Changes{}
	for key, value := range changes {
		current, present := labels[key]
		removes := value == nil && present
		sets := value != nil && (!present || current != *value)
		if removes || sets {
			effective[key] = value
		}
	}
	return effective
}

// refusalByRules returns the error with which the rules in Go refuse the changes, or nil if they admit them.
func refusalByRules(rules policy.Rules, node *corev1.Node, changes policy.Changes) error {
	if len(changes) == 0 {
		return nil
	}
	if err := rules.Check(changes); err != nil {
		return err
	}
	return rules.Open(node).Admit(changes)
}

// The rules for the driver's labels exist twice: in Go for the sidecar, and in CEL for the admission policy.
// This test gives both the same random changes.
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
	rules := policy.NewRules(rig.Must(settings.Parse(release.Settings(t)))(t))
	name := cluster.NewNode(t, nil)
	client := release.Bearer(t, name)
	d := dice{rand.New(rand.NewPCG(*seed, 0))}
	outcomes := map[policy.Rule]int{}

	for step := range 1600 {
		if step%8 == 0 {
			cluster.PatchNode(t, name, string(rig.MetadataPatch(t, "annotations", d.annotations())))
			labels := d.administratorsLabels()
			asAdministrator := metav1.PatchOptions{FieldManager: fmt.Sprint("admin", d.IntN(12))}
			require.NoError(t, rig.PatchLabels(t, cluster, name, labels, asAdministrator))
		}
		node := cluster.Node(t, name)
		changes := d.driversChanges()
		// Admission sees only what would change. The rules in Go also refuse a forbidden label that the Node already
		// has, so they get only the effective changes.
		effective := effectiveChanges(node.Labels, changes)
		want := refusalByRules(rules, node, effective)

		got := rig.PatchLabels(t, client, name, changes, metav1.PatchOptions{FieldManager: fmt.Sprint("fluid", d.IntN(3))})
		details := fmt.Sprintf("seed %d, step %d: %s on %q and %q; rules: %v; policy: %v",
			*seed, step, rig.MetadataPatch(t, "labels", changes), node.Labels, node.Annotations, want, got)
		denial, denied := policy.DenialOf(got)
		require.True(t, got == nil || denied, details)
		require.Equal(t, want != nil, denied, details)

		// If a request breaks several rules, the two sides may report different ones.
		refusal, _ := errors.AsType[policy.Refusal](want)
		mustReportSameRule := len(effective) == 1 && refusal.Rule != policy.MaxSyntax
		if denied && mustReportSameRule {
			require.Equal(t, refusal.Rule, denial.Rule, details)
		}
		outcomes[denial.Rule]++
	}
	t.Log(outcomes)
	const admitted policy.Rule = ""
	for _, rule := range []policy.Rule{
		admitted, policy.LabelKey, policy.LabelValue,
		policy.AllowedSyntax, policy.AllowedLabels, policy.MaxSyntax, policy.MaxLabels,
	} {
		require.Positive(t, outcomes[rule], "no case ended in rule %q", rule)
	}
}
