package scan

import (
	"fmt"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fixes"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

// outlook sums up the plans for several service accounts.
type outlook struct {
	changes int
	// limited counts the service accounts that would be limited to their own node, including those that are now.
	limited int
	// improved counts those of them that are not limited now.
	improved int

	helmFixes      []helmFix
	hasPatches     bool
	needsValues    bool
	needsEnforcing bool
}

// helmFix is a fix that consists of values for the chart of the agent with that service account.
type helmFix struct {
	account serviceaccount.Account
	fix     *chart.Fix
}

func (o *outlook) add(a verdict.Account, plan fixes.Plan) {
	o.changes += plan.Changes()
	if plan.Reach == rbac.Node {
		o.limited++
	}
	if plan.Reach == rbac.Node && a.Reach != rbac.Node {
		o.improved++
	}
	for _, fix := range plan.Fixes {
		if len(fix.Helm) > 0 {
			o.helmFixes = append(o.helmFixes, helmFix{a.Account, fix})
		}
		if fix.Patch != nil {
			o.hasPatches = true
		}
	}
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
	if len(o.helmFixes) > 0 {
		page.Text("Upgrade these agents' own charts with these flags:")
	}
	for _, helm := range o.helmFixes {
		page.Command(helm.account.String() + ": " + fixes.SetFlags(helm.fix))
		page.Field(console.Plain, "    Cost:", 10, helm.fix.Cost)
	}
	if o.hasPatches {
		page.Text("Print Kustomize patches for the agents' roles. A comment gives the cost of each:")
		page.Command(r.options.Command + " -o patch")
	}
	if o.needsValues {
		page.Text("Print Helm values for nodeward that restrict the agents. They start in audit, and count as a fix " +
			"once you enforce them:")
		page.Command(r.options.Command + " -o values")
	}
	if o.needsEnforcing {
		page.Text("Some agents are in audit. Set an agent's action to enforce once the policy no longer warns about " +
			"its requests. If the policy warns about changes to its Node, `nodeward learn` can allow them.")
	}
	page.Text(o.describeResult(len(agents)))
}

func (o outlook) describeResult(accounts int) string {
	changes := fmt.Sprintf("the %d fixes", o.changes)
	if o.changes == 1 {
		changes = "this fix"
	}
	if o.improved == 0 {
		return fmt.Sprintf("Applying %s would lower the risk, but other permissions would still reach beyond the node.",
			changes)
	}
	return fmt.Sprintf("Applying %s would limit %d of %s to their own node.",
		changes, o.limited, console.Count(accounts, "service account"))
}
