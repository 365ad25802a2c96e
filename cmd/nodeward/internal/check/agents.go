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
		former, err := f.formerDaemonSets(ctx, a)
		if err != nil {
			return findings, err
		}
		found := f.whereItRuns(a, former)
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

// whereItRuns returns nothing if the agent runs under the service account that the values list, and under no other.
func (f facts) whereItRuns(agent verdict.Account, formerDaemonSets []snapshot.Workload) (findings []Finding) {
	entry := f.release.Entries[agent.Username()]
	for _, other := range f.verdict.Accounts {
		if !other.DaemonSet || other.Named {
			continue
		}
		fix := fmt.Sprintf("Set the agent's serviceAccount to namespace %s and name %s. "+
			"If that is a different agent, give it an entry of its own.", other.Namespace, other.Name)
		if evidence := evidenceOfMove(agent, entry, other, formerDaemonSets); evidence != "" {
			findings = append(findings, fail(fmt.Sprintf(
				"The values list the agent as %s, but it runs as %s, which they do not list: %s.", agent, other, evidence), fix))
		} else if hasSimilarName(agent, entry, other) {
			findings = append(findings, warn(fmt.Sprintf(
				"No DaemonSet runs as %s. Judging by names alone, that agent may run as %s, which the values do not list.",
				agent, other), "If the agent is not installed yet, nothing is needed. Otherwise: "+fix))
		}
	}
	// A chart that names its service account after its release does not use the profile's default.
	if len(findings) == 0 && !agent.DaemonSet {
		findings = append(findings, warn("No DaemonSet runs as "+agent.String()+".",
			"If the agent is not installed yet, nothing is needed. Otherwise set its serviceAccount to the one that `nodeward scan` shows."))
	}
	return findings
}

// evidenceOfMove says why the agent's DaemonSet must have the other service account now, or returns "".
func evidenceOfMove(agent verdict.Account, entry installed.Entry, other verdict.Account, former []snapshot.Workload) string {
	isOthers := func(w snapshot.Workload) bool {
		return agent.Namespace == other.Namespace && slices.Contains(other.DaemonSets, w)
	}
	switch {
	case slices.ContainsFunc(agent.DaemonSets, isOthers):
		return "the same DaemonSet has pods with both service accounts"
	case slices.ContainsFunc(former, isOthers):
		return "an earlier revision of the same DaemonSet had the listed service account"
	case !agent.DaemonSet && chart.IsAgentProfile(entry.Profile) && other.Profile == entry.Profile:
		return "a DaemonSet with that service account runs the image of the profile " + entry.Profile
	}
	return ""
}

// formerDaemonSets takes an agent that no DaemonSet runs as, and returns those that did in an earlier revision.
func (f facts) formerDaemonSets(ctx context.Context, agent verdict.Account) (former []snapshot.Workload, err error) {
	if agent.DaemonSet {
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
		if owner != nil && cluster.AccountOf(agent.Namespace, r.Data.Spec.Template.Spec) == agent.Account {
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
	isHarmless := other.Reach == rbac.Node && other.Nodes == verdict.None
	isAnotherAgent := other.Fluid || chart.IsAgentProfile(other.Profile)
	if agent.DaemonSet || isHarmless || isAnotherAgent {
		return false
	}
	hasAgentsName := func(w snapshot.Workload) bool { return w.Name == agent.Name || w.Name == entry.Name }
	writesNodesNearby := other.Namespace == agent.Namespace && other.Nodes != verdict.None
	return other.Name == agent.Name || slices.ContainsFunc(other.Workloads, hasAgentsName) || writesNodesNearby
}
