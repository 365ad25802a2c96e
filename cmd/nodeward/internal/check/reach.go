package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

const removeOrAccept = "remove those rights, as `nodeward scan` explains, or name the account in the chart's `accepted`"

// rightsOf lists some of the account's rights, as "BINDING (RIGHT)".
func rightsOf(a verdict.Account, picked func(verdict.Right) bool) (found []string) {
	for _, right := range a.Rights {
		if picked(right) {
			found = append(found, fmt.Sprintf("%s (%s)", right.Binding, right))
		}
	}
	return found
}

// reach warns of the accounts on DaemonSets that go past their node, whether or not the release names them.
func (f facts) reach(context.Context) (findings []Finding, err error) {
	past, accepted := map[rbac.Reach][]string{}, []string(nil)
	for _, a := range f.verdict.All() {
		if a.Accepted != "" {
			accepted = append(accepted, fmt.Sprintf("%s (%s)", a, a.Reach))
		} else if a.DaemonSet || a.Named {
			past[a.Reach] = append(past[a.Reach], a.String())
		}
	}
	const cure = "`nodeward scan` shows each one's rights, and what to do about them"
	if names := past[rbac.Cluster]; len(names) > 0 {
		findings = append(findings, warn("whoever takes a node can reach the whole cluster, with the token of ", cure, names...))
	}
	if names := past[rbac.Unknown]; len(names) > 0 {
		findings = append(findings, warn("it is unknown how far these tokens reach: ", cure, names...))
	}
	if names := past[rbac.Others]; len(names) > 0 {
		findings = append(findings, warn("whoever takes a node can write what is not that node's, with the token of ", cure, names...))
	}
	if len(accepted) > 0 {
		findings = append(findings, info("these reach past their node, and are accepted: ", accepted...))
	} else {
		findings = orPass(findings, pass("every DaemonSet's account stays on its node"))
	}
	for _, note := range f.verdict.Notes {
		findings = append(findings, info(note))
	}
	return findings, nil
}

func (f facts) nodeWriters(context.Context) (findings []Finding, err error) {
	if f.cluster.RolesErr != nil && f.reviewsErr != nil {
		return nil, f.cluster.RolesErr
	}
	ofDriver := f.driverAccounts()
	for _, a := range f.verdict.Accounts {
		// Other checks speak of this release's accounts.
		if a.DaemonSet && len(a.Writes) > 0 && a.Nodes != verdict.Confined && f.release.Action(a.Account) == "" && !slices.Contains(ofDriver, a.Account) {
			findings = append(findings, info(fmt.Sprintf("%s %s/%s runs as %s, which is authorized to write any Node", a.DaemonSets[0].Kind, a.Namespace, a.DaemonSets[0].Name, a)))
		}
	}
	if f.cluster.RolesErr != nil {
		findings = append(findings, couldNot("writes other than a patch of nodes", f.cluster.RolesErr))
	} else if len(findings) == 0 {
		findings = append(findings, info("no other DaemonSet's account may write Nodes"))
	}
	if f.reviewsErr != nil {
		findings = append(findings, couldNot("authorizers other than RBAC", f.reviewsErr))
	}
	return findings, nil
}

// covers says what a pass has shown, and what it has not.
func covers(stage Stage, all []facts, findings []Finding) string {
	text := map[Stage]string{
		Installed:    "the release's policies, its enforced accounts and any driver",
		PolicyOnly:   "the release's policies and its enforced agents, and not the driver's side",
		PreInstall:   "what an install needs",
		PreUninstall: "what an uninstall would break or leave unconfined",
	}[stage]
	if slices.ContainsFunc(findings, func(f Finding) bool { return f.LeftOut }) {
		text += ", but for the parts that were left out"
	}
	text = "Passed. That covers " + text + "."
	if past := len(slices.DeleteFunc(slices.Clone(all[0].verdict.Accounts), func(a verdict.Account) bool { return !a.DaemonSet || a.Reach == rbac.Node })); past > 0 {
		text += fmt.Sprintf(" It does not cover the DaemonSets' accounts that may reach past their node (%d): see `nodeward scan`.", past)
	}
	return text
}
