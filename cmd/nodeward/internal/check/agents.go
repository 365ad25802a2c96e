package check

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

// checkAgents checks that each agent runs as the service account that the values list, and that the policy restricts
// that service account.
func checkAgents(ctx context.Context, client cluster.Client, f facts) ([]Finding, error) {
	agents := agentsToCheck(f)
	if len(agents) == 0 {
		return nil, nil
	}
	dryRuns := newDryRunner(client, f.nodes)
	var findings []Finding
	var restricted, partlyRestricted []string
	for _, who := range agents {
		agent := f.verdict.Of(who)
		former, err := formerDaemonSets(ctx, client, agent)
		if err != nil {
			return findings, err
		}
		problems := wrongServiceAccount(f, agent, former)
		if f.release.Action(who) == installed.Audit {
			problems = append(problems, inAudit(f, who, "the agent's action"))
		} else {
			problems = append(problems, verifyRestriction(ctx, dryRuns, f, who)...)
			problems = append(problems, unacceptedClusterReach(f, agent)...)
		}
		findings = append(findings, problems...)
		if len(problems) > 0 {
			continue
		}
		if agent.Reach == rbac.Node {
			restricted = append(restricted, who.String())
		} else {
			partlyRestricted = append(partlyRestricted, who.String())
		}
	}
	if len(partlyRestricted) > 0 {
		findings = slices.Insert(findings, 0, info("The policy is enforced for these agents, but they have other "+
			"permissions that go beyond their own node: ", "To see those, run: `nodeward scan`", partlyRestricted...))
	}
	if len(restricted) > 0 {
		findings = slices.Insert(findings, 0, pass("These agents are restricted to their own node: ", restricted...))
	}
	return findings, f.cluster.RolesErr
}

// agentsToCheck returns the agents' service accounts. A profile can give one entry of the values several service
// accounts, of which an installation uses only one. Those that no DaemonSet uses are therefore left out, unless that
// would leave their entry with none.
func agentsToCheck(f facts) (agents []serviceaccount.Account) {
	entryOf := func(who serviceaccount.Account) string { return f.release.Entries[who.Username()].Name }
	entryHasAccount := map[string]bool{}
	for _, who := range f.release.Agents() {
		if f.verdict.Of(who).HasDaemonSet() {
			entryHasAccount[entryOf(who)] = true
		}
	}
	for _, who := range f.release.Agents() {
		entry := entryOf(who)
		isEntryUnknown := entry == "" // The chart 0.1.0 did not record the entries' names.
		if f.verdict.Of(who).HasDaemonSet() || isEntryUnknown || !entryHasAccount[entry] {
			agents = append(agents, who)
			entryHasAccount[entry] = true
		}
	}
	return agents
}

// unacceptedClusterReach fails for an enforced agent whose token can reach the whole cluster, unless the values accept
// that risk.
func unacceptedClusterReach(f facts, agent verdict.Account) []Finding {
	if agent.Unaccepted.Reach != rbac.Cluster {
		return nil
	}
	reachesCluster := func(found verdict.Finding) bool { return found.Reach == rbac.Cluster }
	return []Finding{fail(
		"The service account "+agent.String()+" is in enforce mode, but its token can still reach the whole "+
			"cluster. No policy restricts these permissions: ",
		removeOrAccept(agent.Account), unacceptedPermissions(f, agent.Account, reachesCluster)...)}
}

// wrongServiceAccount returns nothing if the agent runs as the service account that the values list, and as no other.
// former is the result of formerDaemonSets.
func wrongServiceAccount(f facts, agent verdict.Account, former []snapshot.Workload) (findings []Finding) {
	entry := f.release.Entries[agent.Username()]
	for _, other := range f.verdict.Accounts {
		if !other.HasDaemonSet() || other.IsListed {
			continue
		}
		fix := fmt.Sprintf("Set the agent's serviceAccount to namespace %s and name %s. "+
			"If that is a different agent, give it an entry of its own.", other.Namespace, other.Name)
		if evidence := evidenceOfRunningAs(agent, entry, other, former); evidence != "" {
			findings = append(findings, fail(
				fmt.Sprintf("%s The values list the agent as %s, so its entry does not apply to %s.",
					evidence, agent, other),
				fix))
		} else if mayBeRunningAs(agent, entry, other) {
			findings = append(findings, warn(
				fmt.Sprintf("No DaemonSet runs as %s. Judging by names alone, that agent may run as %s, "+
					"which the values do not list.", agent, other),
				"If the agent is not installed yet, nothing is needed. Otherwise: "+fix))
		}
	}
	// A chart that names its service account after its release does not use the profile's default.
	if len(findings) == 0 && !agent.HasDaemonSet() {
		findings = append(findings, warn("No DaemonSet runs as "+agent.String()+", which the values list as an agent.",
			"If the agent is not installed yet, nothing is needed. Otherwise set its serviceAccount in nodeward's "+
				"Helm values to the one that this command shows: `nodeward scan`"))
	}
	return findings
}

// evidenceOfRunningAs returns a sentence that shows that the agent's DaemonSet now runs as the other service account,
// or "" if there is no such evidence.
func evidenceOfRunningAs(
	agent verdict.Account, entry installed.Entry, other verdict.Account, former []snapshot.Workload,
) string {
	runsAsOther := func(w snapshot.Workload) bool {
		return agent.Namespace == other.Namespace && slices.Contains(other.DaemonSets, w)
	}
	otherHasAgentsImage := chart.IsAgentProfile(entry.Profile) && other.Profile == entry.Profile
	switch {
	case slices.ContainsFunc(agent.DaemonSets, runsAsOther):
		return fmt.Sprintf("One DaemonSet has pods with both of the service accounts %s and %s.", agent, other)
	case slices.ContainsFunc(former, runsAsOther):
		return fmt.Sprintf("An earlier revision of a DaemonSet ran as %s, and the current one runs as %s.",
			agent, other)
	case !agent.HasDaemonSet() && otherHasAgentsImage:
		return fmt.Sprintf("A DaemonSet runs the image of the profile %s as the service account %s.",
			entry.Profile, other)
	}
	return ""
}

// mayBeRunningAs guesses from names whether an agent that seems to be missing runs as the other service account.
func mayBeRunningAs(agent verdict.Account, entry installed.Entry, other verdict.Account) bool {
	isHarmless := other.Reach == rbac.Node && other.Nodes == verdict.NoNodeWrites
	isAnotherAgent := other.IsFluid || chart.IsAgentProfile(other.Profile)
	if agent.HasDaemonSet() || isHarmless || isAnotherAgent {
		return false
	}
	isNamedAfterAgent := func(w snapshot.Workload) bool { return w.Name == agent.Name || w.Name == entry.Name }
	hasSimilarName := other.Name == agent.Name || slices.ContainsFunc(other.Workloads, isNamedAfterAgent)
	isNodeWriterInSameNamespace := other.Namespace == agent.Namespace && other.Nodes != verdict.NoNodeWrites
	return hasSimilarName || isNodeWriterInSameNamespace
}

// formerDaemonSets returns the DaemonSets that ran as the agent in an earlier revision. It returns nothing while some
// DaemonSet still runs as the agent.
func formerDaemonSets(
	ctx context.Context, client cluster.Client, agent verdict.Account,
) (former []snapshot.Workload, err error) {
	if agent.HasDaemonSet() {
		return nil, nil
	}
	type revision struct {
		Metadata metav1.ObjectMeta
		Data     appsv1.DaemonSet
	}
	collection := "/apis/apps/v1/namespaces/" + agent.Namespace + "/controllerrevisions"
	// Only the revisions of DaemonSets have this label. Those of other controllers may have any content.
	ofDaemonSets := metav1.ListOptions{LabelSelector: appsv1.DefaultDaemonSetUniqueLabelKey}
	err = cluster.EachJSON(ctx, client, collection, cluster.Whole, ofDaemonSets, func(r revision) {
		owner := metav1.GetControllerOfNoCopy(&r.Metadata)
		if owner != nil && serviceaccount.OfPod(agent.Namespace, r.Data.Spec.Template.Spec) == agent.Account {
			former = append(former, snapshot.Workload{Kind: owner.Kind, Name: owner.Name})
		}
	})
	if apierrors.IsForbidden(err) {
		return nil, nil // Even without the revisions, wrongServiceAccount warns that the agent has no DaemonSet.
	}
	return former, err
}
