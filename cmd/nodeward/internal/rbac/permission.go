package rbac

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
)

// Permission is one verb on one resource. It does not say which role or binding grants it.
//
// In text, it has the form of this example, where all that follows the resource is optional:
//
//	update daemonsets.apps named kured in kube-system as tools/other annotations only
type Permission struct {
	Request
	// Name is the one object that the permission is limited to, or "" for all.
	Name string
	// Namespace is the one namespace that the permission is limited to, or "" for all.
	Namespace string
	// As is the service account, as NAMESPACE/NAME, whose token must be used for the request. It is "" if the
	// permission is a service account's own.
	As string
	// AnnotationsOnly is true if a policy lets the request change only some annotations.
	AnnotationsOnly bool
}

// Covers reports whether p allows all that the other permission allows.
func (p Permission) Covers(other Permission) bool {
	isAnyOr := func(wide, narrow, wildcard string) bool { return wide == wildcard || wide == narrow }
	_, subresource, hasSubresource := strings.Cut(other.Resource, "/")
	coversResource := isAnyOr(p.Resource, other.Resource, rbacv1.ResourceAll) ||
		hasSubresource && p.Resource == rbacv1.ResourceAll+"/"+subresource
	return coversResource &&
		isAnyOr(p.Verb, other.Verb, rbacv1.VerbAll) &&
		isAnyOr(p.APIGroup, other.APIGroup, rbacv1.APIGroupAll) &&
		isAnyOr(p.Name, other.Name, "") &&
		isAnyOr(p.Namespace, other.Namespace, "") &&
		isAnyOr(p.As, other.As, "") &&
		(!p.AnnotationsOnly || other.AnnotationsOnly)
}

// Permissions is a set of permissions that can quickly tell whether one of them covers another.
type Permissions struct {
	byNamespace map[string][]Permission
}

// NewPermissions returns the set of these.
func NewPermissions(permissions []Permission) Permissions {
	set := Permissions{byNamespace: map[string][]Permission{}}
	for _, p := range permissions {
		set.byNamespace[p.Namespace] = append(set.byNamespace[p.Namespace], p)
	}
	return set
}

// Covers reports whether any permission in the set covers p.
func (s Permissions) Covers(p Permission) bool {
	return s.has(p, func(wide Permission) bool { return wide.Covers(p) })
}

// HasWider reports whether the set has a permission that covers p, and is not p itself.
func (s Permissions) HasWider(p Permission) bool {
	return s.has(p, func(wide Permission) bool { return wide != p && wide.Covers(p) })
}

func (s Permissions) has(p Permission, matches func(Permission) bool) bool {
	return slices.ContainsFunc(s.byNamespace[""], matches) || slices.ContainsFunc(s.byNamespace[p.Namespace], matches)
}

// Spell returns the permissions as sorted lines of text, with the verbs on one resource joined by commas. It leaves
// out each permission that another one covers.
func Spell(permissions []Permission) []string {
	all := NewPermissions(permissions)
	verbsByObject := map[string][]string{}
	for _, p := range permissions {
		if !all.HasWider(p) {
			verbsByObject[p.object()] = append(verbsByObject[p.object()], escape(p.Verb))
		}
	}
	lines := []string{}
	for _, object := range slices.Sorted(maps.Keys(verbsByObject)) {
		verbs := verbsByObject[object]
		slices.Sort(verbs)
		lines = append(lines, strings.Join(slices.Compact(verbs), ",")+" "+object)
	}
	return lines
}

func (p Permission) String() string { return escape(p.Verb) + " " + p.object() }

// object returns all of the text but the verb.
func (p Permission) object() string {
	text := escape(chart.ResourceOf(p.APIGroup, p.Resource).String())
	if p.Name != "" {
		text += " named " + escape(p.Name)
	}
	if p.Namespace != "" {
		text += " in " + p.Namespace
	}
	if p.As != "" {
		text += " as " + escape(p.As)
	}
	if p.AnnotationsOnly {
		text += " annotations only"
	}
	return text
}

// RBAC allows any text in a rule, so the characters that separate the parts of a permission are written as in a URL.
var escapes = []string{"%", "%25", " ", "%20", ",", "%2C", "\t", "%09", "\n", "%0A", "\r", "%0D"}

func escape(word string) string {
	if !strings.ContainsAny(word, "% ,\t\n\r") {
		return word
	}
	return strings.NewReplacer(escapes...).Replace(word)
}

func unescape(word string) string {
	reversed := slices.Clone(escapes)
	slices.Reverse(reversed)
	return strings.NewReplacer(reversed...).Replace(word)
}

var (
	spaceAroundComma = regexp.MustCompile(`\s*,\s*`)
	permissionSyntax = regexp.MustCompile(
		`^(\S+) (\S+)(?: named (\S+))?(?: in (?:namespace )?(\S+))?(?: as (\S+))?( annotations only)?$`)
)

// ParsePermissions reads one line in the form that Spell writes. The line may also list several resources or names.
func ParsePermissions(line string) (permissions []Permission, err error) {
	tidy := strings.Join(strings.Fields(spaceAroundComma.ReplaceAllString(line, ",")), " ")
	parts := permissionSyntax.FindStringSubmatch(tidy)
	// An empty name would stand for every name.
	if parts == nil || strings.Contains(tidy+" ", ", ") || strings.Contains(tidy, ",,") {
		return nil, fmt.Errorf("%q is not a permission. Write it as VERBS RESOURCE, optionally followed by "+
			"`named NAME` and `in NAMESPACE`, as in `get,list secrets in tools`", line)
	}
	for verb := range strings.SplitSeq(parts[1], ",") {
		for resource := range strings.SplitSeq(parts[2], ",") {
			r := chart.ParseResource(unescape(resource))
			for name := range strings.SplitSeq(parts[3], ",") {
				permissions = append(permissions, Permission{
					Request:         Request{Verb: unescape(verb), APIGroup: r.Group, Resource: r.InRBAC()},
					Name:            unescape(name),
					Namespace:       parts[4],
					As:              unescape(parts[5]),
					AnnotationsOnly: parts[6] != "",
				})
			}
		}
	}
	return permissions, nil
}
