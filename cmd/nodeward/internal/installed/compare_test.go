package installed

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/manifest"
	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/manifests"
)

type (
	livePolicy  = admissionv1.ValidatingAdmissionPolicy
	liveBinding = admissionv1.ValidatingAdmissionPolicyBinding
)

const (
	changedConstraints = "its matchConstraints have been changed"
	changedCondition   = "its match condition has been changed"
	changedResources   = "its resources differ from those in the release's values"
	changedValues      = "a variable that contains the chart's values has been changed or added"
	notBound           = "no binding applies it everywhere with the action Deny"
)

func builtInChart(t *testing.T) chart.Chart {
	t.Helper()
	builtIn, err := chart.Load()
	require.NoError(t, err)
	return builtIn
}

// defaultInstall returns the policies and bindings of install.yaml, which is the chart with its default values.
func defaultInstall(t *testing.T) (o Objects) {
	t.Helper()
	text, err := fs.ReadFile(manifests.FS(), "install.yaml")
	require.NoError(t, err)
	require.NoError(t, manifest.Objects("install.yaml", bytes.NewReader(text), func(object manifest.Object) error {
		switch object.Kind {
		case "ValidatingAdmissionPolicy":
			o.Policies = append(o.Policies, decode[livePolicy](t, object))
		case "ValidatingAdmissionPolicyBinding":
			o.Bindings = append(o.Bindings, decode[liveBinding](t, object))
		}
		return nil
	}))
	return o
}

func decode[T livePolicy | liveBinding](t *testing.T, object manifest.Object) T {
	t.Helper()
	typed, err := manifest.Decode[T](object)
	require.NoError(t, err)
	return typed
}

func updateChecksum(p *livePolicy) { p.Annotations[checksumAnnotation] = checksum(p.Spec) }

func weakenOwnNodeRule(p *livePolicy) {
	for i, rule := range p.Spec.Validations {
		if policy.RuleIn(rule.Message) == policy.OwnNode {
			p.Spec.Validations[i].Expression = "true"
		}
	}
}

func firstResourceRule(p *livePolicy) *admissionv1.NamedRuleWithOperations {
	return &p.Spec.MatchConstraints.ResourceRules[0]
}

func someSelector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"restricted": "true"}}
}

// edit is a change to one policy or to its binding, with the result that the comparison must have.
type edit struct {
	policy  func(*livePolicy)
	binding func(*liveBinding)

	wantScopeFault   string
	wantRuleFault    string
	wantOtherRelease bool
}

// applyAndCompare makes the edit to the policy with that name, and checks how the only release then describes it.
func (e edit) applyAndCompare(t *testing.T, o Objects, name string) {
	t.Helper()
	if e.policy != nil {
		e.policy(&o.Policies[slices.IndexFunc(o.Policies, func(p livePolicy) bool { return p.Name == name })])
	}
	if e.binding != nil {
		e.binding(&o.Bindings[slices.IndexFunc(o.Bindings, func(b liveBinding) bool { return b.Name == name })])
	}
	want := &Policy{Name: name, IsOtherVersion: e.wantOtherRelease, Bound: e.wantScopeFault != notBound}
	if e.wantScopeFault != "" {
		want.ScopeFaults = []string{e.wantScopeFault}
	}
	if e.wantRuleFault != "" {
		want.RuleFaults = []string{e.wantRuleFault}
	}

	releases := o.Releases(builtInChart(t))
	require.Len(t, releases, 1)
	policies := releases[0].Policies()
	i := slices.IndexFunc(policies, func(p *Policy) bool { return p.Name == name })
	require.NotEqual(t, -1, i, "the release does not have the policy %s", name)
	require.Equal(t, want, policies[i])
}

func TestCompareTheEnforcingPolicy(t *testing.T) {
	for name, test := range map[string]edit{
		"no edit": {},
		"a namespaceSelector, which has no effect on Nodes": {
			policy: func(p *livePolicy) { p.Spec.MatchConstraints.NamespaceSelector = someSelector() },
		},
		"an objectSelector": {
			policy:         func(p *livePolicy) { p.Spec.MatchConstraints.ObjectSelector = someSelector() },
			wantScopeFault: changedConstraints,
		},
		"only one Node": {
			policy:         func(p *livePolicy) { firstResourceRule(p).ResourceNames = []string{"a"} },
			wantScopeFault: changedConstraints,
		},
		"no subresources": {
			policy:         func(p *livePolicy) { firstResourceRule(p).Resources = []string{"nodes"} },
			wantScopeFault: changedConstraints,
		},
		"only namespaced objects": {
			policy: func(p *livePolicy) {
				firstResourceRule(p).Scope = new(admissionv1.NamespacedScope)
			},
			wantScopeFault: changedConstraints,
		},
		"a narrower match condition": {
			policy:         func(p *livePolicy) { p.Spec.MatchConditions[0].Expression += " && request.name != 'a'" },
			wantScopeFault: changedCondition,
		},
		"the match condition that only the policy for kubelets may have": {
			policy:         func(p *livePolicy) { p.Spec.MatchConditions[0].Expression = anyKubeletRequest },
			wantScopeFault: changedCondition,
		},
		"an additional match condition": {
			policy: func(p *livePolicy) {
				added := admissionv1.MatchCondition{Name: "added", Expression: "false"}
				p.Spec.MatchConditions = append(p.Spec.MatchConditions, added)
			},
			wantScopeFault: changedCondition,
		},
		"errors are ignored": {
			policy:         func(p *livePolicy) { p.Spec.FailurePolicy = new(admissionv1.Ignore) },
			wantScopeFault: "its failurePolicy is not Fail",
		},
		"a paramKind": {
			policy:         func(p *livePolicy) { p.Spec.ParamKind = &admissionv1.ParamKind{Kind: "ConfigMap"} },
			wantScopeFault: "it has been given a paramKind",
		},
		"a binding without matchResources": {
			binding: func(b *liveBinding) { b.Spec.MatchResources = nil },
		},
		"a binding that only warns": {
			binding:        func(b *liveBinding) { b.Spec.ValidationActions[0] = admissionv1.Warn },
			wantScopeFault: notBound,
		},
		"a binding for some Nodes": {
			binding:        func(b *liveBinding) { b.Spec.MatchResources.ObjectSelector = someSelector() },
			wantScopeFault: notBound,
		},
		"a binding of another policy": {
			binding:        func(b *liveBinding) { b.Spec.PolicyName = "other" },
			wantScopeFault: notBound,
		},
		"a changed rule": {
			policy:        weakenOwnNodeRule,
			wantRuleFault: "these parts have been changed: rule own-node",
		},
		"a changed rule with a new checksum": {
			policy: func(p *livePolicy) {
				weakenOwnNodeRule(p)
				updateChecksum(p)
			},
			wantRuleFault: "these parts have been changed: rule own-node",
		},
		"an added rule": {
			policy: func(p *livePolicy) {
				p.Spec.Validations = append(p.Spec.Validations, admissionv1.Validation{Expression: "true"})
			},
			wantRuleFault: "these parts have been changed: an added rule",
		},
		"a changed value": {
			policy:        func(p *livePolicy) { p.Spec.Variables[0].Expression = "{}" },
			wantRuleFault: changedValues,
		},
		"another version with the same rules": {
			policy: func(p *livePolicy) { p.Labels[versionLabel] = "v0.2.0" },
		},
		"another version with rules of its own": {
			policy: func(p *livePolicy) {
				p.Labels[versionLabel] = "v0.2.0"
				weakenOwnNodeRule(p)
				updateChecksum(p)
			},
			wantOtherRelease: true,
		},
		"another version that has been edited": {
			policy: func(p *livePolicy) {
				p.Labels[versionLabel] = "v0.2.0"
				weakenOwnNodeRule(p)
			},
			wantRuleFault: "these parts have been changed: rule own-node",
		},
	} {
		t.Run(name, func(t *testing.T) { test.applyAndCompare(t, defaultInstall(t), "nodeward") })
	}
}

func TestCompareThePolicyForKubelets(t *testing.T) {
	for name, test := range map[string]edit{
		"no edit": {},
		"the wider match condition of the chart 0.1.0": {
			policy: func(p *livePolicy) { p.Spec.MatchConditions[0].Expression = anyKubeletRequest },
		},
		"a narrower match condition": {
			policy:         func(p *livePolicy) { p.Spec.MatchConditions[0].Expression += " && false" },
			wantScopeFault: changedCondition,
		},
	} {
		t.Run(name, func(t *testing.T) { test.applyAndCompare(t, defaultInstall(t), "nodeward-kubelets") })
	}
}

func TestAMissingPolicyIsAFault(t *testing.T) {
	o := defaultInstall(t)
	o.Policies = slices.DeleteFunc(o.Policies, func(p livePolicy) bool { return p.Name == "nodeward-kubelets" })
	require.Equal(t, []string{"it does not exist"}, o.Releases(builtInChart(t))[0].Kubelets.Faults())
}

// installWithObjects adds an agent whose writes to pods are restricted to the default install. It has the objects
// policy, and no policy for the deletion of pods.
func installWithObjects(t *testing.T) Objects {
	t.Helper()
	const agent = "system:serviceaccount:kube-system:agent"
	entries := map[string]chart.Resources{agent: {"pods": {NodeField: "spec.nodeName"}}}

	o := defaultInstall(t)
	enforcing := o.Policies[slices.IndexFunc(o.Policies, func(p livePolicy) bool { return p.Name == "nodeward" })]
	r, _ := releaseOf(enforcing)
	r.Objects[Enforce] = entries
	enforcing.Annotations[installationAnnotation] = toJSON(t, r.Installation)

	want := builtInChart(t).Objects.For([]string{agent}, nil)
	metadata := metav1.ObjectMeta{Name: "nodeward-objects", Annotations: map[string]string{}}
	rule := admissionv1.NamedRuleWithOperations{}
	rule.Operations = want.Operations
	rule.APIGroups = []string{""}
	rule.APIVersions = []string{"*"}
	rule.Resources = []string{"pods/*", "bindings"}
	values := admissionv1.Variable{Name: objectsVariable, Expression: toJSON(t, entries)}
	objects := livePolicy{ObjectMeta: metadata, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		FailurePolicy:    &want.FailurePolicy,
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{rule}},
		MatchConditions:  want.MatchConditions,
		Variables:        append([]admissionv1.Variable{values}, want.Variables...),
		Validations:      want.Validations,
	}}
	updateChecksum(&objects)
	binding := liveBinding{ObjectMeta: metadata, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName:        objects.Name,
		ValidationActions: want.ValidationActions,
		MatchResources:    &want.BindingMatch,
	}}
	return Objects{Policies: append(o.Policies, objects), Bindings: append(o.Bindings, binding)}
}

func toJSON[T any](t *testing.T, value T) string {
	t.Helper()
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

func TestCompareTheObjectsPolicy(t *testing.T) {
	for name, test := range map[string]edit{
		"no edit": {},
		"the entries are not the first variable": {
			policy: func(p *livePolicy) {
				p.Spec.Variables = slices.Insert(p.Spec.Variables, 0, admissionv1.Variable{Name: "a", Expression: "1"})
				updateChecksum(p)
			},
		},
		"other entries than in the values": {
			policy: func(p *livePolicy) {
				p.Spec.Variables[0].Expression = "{}"
				updateChecksum(p)
			},
			wantScopeFault: changedResources,
		},
		"no variable for the entries": {
			policy:         func(p *livePolicy) { p.Spec.Variables[0].Name = "other" },
			wantScopeFault: changedResources,
			wantRuleFault:  changedValues,
		},
		"a resource is not matched": {
			policy:         func(p *livePolicy) { firstResourceRule(p).Resources = []string{"pods/*"} },
			wantScopeFault: changedConstraints,
		},
		"a binding for some namespaces": {
			binding:        func(b *liveBinding) { b.Spec.MatchResources.NamespaceSelector = someSelector() },
			wantScopeFault: notBound,
		},
	} {
		t.Run(name, func(t *testing.T) { test.applyAndCompare(t, installWithObjects(t), "nodeward-objects") })
	}
}

func TestThePolicyForPodDeletionIsNeededOnlyIfTheObjectsPolicyExcludesIt(t *testing.T) {
	o := installWithObjects(t)
	require.Equal(t, []string{"it does not exist"}, o.Releases(builtInChart(t))[0].PodDeletion.Faults())

	// In the chart 0.2.0, the binding of the objects policy excluded nothing.
	o.Bindings[len(o.Bindings)-1].Spec.MatchResources = nil
	r := o.Releases(builtInChart(t))[0]
	require.Nil(t, r.PodDeletion)
	require.Empty(t, r.ForObjects[Enforce].Faults())
}
