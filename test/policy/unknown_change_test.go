package policy

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// tunerValues are values for the agent tuner, with a placeholder for its action.
const tunerValues = `
driver: {enabled: false}
agents:
  tuner:
    serviceAccount: {namespace: tools, name: tuner}
    action: %s
    allow: {labels: [allowed, gadget]}
`

// addKindOfChange edits the policy as a maintainer might who forgets to add a rule. A change to the label "gadget" then
// also counts as a change of a new kind.
func addKindOfChange(t *testing.T, policyName string) {
	policies := cluster.AdmissionregistrationV1().ValidatingAdmissionPolicies()
	edited := rig.Must(policies.Get(t.Context(), policyName, metav1.GetOptions{}))(t)
	i := slices.IndexFunc(edited.Spec.Variables, func(v admissionv1.Variable) bool { return v.Name == "changes" })
	edited.Spec.Variables[i].Expression += " + dyn(variables).changedLabels.map(k, k == 'gadget', 'new kind ' + k)"
	rig.Must(policies.Update(t.Context(), edited, metav1.UpdateOptions{}))(t)
}

func TestAKindOfChangeWithoutARuleIsDenied(t *testing.T) {
	release := cluster.Install(t, fmt.Sprintf(tunerValues, "enforce"))
	node := cluster.NewNode(t, nil)
	client := podClient(t, accountOf(release, "tools/tuner"), node)
	setLabels := func(keys ...string) error { return rig.PatchLabels(t, client, node, rig.Set(keys...), rig.DryRun()) }
	require.NoError(t, setLabels("gadget"))

	addKindOfChange(t, release.Name)
	// A denial lists all the refused changes, whichever rule it is from. So this does not depend on the last rule.
	rig.Await(t, "the edited policy", func() error {
		err := setLabels("gadget", "forbidden")
		if denial, _ := policy.DenialOf(err); !strings.Contains(denial.Message, "new kind gadget") {
			return unexpectedAnswer(err)
		}
		return nil
	})
	requireVerdict(t, setLabels("gadget"), policy.Status, "may not change: new kind gadget (1 in all)")
	requireVerdict(t, setLabels("allowed"), pass, "")
}

// failedRules collects the rules that the warnings of a client's requests name.
type failedRules []policy.Rule

func (f *failedRules) HandleWarningHeader(_ int, _, text string) {
	if rule := policy.RuleIn(text); rule != "" {
		*f = append(*f, rule)
	}
}

// The alert NodewardWritesDenied counts failed rules, and relies on this. The test uses the auditing policy, because
// that warns of every rule that fails, whereas a denial shows only the first.
func TestOneRefusedChangeFailsOneRule(t *testing.T) {
	if os.Getenv(pluginVariable) != "" {
		t.Skip("the plugin's webhook does not pass warnings on")
	}
	release := cluster.Install(t, fmt.Sprintf(tunerValues, "audit"))
	addKindOfChange(t, release.Name+"-audit")
	tuner := accountOf(release, "tools/tuner")
	node := cluster.NewNode(t, nil)
	cluster.CreateAccount(t, tuner)
	config := cluster.WithToken(cluster.Token(t, tuner, node))
	rulesThatFail := func(w write) []policy.Rule {
		var failed failedRules
		config.WarningHandler = &failed
		w.DryRun = true
		require.NoError(t, w.send(t, rig.Client(t, config), node))
		return failed
	}
	newKind := addToMetadata(t, "labels", []string{"gadget"})
	rig.Await(t, "the edited policy", func() error {
		if len(rulesThatFail(newKind)) == 0 {
			return errors.New("the last request got no warning")
		}
		return nil
	})

	keys := []string{"example.com/a"}
	for name, c := range map[string]struct {
		write write
		want  policy.Rule
	}{
		"a label":             {write: addToMetadata(t, "labels", keys), want: policy.LabelKey},
		"an annotation":       {write: addToMetadata(t, "annotations", keys), want: policy.Annotations},
		"a finalizer":         {write: setFinalizers(t, keys), want: policy.Metadata},
		"a field of metadata": {write: mergePatch(`{"metadata":{"generateName":"a"}}`), want: policy.Metadata},
		"a replaced taint":    {write: setTaints(t, keys), want: policy.Spec},
		"a field of the spec": {write: mergePatch(`{"spec":{"unschedulable":true}}`), want: policy.Spec},
		"a condition":         {write: setConditions(t, keys, ""), want: policy.Status},
		"a new kind":          {write: newKind, want: policy.Status},
	} {
		require.Equal(t, []policy.Rule{c.want}, rulesThatFail(c.write), name)
	}
}
