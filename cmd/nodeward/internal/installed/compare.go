package installed

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
)

// Policy is how a live policy and its bindings differ from what the chart renders.
type Policy struct {
	Name string
	// RuleFaults are changes to what it says, and ScopeFaults to where it applies.
	RuleFaults, ScopeFaults []string
	// OtherRelease is set if its rules are not this command's, and show no sign of an edit.
	OtherRelease bool
	// Bound is set if a binding applies it as the chart's does.
	Bound bool
}

// Faults returns all the differences.
func (p Policy) Faults() []string { return slices.Concat(p.ScopeFaults, p.RuleFaults) }

// expected is a policy as the chart renders it.
type expected struct{ chart.Policy }

func (o Objects) compare(name string, want expected, ownVersion string) *Policy {
	result := &Policy{Name: name, Bound: want.isBound(name, o.Bindings)}
	i := slices.IndexFunc(o.Policies, func(p admissionv1.ValidatingAdmissionPolicy) bool { return p.Name == name })
	if i < 0 {
		result.ScopeFaults = []string{"it is missing"}
		return result
	}
	live, spec := o.Policies[i], o.Policies[i].Spec
	// A policy that only denies more is not at fault: one whose condition has lost what follows its first &&.
	conditionHolds := slices.EqualFunc(spec.MatchConditions, want.MatchConditions, func(live, whole admissionv1.MatchCondition) bool {
		first, _, _ := strings.Cut(whole.Expression, " && ")
		return live.Expression == whole.Expression || live.Expression == first
	})
	for _, c := range []struct {
		holds bool
		fault string
	}{
		{want.matches(spec.MatchConstraints), "its matchConstraints have been changed"},
		{conditionHolds, "its match condition has been changed"},
		{spec.FailurePolicy != nil && *spec.FailurePolicy == want.FailurePolicy, fmt.Sprint("its failurePolicy is not ", want.FailurePolicy)},
		{spec.ParamKind == nil, "it has been given a paramKind"},
		{result.Bound, fmt.Sprintf("no binding applies it to every Node with the action %s", want.ValidationActions[0])},
	} {
		if !c.holds {
			result.ScopeFaults = append(result.ScopeFaults, c.fault)
		}
	}

	differences := want.differences(spec)
	switch unedited := live.Annotations["nodeward.io/checksum"] == checksum(spec); {
	case unedited && (len(differences) == 0 || live.Labels[versionLabel] != ownVersion):
		result.OtherRelease = len(differences) > 0
	case len(differences) > 0:
		result.RuleFaults = []string{"these are not as this command's chart has them: " + strings.Join(differences, ", ")}
	default:
		result.RuleFaults = []string{"a variable that holds the chart's values has been changed, or added"}
	}
	return result
}

func (want expected) matches(m *admissionv1.MatchResources) bool {
	if m == nil || narrows(*m) || len(m.ResourceRules) != 1 {
		return false
	}
	rule := m.ResourceRules[0]
	return len(rule.ResourceNames) == 0 && slices.Equal(rule.Operations, want.Operations) && slices.Equal(rule.Resources, want.Resources) &&
		slices.Equal(rule.APIGroups, []string{""}) && (slices.Contains(rule.APIVersions, "v1") || slices.Contains(rule.APIVersions, "*")) &&
		(rule.Scope == nil || *rule.Scope != admissionv1.NamespacedScope)
}

// isBound looks at every binding of the policy: one that is whole is enough, and others can only deny more.
func (want expected) isBound(policy string, bindings []admissionv1.ValidatingAdmissionPolicyBinding) bool {
	return slices.ContainsFunc(bindings, func(b admissionv1.ValidatingAdmissionPolicyBinding) bool {
		m := b.Spec.MatchResources
		return b.Spec.PolicyName == policy && slices.Contains(b.Spec.ValidationActions, want.ValidationActions[0]) && b.Spec.ParamRef == nil &&
			(m == nil || !narrows(*m) && len(m.ResourceRules) == 0)
	})
}

// narrows ignores the namespaceSelector, which some clusters add to every policy, and which no Node is subject to.
func narrows(m admissionv1.MatchResources) bool {
	return len(m.ExcludeResourceRules) > 0 || m.ObjectSelector != nil && !equality.Semantic.DeepEqual(*m.ObjectSelector, metav1.LabelSelector{})
}

// differences names the parts of the chart's files that the policy lacks or has changed.
func (want expected) differences(spec admissionv1.ValidatingAdmissionPolicySpec) (parts []string) {
	for _, v := range want.Variables {
		if !slices.Contains(spec.Variables, v) {
			parts = append(parts, "variable "+v.Name)
		}
	}
	for _, v := range want.Validations {
		if !slices.ContainsFunc(spec.Validations, func(live admissionv1.Validation) bool { return equality.Semantic.DeepEqual(live, v) }) {
			name, _, _ := strings.Cut(strings.TrimPrefix(v.Message, "nodeward/"), ":")
			parts = append(parts, "rule "+name)
		}
	}
	if len(spec.Validations) > len(want.Validations) {
		parts = append(parts, "an added rule")
	}
	if !slices.Equal(spec.AuditAnnotations, want.AuditAnnotations) {
		parts = append(parts, "the audit annotations")
	}
	return slices.Compact(parts)
}

// checksum is the chart's nodeward.checksum. It covers the variables that hold values too, and
// tells an edit from another release's rules. It is no signature: whoever can edit a policy can renew it.
func checksum(spec admissionv1.ValidatingAdmissionPolicySpec) string {
	var lines []string
	for _, v := range spec.Variables {
		lines = append(lines, v.Name, v.Expression)
	}
	for _, v := range spec.Validations {
		lines = append(lines, v.Expression)
	}
	for _, a := range spec.AuditAnnotations {
		lines = append(lines, a.Key, a.ValueExpression)
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(lines, "\n"))))
}
