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

func (f facts) agents(ctx context.Context) (findings []Finding, err error) {
	agents := f.agentsToCheck()
	if len(agents) == 0 {
		return nil, nil
	}
	var restricted []string
	for _, who := range agents {
		a := f.verdict.Of(who)
		former, err := f.formerDaemonSets(ctx, a)
		if err != nil {
			return findings, err
		}
		found := f.whereItRuns(a, former)
		if f.release.Action(who) == installed.Audit {
			found = append(found, f.inAudit(who, "the agent's action"))
		} else {
			found = append(found, f.testRestriction(ctx, who)...)
			if a.Unaccepted.Reach == rbac.Cluster {
				found = append(found, fail(
					"The service account "+who.String()+" is in enforce mode, but its token can still reach the whole "+
						"cluster. No policy restricts these permissions: ",
					removeOrAccept(who),
					f.unaccepted(who, func(found verdict.Finding) bool { return found.Reach == rbac.Cluster })...))
			}
		}
		findings = append(findings, found...)
		// The check `reach` reports the agents that can do more.
		if len(found) == 0 && a.Reach == rbac.Node {
			restricted = append(restricted, who.String())
		}
	}
	if len(restricted) > 0 {
		passed := pass("These agents are restricted to their own node: ", restricted...)
		findings = append([]Finding{passed}, findings...)
	}
	return findings, f.cluster.RolesErr
}

// agentsToCheck returns the agents' service accounts. If a profile gives one entry several, it leaves out those that no
// DaemonSet uses, but keeps at least one.
func (f facts) agentsToCheck() []serviceaccount.Account {
	keyOf := func(who serviceaccount.Account) string { return f.release.Entries[who.Username()].Name }
	isCovered := map[string]bool{}
	for _, who := range f.release.Agents() {
		isCovered[keyOf(who)] = isCovered[keyOf(who)] || f.verdict.Of(who).HasDaemonSet()
	}
	var agents []serviceaccount.Account
	for _, who := range f.release.Agents() {
		// The chart 0.1.0 did not record the entries' keys.
		if key := keyOf(who); f.verdict.Of(who).HasDaemonSet() || key == "" || !isCovered[key] {
			agents = append(agents, who)
			isCovered[key] = true
		}
	}
	return agents
}

// whereItRuns returns nothing if the agent runs under the service account that the values list, and under no other.
func (f facts) whereItRuns(agent verdict.Account, formerDaemonSets []snapshot.Workload) (findings []Finding) {
	entry := f.release.Entries[agent.Username()]
	for _, other := range f.verdict.Accounts {
		if !other.HasDaemonSet() || other.IsListed {
			continue
		}
		fix := fmt.Sprintf("Set the agent's serviceAccount to namespace %s and name %s. "+
			"If that is a different agent, give it an entry of its own.", other.Namespace, other.Name)
		if evidence := evidenceOfMove(agent, entry, other, formerDaemonSets); evidence != "" {
			findings = append(findings, fail(fmt.Sprintf("%s The values list the agent as %s, so its entry does not "+
				"apply to %s.", evidence, agent, other), fix))
		} else if hasSimilarName(agent, entry, other) {
			findings = append(findings, warn(fmt.Sprintf(
				"No DaemonSet runs as %s. Judging by names alone, that agent may run as %s, "+
					"which the values do not list.",
				agent, other), "If the agent is not installed yet, nothing is needed. Otherwise: "+fix))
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

// evidenceOfMove says why the agent's DaemonSet must have the other service account now, or returns "".
func evidenceOfMove(
	agent verdict.Account, entry installed.Entry, other verdict.Account, former []snapshot.Workload,
) string {
	isOthers := func(w snapshot.Workload) bool {
		return agent.Namespace == other.Namespace && slices.Contains(other.DaemonSets, w)
	}
	switch {
	case slices.ContainsFunc(agent.DaemonSets, isOthers):
		return fmt.Sprintf("One DaemonSet has pods with both of the service accounts %s and %s.", agent, other)
	case slices.ContainsFunc(former, isOthers):
		return fmt.Sprintf("An earlier revision of a DaemonSet ran as %s, and the current one runs as %s.",
			agent, other)
	case !agent.HasDaemonSet() && chart.IsAgentProfile(entry.Profile) && other.Profile == entry.Profile:
		return fmt.Sprintf("A DaemonSet runs the image of the profile %s as the service account %s.",
			entry.Profile, other)
	}
	return ""
}

// formerDaemonSets returns the DaemonSets that ran as the agent in an earlier revision, if none does now.
func (f facts) formerDaemonSets(ctx context.Context, agent verdict.Account) (former []snapshot.Workload, err error) {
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
	err = cluster.EachJSON(ctx, f.client, collection, cluster.Whole, ofDaemonSets, func(r revision) {
		owner := metav1.GetControllerOfNoCopy(&r.Metadata)
		if owner != nil && serviceaccount.OfPod(agent.Namespace, r.Data.Spec.Template.Spec) == agent.Account {
			former = append(former, snapshot.Workload{Kind: owner.Kind, Name: owner.Name})
		}
	})
	if apierrors.IsForbidden(err) {
		return nil, nil // The caller warns of this agent in any case.
	}
	return former, err
}

// hasSimilarName guesses whether an agent that seems to be missing is the other DaemonSet.
func hasSimilarName(agent verdict.Account, entry installed.Entry, other verdict.Account) bool {
	isHarmless := other.Reach == rbac.Node && other.Nodes == verdict.NoNodeWrites
	isAnotherAgent := other.IsFluid || chart.IsAgentProfile(other.Profile)
	if agent.HasDaemonSet() || isHarmless || isAnotherAgent {
		return false
	}
	hasAgentsName := func(w snapshot.Workload) bool { return w.Name == agent.Name || w.Name == entry.Name }
	writesNodesNearby := other.Namespace == agent.Namespace && other.Nodes != verdict.NoNodeWrites
	return other.Name == agent.Name || slices.ContainsFunc(other.Workloads, hasAgentsName) || writesNodesNearby
}
