package fixes

import (
	"maps"
	"slices"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

// Plan is all that the scan suggests changing for one service account.
type Plan struct {
	// Fixes are those of the agent's profile that apply. A risk that the user has accepted gets none.
	Fixes []*chart.Fix
	// NeedsEnforcing is true if an enforced entry in nodeward's values would help, even without any of the Fixes.
	NeedsEnforcing bool
	// Reach is what the service account's reach would be after all of the changes.
	Reach rbac.Reach
}

// Changes returns the number of changes in the plan.
func (p Plan) Changes() int {
	if p.NeedsEnforcing {
		return len(p.Fixes) + 1
	}
	return len(p.Fixes)
}

// Objects returns the entries that the Fixes add to the agent's `objects`.
func (p Plan) Objects() map[string]chart.ObjectEntry {
	entries := map[string]chart.ObjectEntry{}
	for _, fix := range p.Fixes {
		for _, resource := range fix.Resources {
			if fix.Objects != nil {
				entries[resource] = *fix.Objects
			}
		}
	}
	return entries
}

// PlanFor returns the plan for a DaemonSet's service account.
func (ad Advisor) PlanFor(a verdict.Account) Plan {
	plan := Plan{Reach: a.Reach}
	if a.Reach == rbac.Node {
		return plan
	}
	profile := ad.profileOf(a)
	change := verdict.Change{Objects: chart.Resources{}}
	if len(profile.Fixes) > 0 {
		plan.Fixes, change.Removed = ad.applicableFixes(a)
	}
	for resource, entry := range plan.Objects() {
		change.Objects[resource] = entry.Limits()
	}
	// Restricting a service account that a controller shares would break the controller.
	if !a.IsShared() {
		change.RestrictsNodes = len(a.NodeWrites) > 0 && a.Nodes != verdict.Enforced
		needsProfile := len(profile.Objects.Resources) > 0 && a.Objects != verdict.Enforced
		if needsProfile {
			maps.Copy(change.Objects, profile.Limits())
		}
		plan.NeedsEnforcing = change.RestrictsNodes || needsProfile
	}
	if plan.Changes() > 0 {
		plan.Reach = ad.verdict.ReachAfter(a.Account, change)
	}
	return plan
}

// applicableFixes also returns the findings that the fixes take out of RBAC.
func (ad Advisor) applicableFixes(a verdict.Account) (fixes []*chart.Fix, removed []verdict.Finding) {
	for _, f := range ad.verdict.Findings(a.Account) {
		fix := ad.For(a, f).Fix
		if fix == nil || f.IsAccepted() {
			continue
		}
		if !slices.Contains(fixes, fix) {
			fixes = append(fixes, fix)
		}
		if fix.Objects == nil {
			removed = append(removed, f)
		}
	}
	return fixes, removed
}
