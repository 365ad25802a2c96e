package verdict

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/accepted"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
)

// judge is a snapshot, with the indexes that judging it needs.
type judge struct {
	snapshot.Snapshot
	finder rbac.Finder
	// tokenMountedBy has the DaemonSets that use a Secret with a service account's token, by that service account.
	tokenMountedBy map[serviceaccount.Account]sets.Set[snapshot.Workload]
	// namespacesOf has the namespaces in which the input shows a service account of each name. The name "" has the
	// namespaces whose whole group of service accounts is bound. The namespace "" stands for a manifest without one.
	namespacesOf    map[string]sets.Set[string]
	acceptedEntries map[serviceaccount.Account][]accepted.Entry
	now             time.Time
	// assumed has the changes that ReachAfter pretends to have been made.
	assumed map[serviceaccount.Account]Change
}

func newJudge(s snapshot.Snapshot, gate Gate) (judge, error) {
	finder, err := rbac.NewFinder(s.Roles, s.AgentConfigs())
	j := judge{
		Snapshot:        s,
		finder:          finder,
		tokenMountedBy:  map[serviceaccount.Account]sets.Set[snapshot.Workload]{},
		namespacesOf:    map[string]sets.Set[string]{},
		acceptedEntries: map[serviceaccount.Account][]accepted.Entry{},
		now:             gate.Now,
	}
	shown := sets.New(s.Roles.Accounts()...).Union(s.DefinedAccounts)
	for who, use := range s.Uses {
		shown.Insert(who)
		for _, secret := range j.tokenSecrets(who) {
			j.tokenMountedBy[secret.account] = j.tokenMountedBy[secret.account].Union(use.DaemonSets)
		}
	}
	for who := range shown {
		if j.namespacesOf[who.Name] == nil {
			j.namespacesOf[who.Name] = sets.New[string]()
		}
		j.namespacesOf[who.Name].Insert(who.Namespace)
	}
	for _, entry := range gate.Accepted {
		j.acceptedEntries[entry.Account] = append(j.acceptedEntries[entry.Account], entry)
	}
	return j, err
}

func (j judge) useOf(who serviceaccount.Account) *snapshot.Use {
	return cmp.Or(j.Uses[who], &snapshot.Use{})
}

func (j judge) account(who serviceaccount.Account) Account {
	use := j.useOf(who)
	risks := j.finder.DistinctRisks(who)
	a := Account{
		Account:    who,
		Workloads:  sorted(use.Workloads.Union(j.tokenMountedBy[who])),
		DaemonSets: sorted(use.DaemonSets.Union(j.tokenMountedBy[who])),
		IsFluid:    use.IsFluid,
		IsListed:   slices.ContainsFunc(j.Releases, func(r installed.Release) bool { return r.Action(who) != "" }),
		Entries:    j.entriesOf(who),
		NodeWrites: rbac.NodeWritesAmong(risks),
		Nodes:      NoNodeWrites,
	}
	a.IsNodeController = !a.HasDaemonSet() && worksOnNodes(risks, len(a.Workloads) > 0)
	j.setReach(&a, risks)
	j.setRestrictions(&a, risks)
	a.Profile = j.profileOf(a)
	a.Notes = append(a.Notes, j.notesAbout(a)...)
	return a
}

// setReach sets the service account's reach, and how much of it is accepted.
func (j judge) setReach(a *Account, distinctRisks []rbac.Risk) {
	findings := j.findings(a.Account, distinctRisks)
	a.Reach = rbac.Node
	if len(findings) > 0 {
		a.Reach = findings[0].Reach
		a.MainReason = findings[0].Danger.Summary
	}
	a.Unaccepted = unacceptedExtent(findings)
	if len(j.acceptedEntries[a.Account]) > 0 && len(findings) > 0 {
		j.applyEntries(a)
	}
	if len(j.Unread) > 0 {
		a.Unaccepted.include(Extent{Reach: rbac.Unknown})
		if a.Reach != rbac.Cluster {
			a.Reach = rbac.Unknown
			a.MainReason = "input is incomplete"
			a.Notes = append(a.Notes,
				"A part of the input could not be read, and may grant it anything. Fix that part, and scan again.")
		}
	}
}

// setRestrictions sets what the policies do with the service account's writes.
func (j judge) setRestrictions(a *Account, risks []rbac.Risk) {
	own := j.tokenOf(a.Account)
	mayHaveNodeWrites := slices.ContainsFunc(risks, func(r rbac.Risk) bool {
		return r.Danger.Name == rbac.MissingRole && r.Resource == "clusterroles"
	})
	if len(a.NodeWrites) > 0 || mayHaveNodeWrites {
		nodes := j.onNodes(own)
		a.Nodes = nodes.restriction
		a.Notes = append(a.Notes, nodes.notes...)
	}
	objects, enforced := j.onObjects(own)
	a.ObjectLimits = describeObjects(enforced)
	a.Notes = append(a.Notes, objects.notes...)
	if objects.restriction != Unrestricted {
		a.Objects = objects.restriction
	}
}

// profileOf returns the name of the profile for the agent's images. An unknown agent that needs an entry in the
// values gets the profile own-node.
func (j judge) profileOf(a Account) string {
	if name := j.knownProfile(a.Account).Name; name != "" {
		return name
	}
	isOnlyUnderUnlisted := (a.Nodes == InAudit || a.Nodes == Enforced) && !a.IsListed
	needsAgentEntry := a.Nodes == Unrestricted || isOnlyUnderUnlisted
	if needsAgentEntry && a.HasDaemonSet() && !a.IsShared() && !a.IsFluid {
		return chart.OwnNode
	}
	return ""
}

func (j judge) knownProfile(who serviceaccount.Account) chart.Profile {
	return j.Chart.Profiles.ForImages(sets.List(j.useOf(who).Images))
}

// entriesOf returns the paths of the values that restrict the service account.
func (j judge) entriesOf(who serviceaccount.Account) (paths []string) {
	for _, r := range j.Releases {
		var path string
		switch entry, isAgent := r.Entries[who.Username()]; {
		case isAgent:
			path = "agents." + entry.Name
		case r.Action(who) != "":
			path = "driver"
		case r.ActionWithUnlisted(who) != "":
			path = "unlisted"
		default:
			continue
		}
		if len(j.Releases) > 1 {
			path += " of release " + r.Name
		}
		paths = append(paths, path)
	}
	return paths
}

// worksOnNodes counts a service account with no workload too, because an operator may start that later. Kubernetes'
// own controllers are the exception: they run in the controller manager, and their tokens are bound to no pod.
func worksOnNodes(risks []rbac.Risk, hasWorkload bool) bool {
	return slices.ContainsFunc(risks, func(r rbac.Risk) bool {
		isAboutNodes := r.Danger.Name == rbac.NodeWrites || r.Danger.Name == rbac.KubeletAPI
		return isAboutNodes && (hasWorkload || !r.Grant.IsBuiltIn())
	})
}

func sorted(workloads sets.Set[snapshot.Workload]) []snapshot.Workload {
	list := workloads.UnsortedList()
	slices.SortFunc(list, func(a, b snapshot.Workload) int { return cmp.Compare(a.String(), b.String()) })
	return list
}
