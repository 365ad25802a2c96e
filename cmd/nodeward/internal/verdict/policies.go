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

// policyEffect is the strongest effect that any release's policies have on one kind of a token's writes.
type policyEffect struct {
	restriction Restriction
	// notes say why a policy does not count, or may not.
	notes []string
}

// add takes the policies that together apply an action to the token, and reports whether they restrict it.
func (e *policyEffect) add(action string, policies ...*installed.Policy) (isRestricted bool) {
	areIntact := true
	for _, p := range policies {
		if p.IsOtherVersion {
			e.notes = append(e.notes, "The policy "+p.Name+" comes from another version of the chart than this "+
				"command, so this command may not notice an edit of its rules. Use the same version of both.")
		}
		if len(p.Faults()) > 0 {
			e.notes = append(e.notes, "The policy "+p.Name+" should apply to this service account, but does not "+
				"count, because it differs from what the chart renders: "+strings.Join(p.Faults(), "; ")+
				". Run `nodeward check` to see how to restore it.")
			areIntact = false
		}
	}
	switch {
	case !areIntact:
		return false
	case action == installed.Enforce:
		e.restriction = Enforced
		return true
	case e.restriction == Unrestricted:
		e.restriction = InAudit
	}
	return false
}

// onNodes returns the policies' effect on the token's writes to Nodes.
func (j judge) onNodes(t token) policyEffect {
	effect := policyEffect{restriction: Unrestricted}
	for _, r := range j.Releases {
		action := r.Action(t.Account)
		if t.node == ownNode {
			action = r.ActionWithUnlisted(t.Account)
		}
		if action != "" {
			effect.add(action, r.ForNodes(action))
		}
	}
	return effect
}

// onObjects returns the policies' effect on the token's other writes, and each release's enforced `objects` for it.
func (j judge) onObjects(t token) (effect policyEffect, enforced []chart.Resources) {
	effect.restriction = Unrestricted
	for _, r := range j.Releases {
		for _, action := range []string{installed.Enforce, installed.Audit} {
			resources := r.Objects[action][t.Username()]
			if resources != nil && effect.add(action, r.ObjectPolicies(action, resources)...) {
				enforced = append(enforced, resources)
				effect.notes = append(effect.notes, labelOnlyNotes(resources)...)
			}
		}
	}
	return effect, enforced
}

func labelOnlyNotes(resources chart.Resources) (notes []string) {
	for _, key := range slices.Sorted(maps.Keys(resources)) {
		if resources[key].NodeLabel != "" && resources[key].NodeField == "" {
			notes = append(notes, "Only a label restricts its writes to "+key+", so an attacker could create an "+
				"object with a name that another node will need. If the objects are named exactly after their node, "+
				"also set nodeField: metadata.name. Otherwise nothing can be done about that.")
		}
	}
	return notes
}

// describeObjects returns a sentence for each kind of restriction, with the resources that it applies to.
func describeObjects(enforced []chart.Resources) (sentences []string) {
	keysByKind := map[string][]string{}
	for _, resources := range enforced {
		for key, limits := range resources {
			for kind, isSet := range map[string]bool{
				"Restricted to its own node":             limits.IsForOwnNode(),
				"Restricted to listed annotations":       limits.OnlyAnnotations != "",
				"Restricted to tokens that name no node": limits.OnlyUnbound != "",
				"Denied":                                 limits.Deny != "",
			} {
				if isSet {
					keysByKind[kind] = append(keysByKind[kind], key)
				}
			}
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(keysByKind)) {
		sentences = append(sentences, kind+": "+console.All(keysByKind[kind])+".")
	}
	return sentences
}

// remainingRisk is what the policies leave of a risk.
type remainingRisk struct {
	rbac.Risk
	// onlyUnbound is true if the risk is to create tokens, and a policy allows only tokens that name no node.
	onlyUnbound bool
}

// unrestricted returns what the policies leave of the token's risks.
func (j judge) unrestricted(t token, risks []rbac.Risk) []remainingRisk {
	assumed := j.assumed[t.Account]
	isEnforced := assumed.RestrictsNodes || j.onNodes(t).restriction == Enforced
	areNodesRestricted := isEnforced && t.node != anyNode
	var afterNodePolicy []remainingRisk
	for _, r := range risks {
		if r.Danger.Name != rbac.NodeWrites || !areNodesRestricted {
			afterNodePolicy = append(afterNodePolicy, remainingRisk{Risk: r})
		}
	}

	_, enforced := j.onObjects(t)
	enforced = append(enforced, assumed.Objects)
	var afterObjectsPolicy []remainingRisk
	for _, r := range afterNodePolicy {
		isGone := false
		for i := 0; i < len(enforced) && !isGone; i++ {
			r, isGone = j.applyObjects(r, enforced[i], t)
		}
		if !isGone {
			afterObjectsPolicy = append(afterObjectsPolicy, r)
		}
	}
	// Whoever may write RoleBindings can give their permissions in a namespace to a user that no policy restricts.
	// No entry of `objects` helps then, although the policy is enforced.
	writesBindings := func(r remainingRisk) bool { return r.Danger.Name == rbac.LocalGrants }
	if slices.ContainsFunc(afterObjectsPolicy, writesBindings) {
		return afterNodePolicy
	}
	return afterObjectsPolicy
}

// applyObjects returns what one release's `objects` leave of the risk. isGone is true if nothing beyond the node is.
func (j judge) applyObjects(r remainingRisk, resources chart.Resources, t token) (_ remainingRisk, isGone bool) {
	if r.Danger.PastAdmission {
		return r, false
	}
	_, limits := resources.On(chart.ResourceOf(r.APIGroup, r.Resource))
	switch {
	case limits.Deny != "":
		return r, true
	case limits.OnlyUnbound != "":
		r.onlyUnbound = true
		return r, false
	case limits.IsForOwnNode() && t.node != anyNode && j.finder.EndsAtOwnNode(r.Risk, limits.NodeField):
		return r, true
	case limits.OnlyAnnotations != "":
		r.Danger = j.finder.Danger(rbac.Annotations)
		// Such an entry denies creating and deleting the object.
		isDenied := r.Verb != "update" && r.Verb != "patch"
		return r, isDenied
	}
	return r, false
}
