package rbac

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"
)

// Grant is what one binding gives.
type Grant struct {
	// Binding is its kind and name.
	Binding string
	// Namespace is where it applies, or "" for the whole cluster.
	Namespace string
	Labels    map[string]string
	// Direct is set if it names the account, and not one of its groups.
	Direct bool
	// Rules are its role's, once a Finder has looked them up.
	Rules Rules

	role roleName
}

// Role returns the kind and the name of the role, or "" if another authorizer than RBAC gives the grant.
func (g Grant) Role() string {
	switch {
	case g.Binding == otherAuthorizer:
		return ""
	case g.role.namespace == "":
		return "ClusterRole " + g.role.name
	}
	return "Role " + g.role.namespace + "/" + g.role.name
}

// otherAuthorizer stands in for the binding of a grant that does not come from RBAC.
const otherAuthorizer = "an authorizer other than RBAC"

// IsClusterRoleBinding reports whether the grant comes from the ClusterRoleBinding with this name.
func (g Grant) IsClusterRoleBinding(name string) bool { return g.Binding == "ClusterRoleBinding "+name }

// IsBuiltIn reports whether the grant comes from one of Kubernetes' own ClusterRoleBindings.
func (g Grant) IsBuiltIn() bool { return strings.HasPrefix(g.Binding, "ClusterRoleBinding system:") }

// Request is a verb on a resource.
type Request struct{ Verb, APIGroup, Resource string }

// PatchNodes is the one write that the driver needs.
func PatchNodes() Request { return Request{"patch", "", "nodes"} }

func (r Request) String() string { return r.Verb + " " + r.Resource }

func (r Request) rule(names []string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: []string{r.Verb}, APIGroups: []string{r.APIGroup}, Resources: []string{r.Resource}, ResourceNames: names}
}

// Strings returns the requests in words.
func Strings(requests []Request) []string {
	words := make([]string, len(requests))
	for i, request := range requests {
		words[i] = request.String()
	}
	return words
}

// Rules are those of a role.
type Rules []rbacv1.PolicyRule

// allow reports whether the rules cover the request, and if only for some names, which.
func (rules Rules) allow(r Request) (allowed bool, names []string) {
	covers := func(rules Rules, names []string) bool {
		covered, _ := validation.Covers(rules, Rules{r.rule(names)})
		return covered
	}
	if covers(rules, nil) {
		return true, nil
	}
	for _, rule := range rules {
		// Only a deletecollection never has a name. A create has one under server-side apply.
		if len(rule.ResourceNames) > 0 && r.Verb != "deletecollection" && covers(Rules{rule}, rule.ResourceNames[:1]) {
			names = append(names, rule.ResourceNames...)
		}
	}
	slices.Sort(names)
	return len(names) > 0, slices.Compact(names)
}

// Spelled returns each request that the rules spell out, with wildcards as they stand.
func (rules Rules) Spelled() (requests []Request) {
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
