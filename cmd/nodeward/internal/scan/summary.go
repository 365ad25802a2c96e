package scan

import (
	"fmt"
	"slices"

	"al.essio.dev/pkg/shellescape"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

func (r Report) printSummary(page *console.Page) {
	var agents, others []verdict.Account
	for _, a := range r.Accounts {
		if a.HasDaemonSet() {
			agents = append(agents, a)
		} else {
			others = append(others, a)
		}
	}
	if len(agents) > 0 {
		printTable(page, agents)
		printLegend(page, agents)
	} else {
		page.Text("There is no DaemonSet, so no service account was judged.")
	}
	r.printOthers(page, others)
	r.printNotAccepted(page)
	r.printWithoutEntry(page)
	r.printProblems(page)
	printNotes(page, r.Notes)
	r.printResult(page, agents)
	r.printNextSteps(page, agents)
}

func printTable(page *console.Page, accounts []verdict.Account) {
	var rows []console.Row
	for _, a := range accounts {
		reason := mainReason(a)
		if len(a.Notes) > 0 {
			reason += " *"
		}
		rows = append(rows, console.Row{Style: styleOf(a.Reach), Cells: []string{string(a.Reach), a.String(), reason}})
	}
	page.Table([]string{"REACH", "SERVICE ACCOUNT", "MAIN REASON"}, rows)
}

func mainReason(a verdict.Account) string {
	switch {
	case a.Reach == rbac.Node && (a.Nodes == verdict.Enforced || a.Objects == verdict.Enforced):
		return "restricted by nodeward"
	case a.Reach == rbac.Node:
		return "no risky permission"
	case a.AcceptedUntil() != "":
		return a.MainReason + " (accepted until " + a.AcceptedUntil() + ")"
	case a.AcceptedBecause() != "":
		return a.MainReason + " (accepted)"
	case isInAudit(a):
		return a.MainReason + " (in audit)"
	}
	return a.MainReason
}

func isInAudit(a verdict.Account) bool {
	return a.Nodes == verdict.InAudit || a.Objects == verdict.InAudit
}

func printLegend(page *console.Page, accounts []verdict.Account) {
	if slices.ContainsFunc(accounts, func(a verdict.Account) bool { return len(a.Notes) > 0 }) {
		page.Break()
		page.Text("* The details of this service account have a note.")
	}
	page.Break()
	page.Text("A DaemonSet's token is on every node. " +
		"Its reach is what an attacker who takes over one node can do with it:")
	for _, reach := range []rbac.Reach{rbac.Cluster, rbac.Unknown, rbac.Others, rbac.Node} {
		page.Field(styleOf(reach), "  "+string(reach), 11, meaningOf(reach))
	}
}

// printOthers says what was not judged: the service accounts that no DaemonSet uses.
func (r Report) printOthers(page *console.Page, others []verdict.Account) {
	if len(others) == 0 {
		return
	}
	var nodeWriters, idleNodeWriters []string
	reachingCluster := 0
	for _, a := range others {
		if a.Reach == rbac.Cluster {
			reachingCluster++
		}
		if a.Nodes == verdict.NoNodeWrites || a.Nodes == verdict.Enforced {
			continue
		}
		if len(a.Workloads) > 0 {
			nodeWriters = append(nodeWriters, a.String())
		} else {
			idleNodeWriters = append(idleNodeWriters, a.String())
		}
	}

	page.Heading("Not judged: " + console.Count(len(others), "service account") + " that no DaemonSet uses")
	page.Text("Controllers and other workloads never fail the scan, because their tokens are only on the nodes where " +
		"their pods run.")
	if reachingCluster > 0 {
		page.Item(fmt.Sprintf("%d of them could take over the cluster. Run their pods on nodes that you trust.",
			reachingCluster))
	}
	if r.options.ShowAll {
		page.Break()
		printTable(page, others)
		return
	}
	if len(nodeWriters) > 0 {
		page.Item("Allowed to write any Node: " + console.All(nodeWriters) + ".")
	}
	if len(idleNodeWriters) > 0 {
		page.Item("Allowed to write any Node, but used by no workload: " + console.Some(idleNodeWriters) + ". " +
			"Nothing is needed for Kubernetes' own controllers.")
	}
	page.Text("To list them all, add --all.")
}

func (r Report) printResult(page *console.Page, agents []verdict.Account) {
	limited := 0
	accepted := 0
	for _, a := range agents {
		if a.Reach == rbac.Node {
			limited++
		} else if a.AcceptedBecause() != "" {
			accepted++
		}
	}
	const column = 8
	text := fmt.Sprintf("Limited to their own node: %d of %s.", limited, console.Count(len(agents), "service account"))
	page.Break()
	if r.OK() {
		page.Field(console.Good, "Passed.", column, text)
	} else {
		page.Field(console.Bad, "Failed.", column, text)
	}
	printCount := func(label string, count int) {
		if count > 0 {
			page.Field(console.Plain, "", column, fmt.Sprintf("%s: %d.", label, count))
		}
	}
	printCount("Accepted as a risk", accepted)
	printCount("Allowed by --fail-on cluster", len(agents)-limited-accepted-len(r.failing))
	printCount("Failing", len(r.failing))
	if len(r.Unread) > 0 {
		page.Field(console.Plain, "", column, "A part of the input was not read.")
	}
	page.Text("The scan counts RBAC and nodeward's policies. It knows nothing about other authorizers, other admission " +
		"policies or cloud roles.")
}

func (r Report) printNextSteps(page *console.Page, agents []verdict.Account) {
	if len(agents) == 0 {
		return
	}
	first := agents[0]
	purpose := "Nothing is needed. To see a service account in detail:"
	if len(r.failing) > 0 {
		first = r.failing[0]
		purpose = "See a service account's permissions, and how to fix each one:"
	} else if !r.OK() {
		return
	}
	r.suggest(page, purpose, shellescape.Quote(first.String()))
	if len(r.failing) > 0 && len(r.Unread) == 0 {
		r.suggestAccepting(page)
	}
	r.printFixes(page, agents)
}
