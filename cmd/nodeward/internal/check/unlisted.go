package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

// checkUnlisted checks the restriction on service accounts that the values do not list. Its dry run impersonates a
// service account that does not exist.
func checkUnlisted(ctx context.Context, client cluster.Client, f facts) ([]Finding, error) {
	switch f.release.Unlisted.Action {
	case "":
		return nil, nil
	case installed.Audit:
		notEnforced := warn(
			"Service accounts that the values do not list are in audit mode, "+
				"so the policy denies none of their requests.",
			"If `unlisted` has further warnings, they name controllers that enforcing would break, so deal with "+
				"those first. Then set unlisted.action to enforce.")
		return append([]Finding{notEnforced}, blockedControllers(f)...), nil
	}
	findings := slices.Concat(overlapWithOtherReleases(f), blockedControllers(f))

	const request = "a dry-run request by an unlisted service account to change another node's Node object."
	nonexistent := serviceaccount.Account{Namespace: f.release.Namespace, Name: checkManager}
	denial, err := newDryRunner(client, f.nodes).editFromOtherNode(ctx, f, nonexistent)
	if err != nil {
		findings = append(findings, couldNot("send a dry-run request as an unlisted service account", err))
	} else if wasAllowed(denial) {
		findings = append(findings, fail("The policy did not deny "+request, f.release.Restore()))
	}
	return passUnlessProblems(findings, pass("The policy denied "+request+" `unlisted` restricts only Nodes.")), nil
}

// isRestrictedAsUnlisted reports whether the release restricts the service account's pods without listing it.
func isRestrictedAsUnlisted(release installed.Release, who serviceaccount.Account) bool {
	return release.Action(who) == "" && release.ActionWithUnlisted(who) != ""
}

// overlapWithOtherReleases warns if `unlisted` applies to service accounts that another release lists.
func overlapWithOtherReleases(f facts) []Finding {
	var names []string
	for _, other := range f.cluster.Releases {
		for _, who := range other.Accounts() {
			if isRestrictedAsUnlisted(f.release, who) && len(f.nodeWrites(who)) > 0 {
				names = append(names, who.String())
			}
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []Finding{warn(
		"These service accounts belong to another release, but this release's `unlisted` also restricts them to "+
			"their own Node: ",
		"Add them to unlisted.except in this release's values.", names...)}
}

// blockedControllers warns of each controller that an enforced `unlisted` keeps from doing its job. Operators such as
// Fluid install controllers long after the values were written.
func blockedControllers(f facts) (findings []Finding) {
	for _, a := range f.verdict.Accounts {
		if a.IsNodeController && !a.IsListed && isRestrictedAsUnlisted(f.release, a.Account) {
			findings = append(findings, warn(
				fmt.Sprintf("RBAC lets the service account %s write other Nodes or use nodes/proxy, "+
					"but `unlisted` denies that when it is enforced.", a),
				fmt.Sprintf("If it needs to do that, add this line to unlisted.except "+
					"in nodeward's Helm values: `- %s`", a)))
		}
	}
	return findings
}
