package chart

import (
	"cmp"
	"strings"
)

// Resources are an account's `objects.resources`, by RESOURCE[.GROUP][/SUBRESOURCE].
type Resources map[string]Limits

// ObjectEntry is one entry of `objects.resources`, as a profile or the user writes it.
type ObjectEntry struct {
	NodeField       string   `json:"nodeField,omitempty"`
	NodeLabel       string   `json:"nodeLabel,omitempty"`
	OnlyAnnotations []string `json:"onlyAnnotations,omitempty"`
	OnlyUnbound     bool     `json:"onlyUnbound,omitempty"`
	Deny            bool     `json:"deny,omitempty"`
}

// Limits converts the entry as the template nodeward.objects does.
func (e ObjectEntry) Limits() Limits {
	text := map[bool]string{true: "true"}
	return Limits{e.NodeField, e.NodeLabel, strings.Join(e.OnlyAnnotations, ","), text[e.OnlyUnbound], text[e.Deny]}
}

// Limits are one entry as the policy has it: each is text, and empty unless it is set.
type Limits struct {
	NodeField, NodeLabel, OnlyAnnotations, OnlyUnbound, Deny string
}

// IsForOwnNode reports whether the object must belong to the token's node.
func (l Limits) IsForOwnNode() bool { return l.NodeField != "" || l.NodeLabel != "" }

// Resource is what a key of Resources names.
type Resource struct{ Group, Name, Subresource string }

// ParseResource takes such a key.
func ParseResource(key string) (r Resource) {
	key, r.Subresource, _ = strings.Cut(key, "/")
	r.Name, r.Group, _ = strings.Cut(key, ".")
	return r
}

// ResourceOf takes one as RBAC spells it.
func ResourceOf(group, resource string) Resource {
	r := Resource{Group: group}
	r.Name, r.Subresource, _ = strings.Cut(resource, "/")
	return r
}

func (r Resource) String() string {
	return strings.TrimSuffix(strings.TrimSuffix(r.Name+"."+r.Group, ".")+"/"+r.Subresource, "/")
}

// InRBAC returns the resource and any subresource, as an RBAC rule spells them.
func (r Resource) InRBAC() string { return strings.TrimSuffix(r.Name+"/"+r.Subresource, "/") }

// Matched returns the resources of its group that the policy must match, as the template nodeward.objectRules does.
func (r Resource) Matched() []string {
	matched := []string{r.Name + "/" + cmp.Or(r.Subresource, "*")}
	if key := r.String(); key == "pods" || key == "pods/binding" {
		matched = append(matched, "bindings")
	}
	return matched
}

// On returns the entry that judges a write, and its key, as the policy's variable `limits` finds it.
func (all Resources) On(r Resource) (key string, limits Limits) {
	if r.String() == "bindings" {
		r = ParseResource("pods/binding")
	}
	for _, closest := range []Resource{r, {r.Group, r.Name, ""}, {r.Group, "*", ""}} {
		if limits, found := all[closest.String()]; found && (r.String() != "pods/eviction" || limits.Deny != "") {
			return closest.String(), limits
		}
	}
	return "", Limits{}
}
