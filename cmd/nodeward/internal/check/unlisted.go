package check

import (
	"context"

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
	denial, err := f.tryAnotherNode(ctx, cluster.Account{Namespace: f.release.Namespace, Name: checkManager})
	switch {
	case err != nil:
		findings = append(findings, couldNot("the dry run", err))
	case denial.Rule == "":
		findings = append(findings, fail("an unlisted account's dry run on another Node was admitted", f.release.Restore()))
	}
	return orPass(findings, pass("an unlisted account's dry run on another Node was denied; that closes Nodes, and no other object")), nil
}
