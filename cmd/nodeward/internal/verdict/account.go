package verdict

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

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
			a.note("A part of the input could not be read, and may grant it anything. Fix that part, and scan again.")
		}
	}
	mayWrite := len(a.Writes) > 0 || slices.ContainsFunc(missing, func(m rbac.MissingRole) bool { return m.Namespace == "" })
	for _, m := range missing {
		a.note("%s refers to the role %s, which is not in the input and may grant anything. Add that role to the input.", m.Binding, m.Name)
	}
	if mayWrite {
		nodes := j.onNodes(own)
		a.Nodes, a.Notes = nodes.state, append(a.Notes, nodes.notes...)
	}
	objects, enforced := j.onObjects(own)
	a.ObjectLimits = describeObjects(enforced)
	if a.Notes = append(a.Notes, objects.notes...); objects.state != Unconfined {
		a.Objects = objects.state
	}
	a.Named = slices.ContainsFunc(j.Releases, func(r installed.Release) bool { return r.Action(who) != "" })
	a.Entries = j.entriesOf(who)

	a.IsNodeController = !a.DaemonSet && worksOnNodes(held, len(workloads) > 0)

	a.Profile = j.Chart.Profiles.ForImages(sets.List(use.Images)).Name
	if a.Profile == "" && a.DaemonSet && (a.Nodes == Unconfined || a.Nodes != None && !a.Named) && !a.Shared && !a.Fluid {
		a.Profile = chart.OwnNode
	}
	if a.Objects != Confined {
		pointToProfile(a.Rights, j.Chart.Profiles.Named(a.Profile))
	}
	if a.Nodes == Confined && !a.Named && len(j.unreadSecretsOf(who)) > 0 {
		a.note("It uses Secrets that were not read. If one contains a long-lived token, `unlisted` does not restrict that " +
			"token. To be sure, list the service account in agents.")
	}
	if a.Fluid && a.Nodes == Unconfined {
		a.note("This is Fluid's CSI plugin. Restrict it with the chart's values under driver, and not with an entry in agents.")
	}
	if a.Shared && a.Reach != rbac.Node {
		a.note("A DaemonSet shares this service account with other workloads, so their permissions are on every node. " +
			"Give each workload a service account of its own.")
	}
	if len(j.mounted[who]) > 0 {
		a.note("A DaemonSet uses a Secret that contains a long-lived token of this service account. " +
			"Give the pods projected tokens instead, and delete the Secret.")
	}
	if mounts := j.kubeletMounts(use); mounts != "" {
		a.Notes = append(a.Notes, mounts)
	}
	return a
}

// entriesOf returns the paths of the values that restrict the service account.
func (j judge) entriesOf(who cluster.Account) (paths []string) {
	for _, r := range j.Releases {
		var path string
		switch {
		case slices.Contains(r.Agents(), who):
			path = "agents." + r.Entries[who.Username()].Name
		case r.Action(who) != "":
			path = "driver"
		case r.ActionOnPods(who) != "":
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

// pointToProfile replaces the general fix of each permission that the agent's profile restricts.
func pointToProfile(rights []Right, profile chart.Profile) {
	for i, right := range rights {
		var restricted []string
		for _, resource := range right.Resources {
			if r := chart.ResourceOf(right.APIGroup, resource); profile.Restricts(r) && right.Cause != rbac.Admin {
				restricted = append(restricted, r.String())
			}
		}
		if len(restricted) == len(right.Resources) {
			rights[i].Cure = fmt.Sprintf("Enforce the agent with the profile %s, which restricts its writes to %s. "+
				"`nodeward scan -o values` drafts the entry.", profile.Name, strings.Join(restricted, ", "))
		}
	}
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
	return []string{"DaemonSets use Secrets that were not read: " + console.Some(names) + ". " +
		"Nothing is needed, unless one of them contains a service account token. To have that checked, " +
		"add the Secrets to the input, or scan the cluster as a user who may list Secrets."}
}
