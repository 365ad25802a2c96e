package verdict

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
)

type judge struct {
	snapshot.Snapshot
	finder rbac.Finder
	// mounted holds, for an account whose token lies in a Secret, the DaemonSets that use that Secret.
	mounted map[cluster.Account]sets.Set[snapshot.Workload]
	// namespaces holds, by an account's name, those in which a binding names it. Under "" are those whose whole group is bound.
	namespaces map[string][]string
}

func newJudge(s snapshot.Snapshot) (judge, error) {
	finder, err := rbac.NewFinder(s.Roles)
	j := judge{s, finder, map[cluster.Account]sets.Set[snapshot.Workload]{}, map[string][]string{}}
	for who, use := range s.Uses {
		for _, secret := range j.tokenSecrets(who) {
			j.mounted[secret.account] = j.mounted[secret.account].Union(use.DaemonSets)
		}
	}
	for _, who := range s.Roles.Accounts() {
		if who.Namespace != "" {
			j.namespaces[who.Name] = append(j.namespaces[who.Name], who.Namespace)
		}
	}
	return j, err
}

func (j judge) account(who cluster.Account) Account {
	use, held, own := cmp.Or(j.Uses[who], &snapshot.Use{}), j.finder.Held(who), j.tokenOf(who)
	workloads, daemonSets := use.Workloads.Union(j.mounted[who]), use.DaemonSets.Union(j.mounted[who])
	a := Account{
		Account: who, Reach: rbac.Node, Nodes: None, Writes: held.NodeWrites(), Notes: []string{}, Fluid: use.Fluid,
		Workloads: inOrder(workloads), DaemonSets: inOrder(daemonSets),
		DaemonSet: len(daemonSets) > 0, Shared: len(daemonSets) > 0 && len(workloads) > len(daemonSets),
	}
	a.NodeWrites, a.Rights = rbac.Strings(a.Writes), append(j.rights(own), j.mountedTokens(who)...)
	slices.SortStableFunc(a.Rights, func(x, y Right) int { return y.Reach.Compare(x.Reach) })
	if len(a.Rights) > 0 {
		a.Reach = a.Rights[0].Reach
	}

	missing := j.missingRoles(held)
	if len(missing)+len(j.Unread) > 0 && a.Reach != rbac.Cluster {
		if a.Reach = rbac.Unknown; len(missing) == 0 {
			a.note("what was not read may grant it anything")
		}
	}
	mayWrite := len(a.Writes) > 0 || slices.ContainsFunc(missing, func(m rbac.MissingRole) bool { return m.Namespace == "" })
	for _, m := range missing {
		a.note("%s names the role %s, which the input lacks: add it, or it may grant anything", m.Binding, m.Name)
	}
	if mayWrite {
		nodes := j.onNodes(own)
		a.Nodes, a.Notes = nodes.state, append(a.Notes, nodes.notes...)
	}
	objects, _ := j.onObjects(own)
	if a.Notes = append(a.Notes, objects.notes...); objects.state != Unconfined {
		a.Objects = objects.state
	}
	a.Named = slices.ContainsFunc(j.Releases, func(r installed.Release) bool { return r.Action(who) != "" })

	a.IsNodeController = !a.DaemonSet && worksOnNodes(held, len(workloads) > 0)

	a.Profile = j.Chart.Profiles.ForImages(sets.List(use.Images)).Name
	if a.Profile == "" && a.DaemonSet && (a.Nodes == Unconfined || a.Nodes != None && !a.Named) && !a.Shared && !a.Fluid {
		a.Profile = chart.OwnNode
	}
	if a.Nodes == Confined && !a.Named && len(j.unreadSecretsOf(who)) > 0 {
		a.note("`unlisted` would not hold a token in a Secret that it uses, and those were not read: name it in agents")
	}
	if a.Fluid && a.Nodes == Unconfined {
		a.note("this is Fluid's plugin, which the chart confines as its driver")
	}
	if a.Shared && a.Reach != rbac.Node {
		a.note("a DaemonSet shares this account with other workloads, whose rights then lie on every node: give each its own")
	}
	if len(j.mounted[who]) > 0 {
		a.note("a long-lived token of it lies in a Secret that a DaemonSet uses: let the pods have projected tokens instead")
	}
	if mounts := j.kubeletMounts(use); mounts != "" {
		a.Notes = append(a.Notes, mounts)
	}
	return a
}

// worksOnNodes counts a service account with no workload too, because an operator may start that later. Kubernetes'
// own controllers are the exception: they run in the controller manager, and their tokens are bound to no pod.
func worksOnNodes(held rbac.Held, hasWorkload bool) bool {
	return slices.ContainsFunc(held.Rights, func(r rbac.Right) bool {
		isAboutNodes := r.Danger.Name == rbac.NodeWrites || r.Danger.Name == rbac.KubeletAPI
		return isAboutNodes && (hasWorkload || !r.Grant.IsBuiltIn())
	})
}

// tokenOf returns the least held of the account's tokens that are in use. Without a pod, it has none that names a node.
func (j judge) tokenOf(who cluster.Account) token {
	if j.Uses[who] == nil || len(j.mounted[who]) > 0 {
		return token{who, toNoNode}
	}
	return token{who, toItsNode}
}

func inOrder(workloads sets.Set[snapshot.Workload]) []snapshot.Workload {
	list := workloads.UnsortedList()
	slices.SortFunc(list, func(a, b snapshot.Workload) int { return cmp.Compare(a.String(), b.String()) })
	return list
}

// missingRoles has one grant for each role. In a cluster, a missing role grants nothing. Beside manifests, it may be anywhere.
func (j judge) missingRoles(held rbac.Held) []rbac.MissingRole {
	if j.Live {
		return nil
	}
	slices.SortFunc(held.Missing, func(a, b rbac.MissingRole) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Binding, b.Binding))
	})
	return slices.CompactFunc(held.Missing, func(a, b rbac.MissingRole) bool { return a.Name == b.Name })
}

func (j judge) unreadSecretsOf(who cluster.Account) (names []string) {
	for name := range cmp.Or(j.Uses[who], &snapshot.Use{}).Secrets {
		if _, seen := j.Secrets[secretName(who, name)]; !seen && !j.AllTokens {
			names = append(names, secretName(who, name).String())
		}
	}
	return names
}

// unreadSecrets returns a note, if a DaemonSet uses a Secret that may be a token.
func (j judge) unreadSecrets() []string {
	var names []string
	for who := range j.Uses {
		names = append(names, j.unreadSecretsOf(who)...)
	}
	if len(names) == 0 {
		return nil
	}
	return []string{"DaemonSets use Secrets that were not read, so a token in one does not count: " + console.Some(names) + "."}
}
