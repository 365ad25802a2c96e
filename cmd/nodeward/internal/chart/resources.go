package chart

import (
	"cmp"
	"strings"
)

// Resources are the entries of a service account's `objects.resources`. Each key is RESOURCE[.GROUP][/SUBRESOURCE].
type Resources map[string]Limits

// ObjectEntry is one entry of `objects.resources`, as a profile or the user writes it.
type ObjectEntry struct {
	NodeField       string   `json:"nodeField,omitempty"`
	NodeLabel       string   `json:"nodeLabel,omitempty"`
	OnlyAnnotations []string `json:"onlyAnnotations,omitempty"`
	OnlyUnbound     bool     `json:"onlyUnbound,omitempty"`
	Deny            bool     `json:"deny,omitempty"`
}

// Limits converts the entry as the template nodeward.limitsAsText does.
func (e ObjectEntry) Limits() Limits {
	return Limits{
		NodeField:       e.NodeField,
		NodeLabel:       e.NodeLabel,
		OnlyAnnotations: strings.Join(e.OnlyAnnotations, ","),
		OnlyUnbound:     flagAsText(e.OnlyUnbound),
		Deny:            flagAsText(e.Deny),
	}
}

func flagAsText(isSet bool) string {
	if isSet {
		return "true"
	}
	return ""
}

// Limits is an ObjectEntry in the form in which the policy has it. Each field is text, and is empty unless it is set.
type Limits struct {
	NodeField, NodeLabel, OnlyAnnotations, OnlyUnbound, Deny string
}

// IsForOwnNode reports whether the object must belong to the token's node.
func (l Limits) IsForOwnNode() bool { return l.NodeField != "" || l.NodeLabel != "" }

// Resource is a resource of the API, or one of its subresources.
type Resource struct{ Group, Name, Subresource string }

// ParseResource takes RESOURCE[.GROUP][/SUBRESOURCE], such as daemonsets.apps/status.
func ParseResource(key string) Resource {
	nameAndGroup, subresource, _ := strings.Cut(key, "/")
	name, group, _ := strings.Cut(nameAndGroup, ".")
	return Resource{Group: group, Name: name, Subresource: subresource}
}

// ResourceOf takes an API group and a resource as an RBAC rule has them, such as apps and daemonsets/status.
func ResourceOf(group, resource string) Resource {
	name, subresource, _ := strings.Cut(resource, "/")
	return Resource{Group: group, Name: name, Subresource: subresource}
}

// String returns the form that ParseResource takes.
func (r Resource) String() string {
	nameAndGroup := strings.TrimSuffix(r.Name+"."+r.Group, ".")
	return strings.TrimSuffix(nameAndGroup+"/"+r.Subresource, "/")
}

// InRBAC returns the resource and any subresource, as an RBAC rule has them.
func (r Resource) InRBAC() string { return strings.TrimSuffix(r.Name+"/"+r.Subresource, "/") }

// Matched returns the resources of r's API group that the policy must match for an entry with this key. The template
// nodeward.objectRules does the same.
func (r Resource) Matched() []string {
	matched := []string{r.Name + "/" + cmp.Or(r.Subresource, "*")}
	if key := r.String(); key == "pods" || key == "pods/binding" {
		matched = append(matched, "bindings")
	}
	return matched
}

// On returns the entry that applies to a write of the resource, and the key of that entry. It does the same as the
// policy's variable `limits`. If no entry applies, both results are empty.
func (all Resources) On(r Resource) (key string, limits Limits) {
	// The older resource `bindings` does the same as pods/binding.
	if r.String() == "bindings" {
		r = ParseResource("pods/binding")
	}
	wholeResource := Resource{Group: r.Group, Name: r.Name}
	wholeGroup := Resource{Group: r.Group, Name: "*"}
	// An Eviction does not say which node its pod is on, so the only limit that applies to it is `deny`.
	isEviction := r.String() == "pods/eviction"
	for _, candidate := range []Resource{r, wholeResource, wholeGroup} {
		limits, hasEntry := all[candidate.String()]
		if hasEntry && (!isEviction || limits.Deny != "") {
			return candidate.String(), limits
		}
	}
	return "", Limits{}
}
