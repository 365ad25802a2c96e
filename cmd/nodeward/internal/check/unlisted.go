package check

import (
	"context"
	"fmt"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
)

// unlisted tries the closed default with an account that does not exist.
func (f facts) unlisted(ctx context.Context) (findings []Finding, err error) {
	switch f.release.Unlisted.Action {
	case "":
		return nil, nil
	case installed.Audit:
		return []Finding{warn("unlisted accounts are in audit, so none of their writes is denied",
			"name or except the accounts that `nodeward learn` reports, then set unlisted.action to enforce")}, nil
	}
	var others []string
	for _, other := range f.cluster.Releases {
		for _, who := range other.Accounts() {
			if f.release.Action(who) == "" && f.release.ActionOnPods(who) != "" && len(f.verdict.Of(who).Writes) > 0 {
				others = append(others, who.String())
			}
		}
	}
	if len(others) > 0 {
		findings = append(findings, warn("`unlisted` also holds these accounts of another release to own-node: ", "add them to unlisted.except", others...))
	}
	findings = append(findings, f.deniedControllers()...)
	denial, err := f.tryAnotherNode(ctx, cluster.Account{Namespace: f.release.Namespace, Name: checkManager})
	switch {
	case err != nil:
		findings = append(findings, couldNot("the dry run", err))
	case denial.Rule == "":
		findings = append(findings, fail("an unlisted account's dry run on another Node was admitted", f.release.Restore()))
	}
	return orPass(findings, pass("an unlisted account's dry run on another Node was denied; that closes Nodes, and no other object")), nil
}

// deniedControllers warns of each controller that an enforced `unlisted` keeps from doing its job. Operators such as
// Fluid install controllers long after the values were written.
func (f facts) deniedControllers() (findings []Finding) {
	for _, a := range f.verdict.Accounts {
		if a.IsNodeController && !a.Named && f.release.ActionOnPods(a.Account) == installed.Enforce {
			findings = append(findings, warn(
				fmt.Sprintf("RBAC lets the service account %s write other Nodes or use nodes/proxy, but `unlisted` denies that.", a),
				fmt.Sprintf("If it needs to do that, add this line to unlisted.except in the chart's values: - %s", a)))
		}
	}
	return findings
}
