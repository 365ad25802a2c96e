package scan

import (
	"fmt"
	"slices"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fixes"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

// outlook sums up the plans for several service accounts.
type outlook struct {
	changes int
	// limited counts the service accounts that would be limited to their own node, including those that are now.
	limited int
	// helmFlags has a line for each agent whose own chart has a fix.
	helmFlags                               []string
	hasPatches, needsValues, needsEnforcing bool
}

func (o *outlook) add(a verdict.Account, plan fixes.Plan) {
	o.changes += plan.Changes()
	if plan.Reach == rbac.Node {
		o.limited++
	}
	for _, fix := range plan.Fixes {
		if len(fix.Helm) > 0 {
			o.helmFlags = append(o.helmFlags, a.String()+": "+fixes.SetFlags(fix))
		}
	}
	o.hasPatches = o.hasPatches || slices.ContainsFunc(plan.Fixes, func(fix *chart.Fix) bool { return fix.Patch != nil })
	usesPolicies := plan.NeedsEnforcing || len(plan.Objects()) > 0
	o.needsEnforcing = o.needsEnforcing || usesPolicies && isInAudit(a)
	o.needsValues = o.needsValues || usesPolicies && !isInAudit(a)
}

// printFixes ends the page with the changes to make, and what they would achieve.
func (r Report) printFixes(page *console.Page, agents []verdict.Account) {
	var o outlook
	for _, a := range agents {
		if a.AcceptedBecause() == "" {
			o.add(a, r.advisor.PlanFor(a))
		}
	}
	if o.changes == 0 {
		return
	}
	page.Heading("Fixes")
	if len(o.helmFlags) > 0 {
		page.Text("Upgrade these agents' own charts with these flags:")
		for _, line := range o.helmFlags {
			page.Command(line)
		}
	}
	if o.hasPatches {
		page.Text("Print Kustomize patches for the agents' roles:")
		page.Command(r.options.Command + " -o patch")
	}
	if o.needsValues {
		page.Text("Print Helm values for nodeward that restrict the agents. They start in audit, and count as a fix " +
			"once you enforce them:")
		page.Command(r.options.Command + " -o values")
	}
	if o.needsEnforcing {
		page.Text("For each agent in audit, run `nodeward learn` on its log, and then set its action to enforce.")
	}
	changes := fmt.Sprintf("the %d fixes", o.changes)
	if o.changes == 1 {
		changes = "the 1 fix"
	}
	page.Text(fmt.Sprintf("Applying %s would limit %d of %s to their own node.",
		changes, o.limited, console.Count(len(agents), "service account")))
	if r.options.Only == nil && (o.hasPatches || len(o.helmFlags) > 0) {
		page.Text("A fix can have a cost. Read it first, in the service account's details.")
	}
}
