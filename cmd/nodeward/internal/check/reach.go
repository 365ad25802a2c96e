package check

import (
	"fmt"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

// checkAccepted fails for each entry of `accepted` that does not cover its service account, as `scan` does.
func checkAccepted(f facts) (findings []Finding) {
	for _, entry := range f.release.Accepted {
		a := f.verdict.Of(entry.Account)
		explanation := a.Acceptance.Explain(a.Account)
		if explanation != "" && isOnNodesOrListed(a) {
			findings = append(findings, fail(
				explanation+" These are not accepted: "+strings.Join(a.Acceptance.Missing, "; ")+".",
				"Remove those permissions, or replace `accepted` in nodeward's Helm values with the output of: "+
					"`nodeward scan -o accepted`"))
		}
	}
	return findings
}

// checkReach warns about each DaemonSet's service account that can act beyond its node, whether or not the values list
// the service account.
func checkReach(f facts) (findings []Finding) {
	byReach := map[rbac.Reach][]string{}
	var withAcceptedRisk []string
	for _, a := range f.verdict.All() {
		if a.AcceptedBecause() != "" {
			withAcceptedRisk = append(withAcceptedRisk, fmt.Sprintf("%s (reach: %s)", a, a.Reach))
		} else if isOnNodesOrListed(a) {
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
	if len(withAcceptedRisk) > 0 {
		findings = append(findings, info(
			"These service accounts can act beyond their own node, and the values accept that risk: ",
			nothingNeeded, withAcceptedRisk...))
	} else {
		findings = passUnlessProblems(findings, pass("Every DaemonSet's token is limited to its own node."))
	}
	for _, note := range f.verdict.Notes {
		findings = append(findings, info(note, "")) // The note has its own advice.
	}
	return findings
}

// checkNodeWriters points out the DaemonSets that may write any Node, and that the release does not list.
func checkNodeWriters(f facts) (findings []Finding) {
	// The check knows of permissions from the roles, and from asking the authorizers. Either is enough for a result.
	if f.cluster.RolesErr != nil && f.reviewsErr != nil {
		return []Finding{couldNotFinish(f.cluster.RolesErr)}
	}
	driverAccounts := f.driverAccounts()
	for _, a := range f.verdict.Accounts {
		if f.release.Action(a.Account) != "" || slices.Contains(driverAccounts, a.Account) {
			continue // Other checks report the release's own service accounts.
		}
		mayWriteAnyNode := len(a.NodeWrites) > 0 && a.Nodes != verdict.Enforced
		if a.HasDaemonSet() && mayWriteAnyNode {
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
			info("No DaemonSet that the values do not list has an unrestricted permission to write Nodes.",
				nothingNeeded))
	}
	if f.reviewsErr != nil {
		findings = append(findings, couldNot("ask authorizers other than RBAC", f.reviewsErr))
	}
	return findings
}

// unacceptedPermissions describes what the service account can do beyond its node, as far as include selects it and
// the values do not accept it. Each description has the form "BINDING (PERMISSION)".
func unacceptedPermissions(
	f facts, who serviceaccount.Account, include func(verdict.Finding) bool,
) (descriptions []string) {
	for _, found := range f.verdict.Findings(who) {
		if include(found) && !found.IsAccepted() {
			descriptions = append(descriptions, fmt.Sprintf("%s (%s)", found.Grant.Binding, found))
		}
	}
	return descriptions
}

// removeOrAccept is the fix for the permissions that unacceptedPermissions describes.
func removeOrAccept(who serviceaccount.Account) string {
	return "Remove those permissions, or accept the risk by listing them under `accepted` in " +
		"nodeward's Helm values. To see how to remove each one, run: `" + scanCommand(who) + "`"
}

func scanCommand(who serviceaccount.Account) string {
	return "nodeward scan " + shellescape.Quote(who.String())
}
