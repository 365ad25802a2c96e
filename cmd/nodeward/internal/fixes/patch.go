package fixes

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

// edit replaces one resource in one rule of a role.
type edit struct {
	rule         rbac.Rule
	resource     string
	replacements []string
}

// editsFor returns the edits that make up a fix of the kind Patch. If patching is not safe, the error continues a
// sentence that ends in "because", and says what to do instead.
func (ad Advisor) editsFor(a verdict.Account, f verdict.Finding, fix *chart.Fix) (edits []edit, err error) {
	if a.IsShared() {
		return nil, errors.New("other workloads use this service account too, and may need the permission. " +
			"Give the DaemonSet a service account and a role of its own")
	}
	for _, p := range f.Permissions {
		for _, rule := range ad.verdict.Finder.RulesThatGrant(f.Grant, p.Permission) {
			if err := ad.checkPatchable(a, f.Grant, rule, p.Resource); err != nil {
				return nil, err
			}
			edits = append(edits, edit{rule, p.Resource, fix.Patch.ReplaceWith})
		}
	}
	return edits, nil
}

func (ad Advisor) checkPatchable(a verdict.Account, g rbac.Grant, rule rbac.Rule, resource string) error {
	const useOwnRole = "Bind the agent to a copy of the role without the permission instead"
	role := rule.Role
	others := ad.snapshot.Roles.OtherSubjectsOf(role, a.Account)
	switch {
	case role.ManagedBy != "":
		return fmt.Errorf("%s manages the %s, and would undo the change. "+
			"Change the permission there, or install the agent from its own chart instead", role.ManagedBy, role)
	case role.String() != g.Role() || ad.snapshot.Roles.UsesAggregation(role):
		return fmt.Errorf("the %s shares its rules with other roles, by aggregation. %s", role, useOwnRole)
	case len(others) > 0:
		return fmt.Errorf("the %s is also bound to %s. %s", role, console.Some(others), useOwnRole)
	case slices.ContainsFunc(rule.Resources, func(r string) bool { return r != resource && strings.Contains(r, "*") }):
		return fmt.Errorf("the %s grants it with a wildcard. List the resources that the agent needs instead", role)
	}
	return nil
}

// RolePatch is a JSON patch for one role.
type RolePatch struct {
	Role *rbac.Role
	// Comments say whom the patch is for, and what stops working.
	Comments   []string
	Operations []Operation
}

// Operation is one step of a JSON patch. Its value is a list of rules or a list of resources.
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

// Patches returns the patches for the service account's findings, apart from those that the user has accepted. The
// notes explain each known fix that does not apply.
func (ad Advisor) Patches(a verdict.Account) (patches []RolePatch, notes []string) {
	profile := ad.profileOf(a)
	if len(profile.Fixes) == 0 || !a.HasDaemonSet() {
		return nil, nil
	}
	var roles []*rbac.Role
	edits := map[*rbac.Role][]edit{}
	comments := map[*rbac.Role][]string{}
	for _, f := range ad.verdict.Findings(a.Account) {
		known := profile.FixFor(chart.ResourceOf(f.APIGroup, f.Resources[0]))
		if known == nil || known.Patch == nil || f.IsAccepted() {
			continue
		}
		advice := ad.For(a, f)
		if advice.Fix == nil {
			notes = append(notes, fmt.Sprintf("No patch for %s (%s). %s", a, f, advice.Text))
			continue
		}
		found, _ := ad.editsFor(a, f, known) // The advice would have no fix if this failed.
		for _, e := range found {
			role := e.rule.Role
			if edits[role] == nil {
				roles = append(roles, role)
			}
			edits[role] = append(edits[role], e)
			comment := "For " + a.String() + ": " + Explain(known)
			if !slices.Contains(comments[role], comment) {
				comments[role] = append(comments[role], comment)
			}
		}
	}
	for _, role := range roles {
		patches = append(patches, RolePatch{role, comments[role], operationsFor(role, edits[role])})
	}
	return patches, notes
}

// operationsFor starts with a test of all the role's rules. After a chart upgrade that changes any of them, the patch
// then fails, and cannot edit the wrong rule or miss a new one.
func operationsFor(role *rbac.Role, edits []edit) []Operation {
	resourcesByRule := map[int][]string{}
	for _, e := range edits {
		resources, isEdited := resourcesByRule[e.rule.Index]
		if !isEdited {
			resources = e.rule.Resources
		}
		resourcesByRule[e.rule.Index] = e.applyTo(resources)
	}
	operations := []Operation{{Op: "test", Path: "/rules", Value: asWritten(role.Rules)}}
	// Removing a rule changes the indexes of those after it, so the last comes first.
	for _, index := range slices.Backward(slices.Sorted(maps.Keys(resourcesByRule))) {
		path := fmt.Sprint("/rules/", index)
		if resources := resourcesByRule[index]; len(resources) > 0 {
			operations = append(operations, Operation{Op: "replace", Path: path + "/resources", Value: resources})
		} else {
			operations = append(operations, Operation{Op: "remove", Path: path})
		}
	}
	return operations
}

func (e edit) applyTo(resources []string) []string {
	edited := slices.DeleteFunc(slices.Clone(resources), func(r string) bool { return r == e.resource })
	for _, replacement := range e.replacements {
		if !slices.Contains(edited, replacement) {
			edited = append(edited, replacement)
		}
	}
	return edited
}

// writtenRule is rbacv1.PolicyRule, but keeps an empty list, because a JSON patch's test tells it from a missing one.
type writtenRule struct {
	Verbs           []string `json:"verbs"`
	APIGroups       []string `json:"apiGroups,omitzero"`
	Resources       []string `json:"resources,omitzero"`
	ResourceNames   []string `json:"resourceNames,omitzero"`
	NonResourceURLs []string `json:"nonResourceURLs,omitzero"`
}

func asWritten(rules []rbacv1.PolicyRule) []writtenRule {
	written := make([]writtenRule, len(rules))
	for i, rule := range rules {
		written[i] = writtenRule(rule)
	}
	return written
}
