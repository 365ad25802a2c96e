package rbac

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/manifest"
)

// Grant is one binding, as it applies to one of its subjects.
type Grant struct {
	// Binding is the binding's kind and name.
	Binding string
	// Namespace is where the binding applies, or "" for the whole cluster.
	Namespace string
	// Labels are the binding's.
	Labels map[string]string
	// IsDirect is true if the subject is the service account itself, and not one of its groups.
	IsDirect bool
	// Locator finds the binding in the manifests.
	Locator manifest.Locator

	role roleName
}

// otherAuthorizer stands in for the binding of a grant that does not come from RBAC.
const otherAuthorizer = "an authorizer other than RBAC"

// Role returns the kind and the name of the role, or "" if the grant does not come from RBAC.
func (g Grant) Role() string {
	if g.Binding == otherAuthorizer || g.role.name == "" {
		return ""
	}
	return g.role.String()
}

// IsClusterRoleBinding reports whether the grant comes from the ClusterRoleBinding with this name.
func (g Grant) IsClusterRoleBinding(name string) bool { return g.Binding == "ClusterRoleBinding "+name }

// IsBuiltIn reports whether the grant comes from one of Kubernetes' own ClusterRoleBindings.
func (g Grant) IsBuiltIn() bool { return strings.HasPrefix(g.Binding, "ClusterRoleBinding system:") }

// Request is a verb on a resource.
type Request struct{ Verb, APIGroup, Resource string }

// PatchNodes returns the one write that the driver needs.
func PatchNodes() Request { return Request{"patch", "", "nodes"} }

func (r Request) String() string { return r.Verb + " " + r.Resource }

func (r Request) rule(names []string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{
		Verbs:         []string{r.Verb},
		APIGroups:     []string{r.APIGroup},
		Resources:     []string{r.Resource},
		ResourceNames: names,
	}
}

// Strings returns the requests as text.
func Strings(requests []Request) []string {
	words := make([]string, len(requests))
	for i, request := range requests {
		words[i] = request.String()
	}
	return words
}

// Rule is one rule, with the role that contains it.
type Rule struct {
	rbacv1.PolicyRule
	Role *Role
	// Index is the rule's place in the role's list of rules.
	Index int
}

func plainRules(rules []Rule) Rules {
	plain := make(Rules, len(rules))
	for i, rule := range rules {
		plain[i] = rule.PolicyRule
	}
	return plain
}

// Rules are the rules of a role.
type Rules []rbacv1.PolicyRule

// allow reports whether the rules allow the request. If they do so only for some objects, it returns their names.
func (rules Rules) allow(r Request) (isAllowed bool, names []string) {
	covers := func(rules Rules, names []string) bool {
		isCovered, _ := validation.Covers(rules, Rules{r.rule(names)})
		return isCovered
	}
	if covers(rules, nil) {
		return true, nil
	}
	// A deletecollection request never has a name. A create request has one if it uses server-side apply.
	if r.Verb == "deletecollection" {
		return false, nil
	}
	for _, rule := range rules {
		if len(rule.ResourceNames) > 0 && covers(Rules{rule}, rule.ResourceNames[:1]) {
			names = append(names, rule.ResourceNames...)
		}
	}
	// A request for a collection has the empty name, so a rule that lists it is not limited to some objects.
	if slices.Contains(names, "") {
		return true, nil
	}
	slices.Sort(names)
	return len(names) > 0, slices.Compact(names)
}

func (rules Rules) mentionGroup(groups []string) bool {
	return slices.ContainsFunc(rules, func(rule rbacv1.PolicyRule) bool {
		return slices.ContainsFunc(rule.APIGroups, func(group string) bool {
			return group == rbacv1.APIGroupAll || slices.Contains(groups, group)
		})
	})
}

// Requests returns each combination of a verb and a resource in the rules. It does not expand wildcards.
func (rules Rules) Requests() (requests []Request) {
	for _, rule := range rules {
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					requests = append(requests, Request{verb, group, resource})
				}
			}
		}
	}
	return requests
}
