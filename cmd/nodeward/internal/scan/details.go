package scan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

func (r Report) printDetails(page *console.Page, a verdict.Account) {
	printOverview(page, a)
	printPermissions(page, a)
	r.printUnread(page)
	printNotes(page, a.Notes)

	page.Break()
	switch {
	case !a.DaemonSet:
		page.Text("No DaemonSet uses this service account, so it does not fail the scan.")
	case a.Passes(r.options.FailOn):
		page.Field(console.Good, "", 0, "This service account passes the scan.")
	default:
		page.Field(console.Bad, "", 0, "This service account fails the scan.")
		page.Text("Fix each permission above. If the agent needs one that cannot be fixed, record the risk in the " +
			"chart's `accepted`.")
	}
	if canBeRestricted(a) {
		r.suggest(page, "Print Helm values for nodeward that start restricting it, in audit:", "-o values")
	}
}

func printOverview(page *console.Page, a verdict.Account) {
	field := func(label, text string) {
		if text != "" {
			page.Field(console.Strong, label, 18, text)
		}
	}
	field("Service account:", a.String())
	field("Used by:", workloadsOf(a))
	field("In the values:", strings.Join(a.Entries, ", "))
	field("Reach:", string(a.Reach))
	field("An attacker can:", meaningOf(a.Reach))
	field("Accepted because:", a.Accepted)
	if chart.IsAgentProfile(a.Profile) {
		field("Profile:", a.Profile)
	}
	field("Writes to Nodes:", map[string]string{
		verdict.None:       "RBAC allows none.",
		verdict.Unconfined: "Not restricted.",
		verdict.Audit:      "In audit. The policy warns, and denies nothing.",
		verdict.Confined:   "Restricted to allowed changes on its own Node.",
	}[a.Nodes])
	if a.Objects == verdict.Audit {
		field("Other writes:", "In audit. The policy warns, and denies nothing.")
	}
	field("Other writes:", strings.Join(a.ObjectLimits, " "))
}

func workloadsOf(a verdict.Account) string {
	var workloads []string
	for _, w := range a.Workloads {
		workloads = append(workloads, w.String())
	}
	if len(workloads) == 0 {
		return "no workload"
	}
	return console.Some(workloads)
}

func printPermissions(page *console.Page, a verdict.Account) {
	rights := a.Rights
	if len(rights) == 0 {
		return
	}
	page.Heading("RBAC permissions that go beyond its own node")
	isClusterAdmin := func(r verdict.Right) bool { return r.Cause == rbac.Admin && r.Namespace == "" }
	if i := slices.IndexFunc(rights, isClusterAdmin); i >= 0 {
		page.Text("This permission includes every other, so no others are shown.")
		rights = rights[i : i+1]
	}
	for i, right := range rights {
		field := func(label, text string) { page.Field(console.Plain, "    "+label, 16, text) }
		page.Break()
		page.Field(styleOf(right.Reach), fmt.Sprintf("%d.", i+1), 4, right.String())
		field("Reach:", string(right.Reach))
		if right.Role != "" {
			field("Granted by:", right.Role+", through "+right.Binding)
		} else if right.Binding != "" {
			field("Granted by:", right.Binding)
		}
		field("Risk:", right.LeadsTo)
		field("Fix:", right.Cure)
	}
}
