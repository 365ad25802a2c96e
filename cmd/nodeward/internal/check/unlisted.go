package check

import (
	"context"
	"fmt"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

// unlisted checks the restriction on service accounts that the values do not list. Its dry run impersonates a service
// account that does not exist.
func (f facts) unlisted(ctx context.Context) (findings []Finding, err error) {
	switch f.release.Unlisted.Action {
	case "":
		return nil, nil
	case installed.Audit:
		inAudit := warn(
			"Service accounts that the values do not list are in audit mode, "+
				"so the policy denies none of their requests.",
			"Add each service account that `nodeward learn` reports to `agents` or to unlisted.except. "+
				"Then set unlisted.action to enforce.")
		return append([]Finding{inAudit}, f.deniedControllers()...), nil
	}
	var others []string
	for _, other := range f.cluster.Releases {
		for _, who := range other.Accounts() {
			isUnlisted := f.release.Action(who) == "" && f.release.ActionOnPods(who) != ""
			if isUnlisted && len(f.verdict.Of(who).NodeWrites) > 0 {
				others = append(others, who.String())
			}
		}
	}
	if len(others) > 0 {
		findings = append(findings, warn(
			"These service accounts belong to another release, but this release's `unlisted` also restricts them to "+
				"their own Node: ",
			"Add them to unlisted.except in this release's values.", others...))
	}
	findings = append(findings, f.deniedControllers()...)
	denial, err := f.tryAnotherNode(ctx, serviceaccount.Account{Namespace: f.release.Namespace, Name: checkManager})
	const request = "a dry-run request by an unlisted service account to change another node's Node object."
	switch {
	case err != nil:
		findings = append(findings, couldNot("send a dry-run request as an unlisted service account", err))
	case denial.Rule == "":
		findings = append(findings, fail("The policy did not deny "+request, f.release.Restore()))
	}
	return orPass(findings, pass("The policy denied "+request+" `unlisted` restricts only Nodes.")), nil
}

// deniedControllers warns of each controller that an enforced `unlisted` keeps from doing its job. Operators such as
// Fluid install controllers long after the values were written.
func (f facts) deniedControllers() (findings []Finding) {
	for _, a := range f.verdict.Accounts {
		if a.IsNodeController && !a.IsListed && f.release.ActionOnPods(a.Account) != "" {
			findings = append(findings, warn(
				fmt.Sprintf("RBAC lets the service account %s write other Nodes or use nodes/proxy, "+
					"but `unlisted` denies that when it is enforced.", a),
				fmt.Sprintf("If it needs to do that, add this line to unlisted.except "+
					"in nodeward's Helm values: `- %s`", a)))
		}
	}
	return findings
}
