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
	"github.com/nodeward/nodeward/internal/policy"
)

// Policy describes how a live policy and its bindings differ from what the chart renders.
type Policy struct {
	Name string
	// RuleFaults are changes to the policy's rules, and ScopeFaults are changes to which requests it applies to. Each
	// is a clause that can follow "the policy differs from the chart:".
	RuleFaults, ScopeFaults []string
	// OtherRelease is true if the rules come from another version of the chart, and show no sign of an edit.
	OtherRelease bool
	// Bound is true if a binding applies the policy as widely as the chart's binding does.
	Bound bool
}

// Faults returns all the differences.
func (p Policy) Faults() []string { return slices.Concat(p.ScopeFaults, p.RuleFaults) }

// expected is a policy as the chart renders it.
type expected struct {
	chart.Policy
	// objects contains the agents' `objects` entries by username, if the policy is for objects other than Nodes.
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
	live := o.Policies[i]
	spec := live.Spec
	// A condition that has lost what follows its first && only makes the policy deny more, so that is no fault.
	isAsWide := func(live, whole admissionv1.MatchCondition) bool {
		first, _, _ := strings.Cut(whole.Expression, " && ")
		return live.Expression == whole.Expression || live.Expression == first
	}
	hasConditions := slices.EqualFunc(spec.MatchConditions, want.MatchConditions, isAsWide)
	hasFailurePolicy := spec.FailurePolicy != nil && *spec.FailurePolicy == want.FailurePolicy
	for _, c := range []struct {
		ok    bool
		fault string
	}{
		{want.matches(spec.MatchConstraints), "its matchConstraints have been changed"},
		{hasConditions, "its match condition has been changed"},
		{hasFailurePolicy, fmt.Sprint("its failurePolicy is not ", want.FailurePolicy)},
		{spec.ParamKind == nil, "it has been given a paramKind"},
		{result.Bound, fmt.Sprintf("no binding applies it everywhere with the action %s", want.ValidationActions[0])},
		{want.isForNodes() || want.hasObjects(spec), "its resources differ from those in the release's values"},
	} {
		if !c.ok {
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
	if len(spec.Variables) == 0 || json.Unmarshal([]byte(spec.Variables[0].Expression), &live) != nil {
		return false
	}
	return maps.EqualFunc(live, want.objects, maps.Equal)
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
		isCoreV1 := group == "" && slices.Contains(rule.APIVersions, "v1")
		hasEveryVersion := isCoreV1 || slices.Contains(rule.APIVersions, "*")
		hasEveryScope := rule.Scope == nil || *rule.Scope == admissionv1.AllScopes ||
			want.isForNodes() && *rule.Scope == admissionv1.ClusterScope
		isSameRequest := slices.Equal(rule.Operations, want.Operations) &&
			slices.Equal(rule.APIGroups, []string{group}) && slices.Equal(rule.Resources, resources)
		return isSameRequest && hasEveryVersion && hasEveryScope && len(rule.ResourceNames) == 0
	})
}

// isBound reports whether any binding applies the policy in full. One is enough, because others can only deny more.
func (want expected) isBound(policy string, bindings []admissionv1.ValidatingAdmissionPolicyBinding) bool {
	return slices.ContainsFunc(bindings, func(b admissionv1.ValidatingAdmissionPolicyBinding) bool {
		hasAction := slices.Contains(b.Spec.ValidationActions, want.ValidationActions[0])
		return b.Spec.PolicyName == policy && hasAction && b.Spec.ParamRef == nil &&
			want.isWhole(b.Spec.MatchResources)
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

// narrows reports whether the selectors exempt some requests. A policy for Nodes may have a namespaceSelector: some
// clusters add one to every policy, and it has no effect on Nodes.
func (want expected) narrows(m admissionv1.MatchResources) bool {
	selects := func(s *metav1.LabelSelector) bool { return s != nil && len(s.MatchLabels)+len(s.MatchExpressions) > 0 }
	exemptsNamespaces := !want.isForNodes() && selects(m.NamespaceSelector)
	return len(m.ExcludeResourceRules) > 0 || selects(m.ObjectSelector) || exemptsNamespaces
}

// differences lists the parts of the chart's files that the policy lacks or has changed.
func (want expected) differences(spec admissionv1.ValidatingAdmissionPolicySpec) (parts []string) {
	for _, v := range want.Variables {
		if !slices.Contains(spec.Variables, v) {
			parts = append(parts, "variable "+v.Name)
		}
	}
	for _, v := range want.Validations {
		isSame := func(live admissionv1.Validation) bool { return equality.Semantic.DeepEqual(live, v) }
		if !slices.ContainsFunc(spec.Validations, isSame) {
			name := string(policy.RuleIn(v.Message))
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

// checksum computes the same as the chart's template nodeward.checksum. It covers the variables that contain values
// too, and tells an edited policy from one of another version. It is not a signature, because whoever can edit a
// policy can also update its checksum.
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
