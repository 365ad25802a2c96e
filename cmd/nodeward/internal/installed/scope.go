package installed

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
)

const (
	// objectsVariable is the variable in which a policy for objects has the agents' `objects` entries, as JSON.
	objectsVariable = "resources"

	// kubeletCondition is the match condition of the policy for kubelets.
	kubeletCondition = "kubelet"
	// anyKubeletRequest is the expression of that condition in the chart 0.1.0. Later charts skip the requests that
	// change only a Node's status. The older expression matches more requests, so it is no fault.
	anyKubeletRequest = "'system:nodes' in request.userInfo.?groups.orValue([])"
)

// scopeFaults lists the changes that can keep the live policy from judging a request that the chart's policy judges.
func (want expected) scopeFaults(live admissionv1.ValidatingAdmissionPolicySpec, isBound bool) (faults []string) {
	if !want.isMatchedBy(live.MatchConstraints) {
		faults = append(faults, "its matchConstraints have been changed")
	}
	if !want.hasSameConditions(live.MatchConditions) {
		faults = append(faults, "its match condition has been changed")
	}
	if live.FailurePolicy == nil || *live.FailurePolicy != want.FailurePolicy {
		faults = append(faults, fmt.Sprint("its failurePolicy is not ", want.FailurePolicy))
	}
	if live.ParamKind != nil {
		faults = append(faults, "it has been given a paramKind")
	}
	if !isBound {
		faults = append(faults, fmt.Sprintf("no binding applies it everywhere with the action %s", want.mainAction()))
	}
	if !want.isForNodes() && !want.hasSameObjects(live.Variables) {
		faults = append(faults, "its resources differ from those in the release's values")
	}
	return faults
}

// mainAction returns the action that a binding must have: Deny for an enforcing policy, and Audit for the others.
func (want expected) mainAction() admissionv1.ValidationAction { return want.ValidationActions[0] }

// hasSameConditions reports whether the live policy has each of the chart's match conditions, and no other. A request
// must meet all conditions, so an additional one would exempt some requests.
func (want expected) hasSameConditions(live []admissionv1.MatchCondition) bool {
	for _, condition := range want.MatchConditions {
		i := slices.IndexFunc(live, func(c admissionv1.MatchCondition) bool { return c.Name == condition.Name })
		if i < 0 {
			return false
		}
		isWider := condition.Name == kubeletCondition && live[i].Expression == anyKubeletRequest
		if live[i].Expression != condition.Expression && !isWider {
			return false
		}
	}
	return len(live) == len(want.MatchConditions)
}

// hasSameObjects reports whether the live policy's variables have the `objects` entries of the release's values.
func (want expected) hasSameObjects(live []admissionv1.Variable) bool {
	i := slices.IndexFunc(live, func(v admissionv1.Variable) bool { return v.Name == objectsVariable })
	if i < 0 {
		return false
	}
	var objects map[string]chart.Resources
	if json.Unmarshal([]byte(live[i].Expression), &objects) != nil {
		return false
	}
	return maps.EqualFunc(objects, want.objects, maps.Equal)
}

// isMatchedBy reports whether a live policy's matchConstraints match every request that the chart's do.
func (want expected) isMatchedBy(live *admissionv1.MatchResources) bool {
	if live == nil || want.hasExemptions(*live) {
		return false
	}
	if want.isForNodes() && len(live.ResourceRules) != 1 {
		return false
	}
	for _, needed := range want.matchedResources() {
		covers := func(rule admissionv1.NamedRuleWithOperations) bool { return want.isCoveredBy(rule, needed) }
		if !slices.ContainsFunc(live.ResourceRules, covers) {
			return false
		}
	}
	return true
}

// groupResources are the resources that one rule of a policy's matchConstraints lists.
type groupResources struct {
	group     string
	resources []string
}

// matchedResources returns what the chart lists in each rule of the policy's matchConstraints.
func (want expected) matchedResources() (matched []groupResources) {
	if !want.isForNodes() && len(want.objects) == 0 {
		return nil // A policy for objects has nothing to judge unless the values have entries for it.
	}
	if len(want.Resources) > 0 {
		return []groupResources{{resources: want.Resources}}
	}
	for _, entries := range want.objects {
		for key := range entries {
			r := chart.ParseResource(key)
			matched = append(matched, groupResources{group: r.Group, resources: r.Matched()})
		}
	}
	return matched
}

// isCoveredBy reports whether the live rule matches the policy's operations on all objects of the needed resources.
func (want expected) isCoveredBy(rule admissionv1.NamedRuleWithOperations, needed groupResources) bool {
	hasOperations := slices.Equal(rule.Operations, want.Operations)
	hasGroup := slices.Equal(rule.APIGroups, []string{needed.group})
	hasResources := slices.Equal(rule.Resources, needed.resources)
	// The core group has only one version.
	isCoreV1 := needed.group == "" && slices.Contains(rule.APIVersions, "v1")
	hasEveryVersion := isCoreV1 || slices.Contains(rule.APIVersions, "*")
	hasEveryObject := want.isCoveredByScope(rule.Scope) && len(rule.ResourceNames) == 0
	return hasOperations && hasGroup && hasResources && hasEveryVersion && hasEveryObject
}

func (want expected) isCoveredByScope(scope *admissionv1.ScopeType) bool {
	if scope == nil || *scope == admissionv1.AllScopes {
		return true
	}
	return want.isForNodes() && *scope == admissionv1.ClusterScope
}

// isAppliedInFullBy reports whether the binding has the chart's action, and exempts no more than the chart's binding.
func (want expected) isAppliedInFullBy(binding admissionv1.ValidatingAdmissionPolicyBindingSpec) bool {
	if !slices.Contains(binding.ValidationActions, want.mainAction()) || binding.ParamRef != nil {
		return false
	}
	if binding.MatchResources == nil {
		return true
	}
	beyondChart := *binding.MatchResources
	if equality.Semantic.DeepEqual(beyondChart.NamespaceSelector, want.BindingMatch.NamespaceSelector) {
		beyondChart.NamespaceSelector = nil
	}
	if equality.Semantic.DeepEqual(beyondChart.ExcludeResourceRules, want.BindingMatch.ExcludeResourceRules) {
		beyondChart.ExcludeResourceRules = nil
	}
	return !want.hasExemptions(beyondChart) && len(beyondChart.ResourceRules) == 0
}

// hasExemptions reports whether selectors or exclusions exempt some requests. A policy for Nodes may have a
// namespaceSelector: some clusters add one to every policy, and it has no effect on Nodes.
func (want expected) hasExemptions(m admissionv1.MatchResources) bool {
	exemptsNamespaces := !want.isForNodes() && hasRequirements(m.NamespaceSelector)
	return len(m.ExcludeResourceRules) > 0 || hasRequirements(m.ObjectSelector) || exemptsNamespaces
}

func hasRequirements(s *metav1.LabelSelector) bool {
	return s != nil && len(s.MatchLabels)+len(s.MatchExpressions) > 0
}
