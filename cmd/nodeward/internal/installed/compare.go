package installed

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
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
type expected struct {
	chart.Policy
	// objects are the entries by username, in a policy of other objects.
	objects map[string]chart.Resources
}

func (want expected) isForNodes() bool { return slices.Contains(want.Resources, "nodes") }

func (o Objects) compare(name string, want expected, ownVersion string) *Policy {
	result := &Policy{Name: name, Bound: want.isBound(name, o.Bindings)}
	i := slices.IndexFunc(o.Policies, func(p admissionv1.ValidatingAdmissionPolicy) bool { return p.Name == name })
	if i < 0 {
		result.ScopeFaults = []string{"it does not exist"}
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
		{result.Bound, fmt.Sprintf("no binding applies it everywhere with the action %s", want.ValidationActions[0])},
		{want.isForNodes() || want.hasObjects(spec), "its resources differ from those in the release's values"},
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
		result.RuleFaults = []string{"these parts have been changed: " + strings.Join(differences, ", ")}
	default:
		result.RuleFaults = []string{"a variable that contains the chart's values has been changed or added"}
	}
	return result
}

func (want expected) hasObjects(spec admissionv1.ValidatingAdmissionPolicySpec) bool {
	var live map[string]chart.Resources
	return len(spec.Variables) > 0 && json.Unmarshal([]byte(spec.Variables[0].Expression), &live) == nil && maps.EqualFunc(live, want.objects, maps.Equal)
}

// matches reports whether the live policy matches every request that the chart's does.
func (want expected) matches(live *admissionv1.MatchResources) bool {
	if live == nil || want.narrows(*live) {
		return false
	}
	if want.isForNodes() {
		return len(live.ResourceRules) == 1 && want.hasRule(*live, "", want.Resources)
	}
	if len(want.objects) > 0 && len(want.Resources) > 0 {
		return want.hasRule(*live, "", want.Resources)
	}
	for _, resources := range want.objects {
		for key := range resources {
			if r := chart.ParseResource(key); !want.hasRule(*live, r.Group, r.Matched()) {
				return false
			}
		}
	}
	return true
}

func (want expected) hasRule(live admissionv1.MatchResources, group string, resources []string) bool {
	return slices.ContainsFunc(live.ResourceRules, func(rule admissionv1.NamedRuleWithOperations) bool {
		// The core group has only one version.
		hasEveryVersion := slices.Contains(rule.APIVersions, "*") || group == "" && slices.Contains(rule.APIVersions, "v1")
		hasEveryScope := rule.Scope == nil || *rule.Scope == admissionv1.AllScopes ||
			want.isForNodes() && *rule.Scope == admissionv1.ClusterScope
		isSameRequest := slices.Equal(rule.Operations, want.Operations) &&
			slices.Equal(rule.APIGroups, []string{group}) && slices.Equal(rule.Resources, resources)
		return isSameRequest && hasEveryVersion && hasEveryScope && len(rule.ResourceNames) == 0
	})
}

// isBound looks at every binding of the policy: one that is whole is enough, and others can only deny more.
func (want expected) isBound(policy string, bindings []admissionv1.ValidatingAdmissionPolicyBinding) bool {
	return slices.ContainsFunc(bindings, func(b admissionv1.ValidatingAdmissionPolicyBinding) bool {
		hasAction := slices.Contains(b.Spec.ValidationActions, want.ValidationActions[0])
		return b.Spec.PolicyName == policy && hasAction && b.Spec.ParamRef == nil && want.isWhole(b.Spec.MatchResources)
	})
}

// isWhole reports whether a binding's matchResources leaves out no more than the chart's does.
func (want expected) isWhole(live *admissionv1.MatchResources) bool {
	if live == nil {
		return true
	}
	others := *live
	if equality.Semantic.DeepEqual(others.NamespaceSelector, want.BindingMatch.NamespaceSelector) {
		others.NamespaceSelector = nil
	}
	if equality.Semantic.DeepEqual(others.ExcludeResourceRules, want.BindingMatch.ExcludeResourceRules) {
		others.ExcludeResourceRules = nil
	}
	return !want.narrows(others) && len(others.ResourceRules) == 0
}

// narrows lets a policy of Nodes have a namespaceSelector, which some clusters add to every policy, and which no Node is subject to.
func (want expected) narrows(m admissionv1.MatchResources) bool {
	selects := func(s *metav1.LabelSelector) bool { return s != nil && len(s.MatchLabels)+len(s.MatchExpressions) > 0 }
	return len(m.ExcludeResourceRules) > 0 || selects(m.ObjectSelector) || !want.isForNodes() && selects(m.NamespaceSelector)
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
