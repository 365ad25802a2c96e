package scan

import (
	"slices"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/values"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

// objectFixes adds the entries of some fixes to the `objects` of an agent that the values list already.
type objectFixes struct {
	key   string
	fixes []*chart.Fix
	// needsOwnAction is true if the agent is enforced, so that its objects need an action of their own to be in audit.
	needsOwnAction bool
}

// objectFixesFor returns the fixes for the service account that consist of an entry in `objects`.
func (p planner) objectFixesFor(a verdict.Account) []*chart.Fix {
	if len(p.snapshot.Chart.Profiles.Named(a.Profile).Fixes) == 0 {
		return nil
	}
	return slices.DeleteFunc(p.advisor.PlanFor(a).Fixes, func(fix *chart.Fix) bool { return fix.Objects == nil })
}

func (p planner) addObjectFixes(result *plan, keys map[serviceaccount.Account]string) {
	for _, a := range p.verdict.Accounts {
		entry := p.given.Agents[keys[a.Account]]
		if entry == nil {
			continue
		}
		isInFile := func(resource string) bool { return entry.Objects.Resources[resource] != nil }
		missing := slices.DeleteFunc(p.objectFixesFor(a), func(fix *chart.Fix) bool {
			return slices.ContainsFunc(fix.Resources, isInFile)
		})
		if len(missing) == 0 {
			continue
		}
		inheritsEnforce := entry.Objects.Action == "" && entry.Action == installed.Enforce
		isEnforced := inheritsEnforce || entry.Objects.Action == installed.Enforce
		hasObjects := len(entry.Objects.Resources)+len(p.snapshot.Chart.Profiles.Named(entry.Profile).Objects.Resources) > 0
		if isEnforced && hasObjects {
			result.note("%s has a fix that needs a new entry in agents.%s.objects. It was not added, because those "+
				"objects are enforced, and it would skip audit. `nodeward scan %[1]s` shows the fix.", a, keys[a.Account])
			continue
		}
		result.objectFixes = append(result.objectFixes, objectFixes{keys[a.Account], missing, isEnforced})
	}
}

func (o objectFixes) apply(file *values.File) {
	if o.needsOwnAction {
		file.SetText(installed.Audit, "agents", o.key, "objects", "action")
	}
	for _, fix := range o.fixes {
		comments := commentLines("Cost: " + fix.Cost)
		for _, resource := range fix.Resources {
			file.SetObject(o.key, resource, *fix.Objects, comments)
			comments = nil
		}
	}
}
