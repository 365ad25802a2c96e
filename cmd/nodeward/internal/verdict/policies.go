package verdict

import (
	"maps"
	"slices"
	"strings"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
)

// standing is what the releases' policies of one kind do to a token, and what is in doubt about that.
type standing struct {
	state string
	notes []string
}

// add takes the policies that together apply an action to the token, and reports whether they restrict it.
func (s *standing) add(action string, policies ...*installed.Policy) (isRestricted bool) {
	areIntact := true
	for _, p := range policies {
		if p.OtherRelease {
			s.notes = append(s.notes, "The policy "+p.Name+" comes from another version of the chart than this command, "+
				"so this command may not notice an edit of its rules. Use the same version of both.")
		}
		if len(p.Faults()) > 0 {
			s.notes = append(s.notes, "The policy "+p.Name+" should apply to this service account, but does not count, because it "+
				"differs from what the chart renders: "+strings.Join(p.Faults(), "; ")+". Run `nodeward check` to see how to restore it.")
			areIntact = false
		}
	}
	if areIntact && action == installed.Enforce {
		s.state = Confined
		return true
	}
	if areIntact && s.state == Unconfined {
		s.state = Audit
	}
	return false
}

// onNodes says what becomes of the token's writes of Nodes.
func (j judge) onNodes(t token) standing {
	s := standing{state: Unconfined}
	for _, r := range j.Releases {
		action := r.Action(t.Account)
		if t.bound == toItsNode {
			action = r.ActionOnPods(t.Account)
		}
		if action != "" {
			s.add(action, r.ForNodes(action))
		}
	}
	return s
}

// describeObjects says in a line for each kind of limit which resources it applies to.
func describeObjects(enforced []chart.Resources) (lines []string) {
	byLimit := map[string][]string{}
	for _, resources := range enforced {
		for key, limits := range resources {
			for limit, isSet := range map[string]bool{
				"Restricted to its own node":             limits.Tied(),
				"Restricted to listed annotations":       limits.OnlyAnnotations != "",
				"Restricted to tokens that name no node": limits.OnlyUnbound != "",
				"Denied":                                 limits.Deny != "",
			} {
				if isSet {
					byLimit[limit] = append(byLimit[limit], key)
				}
			}
		}
	}
	for _, limit := range slices.Sorted(maps.Keys(byLimit)) {
		lines = append(lines, limit+": "+console.All(byLimit[limit])+".")
	}
	return lines
}

// onObjects says the same of its other writes, and returns the entries that are enforced.
func (j judge) onObjects(t token) (s standing, enforced []chart.Resources) {
	s.state = Unconfined
	for _, r := range j.Releases {
		for _, action := range []string{installed.Enforce, installed.Audit} {
			if resources := r.Objects[action][t.Username()]; resources != nil && s.add(action, r.ObjectPolicies(action, resources)...) {
				enforced = append(enforced, resources)
			}
		}
	}
	for _, resources := range enforced {
		for _, key := range slices.Sorted(maps.Keys(resources)) {
			if resources[key].NodeLabel != "" && resources[key].NodeField == "" {
				s.notes = append(s.notes, "Only a label restricts its writes to "+key+", so an attacker could create an object "+
					"with a name that another node will need. If the objects are named after their node, also set nodeField: metadata.name.")
			}
		}
	}
	return s, enforced
}

// remaining is what the policies leave of a right.
type remaining struct {
	rbac.Right
	// onlyUnbound narrows a right to make tokens.
	onlyUnbound bool
}

// unheld returns the token's rights that no policy holds.
func (j judge) unheld(t token) (rights []remaining) {
	nodesHeld := j.onNodes(t).state == Confined && t.bound != toAnyNode
	for _, r := range j.finder.Held(t.Account).Rights {
		if r.Danger.Name != rbac.NodeWrites || !nodesHeld {
			rights = append(rights, remaining{Right: r})
		}
	}
	_, enforced := j.onObjects(t)
	if len(enforced) == 0 {
		return rights
	}
	var left []remaining
	for _, r := range rights {
		if !slices.ContainsFunc(enforced, func(resources chart.Resources) bool { return j.limit(&r, resources, t) }) {
			left = append(left, r)
		}
	}
	if slices.ContainsFunc(left, func(r remaining) bool { return r.Danger.Name == rbac.LocalGrants }) {
		return rights
	}
	return left
}

// limit narrows the right by the account's entries, and reports whether nothing past its node is left.
func (j judge) limit(r *remaining, resources chart.Resources, t token) (held bool) {
	_, limits := resources.On(chart.ResourceOf(r.APIGroup, r.Resource))
	switch {
	case r.Danger.PastAdmission:
	case limits.Deny != "":
		return true
	case limits.OnlyUnbound != "":
		r.onlyUnbound = true
	case limits.Tied() && t.bound != toAnyNode && j.finder.EndsAtANode(r.Right, limits.NodeField):
		return true
	case limits.OnlyAnnotations != "":
		r.Danger = j.finder.Danger(rbac.Annotations)
		return r.Verb != "update" && r.Verb != "patch"
	}
	return false
}
