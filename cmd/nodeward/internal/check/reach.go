package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

func removeOrAccept(who serviceaccount.Account) string {
	return "Remove those permissions, or accept the risk by listing them under `accepted` in " +
		"nodeward's Helm values. To see how to remove each one, run: `" + scanCommand(who) + "`"
}

func scanCommand(who serviceaccount.Account) string {
	return "nodeward scan " + shellescape.Quote(who.String())
}

// unaccepted lists the service account's findings that isPicked selects and that the values do not accept, in the
// form "BINDING (PERMISSION)".
func (f facts) unaccepted(who serviceaccount.Account, isPicked func(verdict.Finding) bool) (descriptions []string) {
	for _, found := range f.verdict.Findings(who) {
		if isPicked(found) && !found.IsAccepted() {
			descriptions = append(descriptions, fmt.Sprintf("%s (%s)", found.Grant.Binding, found))
		}
	}
	return descriptions
}

// accepted fails for each entry of `accepted` that does not cover its service account, as `scan` does.
func (f facts) accepted(context.Context) (findings []Finding, err error) {
	for _, entry := range f.release.Accepted {
		a := f.verdict.Of(entry.Account)
		if explanation := a.Acceptance.Explain(a.Account); explanation != "" && (a.HasDaemonSet() || a.IsListed) {
			findings = append(findings, fail(
				explanation+" These are not accepted: "+strings.Join(a.Acceptance.Missing, "; ")+".",
				"Remove those permissions, or replace `accepted` in nodeward's Helm values with the output of: "+
					"`nodeward scan -o accepted`"))
		}
	}
	return findings, nil
}

// reach warns about each DaemonSet's service account that can act beyond its node, whether or not the values list it.
func (f facts) reach(context.Context) (findings []Finding, err error) {
	byReach := map[rbac.Reach][]string{}
	var accepted []string
	for _, a := range f.verdict.All() {
		if a.AcceptedBecause() != "" {
			accepted = append(accepted, fmt.Sprintf("%s (reach: %s)", a, a.Reach))
		} else if a.HasDaemonSet() || a.IsListed {
			byReach[a.Reach] = append(byReach[a.Reach], a.String())
		}
	}
	const fix = "To see their permissions and how to fix them, run: `nodeward scan`"
	if names := byReach[rbac.Cluster]; len(names) > 0 {
		findings = append(findings, warn("An attacker who takes over one node can reach the whole cluster with the "+
			"token of any of these service accounts: ", fix, names...))
	}
	if names := byReach[rbac.Unknown]; len(names) > 0 {
		findings = append(findings, warn("Not all the permissions of these service accounts could be determined, so "+
			"it is unknown what their tokens can do: ", fix, names...))
	}
	if names := byReach[rbac.Others]; len(names) > 0 {
		findings = append(findings, warn("An attacker who takes over one node can change objects that do not belong "+
			"to that node with the token of any of these service accounts: ", fix, names...))
	}
	if len(accepted) > 0 {
		findings = append(findings, info(
			"These service accounts can act beyond their own node, and the values accept that risk: ",
			nothingNeeded, accepted...))
	} else {
		findings = orPass(findings, pass("Every DaemonSet's token is limited to its own node."))
	}
	for _, note := range f.verdict.Notes {
		findings = append(findings, info(note, "")) // The note has its own advice.
	}
	return findings, nil
}

// nodeWriters points out the DaemonSets that may write any Node, and that the release does not list.
func (f facts) nodeWriters(context.Context) (findings []Finding, err error) {
	if f.cluster.RolesErr != nil && f.reviewsErr != nil {
		return nil, f.cluster.RolesErr
	}
	ofDriver := f.driverAccounts()
	for _, a := range f.verdict.Accounts {
		if f.release.Action(a.Account) != "" || slices.Contains(ofDriver, a.Account) {
			continue // Other checks report the release's own service accounts.
		}
		if a.HasDaemonSet() && len(a.NodeWrites) > 0 && a.Nodes != verdict.Enforced {
			set := a.DaemonSets[0]
			findings = append(findings, info(
				fmt.Sprintf("The %s %s/%s runs as %s, which may write any Node.", set.Kind, a.Namespace, set.Name, a),
				"To see how to restrict it, run: `"+scanCommand(a.Account)+"`"))
		}
	}
	if f.cluster.RolesErr != nil {
		findings = append(findings, couldNot("look for permissions on Nodes other than patch", f.cluster.RolesErr))
	} else if len(findings) == 0 {
		findings = append(findings,
			info("No other DaemonSet has an unrestricted permission to write Nodes.", nothingNeeded))
	}
	if f.reviewsErr != nil {
		findings = append(findings, couldNot("ask authorizers other than RBAC", f.reviewsErr))
	}
	return findings, nil
}

// describeCoverage says what a pass has shown and what it has not, so that nobody takes it to mean "safe".
func describeCoverage(stage Stage, judged verdict.Verdict) string {
	text := map[Stage]string{
		Installed: "These checks cover nodeward's policies, the service accounts in enforce mode, " +
			"and any CSI driver.",
		PolicyOnly: "These checks cover nodeward's policies and the agents in enforce mode, " +
			"but not the CSI driver's pods.",
		PreInstall:   "These checks cover what an install needs.",
		PreUninstall: "These checks cover what an uninstall would break or leave unrestricted.",
	}[stage]
	beyondNode := 0
	for _, a := range judged.Accounts {
		if a.HasDaemonSet() && a.Reach != rbac.Node {
			beyondNode++
		}
	}
	if beyondNode > 0 {
		text += " They do not cover " + console.Count(beyondNode, "DaemonSet service account") +
			" whose token may be able to act beyond its own node. For details, run: `nodeward scan`"
	}
	return text
}
