package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

func (f facts) agents(ctx context.Context) (findings []Finding, err error) {
	agents := f.release.Agents()
	if len(agents) == 0 {
		return nil, nil
	}
	var confined []string
	for _, who := range agents {
		a := f.verdict.Of(who)
		found := f.whereItRuns(a)
		if f.release.Action(who) == installed.Audit {
			found = append(found, f.inAudit(who, "the agent's action"))
		} else if found = append(found, f.confinement(ctx, who)...); a.Reach == rbac.Cluster && a.Accepted == "" {
			found = append(found, fail(who.String()+" is enforced, and reaches the cluster all the same, through ", removeOrAccept,
				rightsOf(a, func(r verdict.Right) bool { return r.Reach == rbac.Cluster })...))
		}
		// The check `reach` speaks of the others.
		if findings = append(findings, found...); len(found) == 0 && a.Reach == rbac.Node {
			confined = append(confined, who.String())
		}
	}
	if len(confined) > 0 {
		findings = append([]Finding{pass("the policy confines ", confined...)}, findings...)
	}
	return findings, f.cluster.RolesErr
}

// whereItRuns returns nothing if the agent runs under the account that the values name, and under no other.
func (f facts) whereItRuns(agent verdict.Account) (findings []Finding) {
	entry := f.release.Entries[agent.Username()]
	for _, other := range f.verdict.Accounts {
		if other.DaemonSet && !other.Named && f.hasMoved(agent, entry, other) {
			findings = append(findings, fail(fmt.Sprintf("the agent that the values name as %s seems to run as %s now, which they do not name", agent, other),
				fmt.Sprintf("set the agent's serviceAccount to namespace %s and name %s; if that is another agent, give it an entry of its own", other.Namespace, other.Name)))
		}
	}
	// A chart that names its account after its release leaves the profile's default unused.
	if len(findings) == 0 && !agent.DaemonSet {
		findings = append(findings, warn("no DaemonSet runs as "+agent.String(), "if that agent is installed, give the account that `nodeward scan` shows as its serviceAccount"))
	}
	return findings
}

// hasMoved reports whether the agent's DaemonSet has, as far as can be told, the other account.
func (f facts) hasMoved(agent verdict.Account, entry installed.Entry, other verdict.Account) bool {
	switch {
	// In a rollout, one DaemonSet has pods with each.
	case agent.DaemonSet:
		own, others := f.cluster.Uses[agent.Account], f.cluster.Uses[other.Account]
		return own != nil && others != nil && agent.Namespace == other.Namespace && len(own.DaemonSets.Intersection(others.DaemonSets)) > 0
	case entry.Profile != "" && entry.Profile != chart.OwnNode && other.Profile == entry.Profile:
		return true
	// With no image to go by, it takes a likeness of names, and rights that matter.
	case other.Reach == rbac.Node && other.Nodes == verdict.None || other.Fluid || other.Profile != "" && other.Profile != chart.OwnNode:
		return false
	}
	sameName := slices.ContainsFunc(other.Workloads, func(w snapshot.Workload) bool { return w.Name == agent.Name || w.Name == entry.Name })
	return sameName || other.Name == agent.Name || other.Namespace == agent.Namespace && other.Nodes != verdict.None
}
