// Package verdict says how far each token on a node reaches. It reads nothing but a snapshot.
package verdict

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
)

// What stands between an account and other nodes' Nodes.
const (
	Unconfined = "unconfined"
	Audit      = "audit"
	Confined   = "confined"
	// None is for an account that may not write Nodes.
	None = "none"
)

// Verdict is what is known of every account.
type Verdict struct {
	// Accounts are those with a workload or a write of Nodes: DaemonSets' first, and the worst first among those.
	Accounts []Account         `json:"accounts"`
	Unread   []snapshot.Unread `json:"unread,omitempty"`
	Notes    []string          `json:"notes,omitempty"`

	// Finder has worked out the rights.
	Finder rbac.Finder `json:"-"`
	// all has the accounts that a release names too.
	all   map[cluster.Account]Account
	judge judge
}

// Account is the verdict on one.
type Account struct {
	cluster.Account
	Reach rbac.Reach `json:"reach"`
	// Accepted is the reason that the chart's values give for letting that reach pass.
	Accepted string `json:"accepted,omitempty"`
	Nodes    string `json:"nodes"`
	// Objects is Audit or Confined if a policy has entries for some of its other writes.
	Objects string `json:"objects,omitempty"`
	// Profile is the one that fits its DaemonSet, if any.
	Profile   string              `json:"profile"`
	Workloads []snapshot.Workload `json:"workloads"`
	// DaemonSet is set if its token lies on every node, and Shared if another kind of workload has it too.
	DaemonSet  bool     `json:"daemonSet"`
	Shared     bool     `json:"shared"`
	NodeWrites []string `json:"nodeWrites"`
	// Rights are those that cause its reach, the worst first.
	Rights []Right  `json:"rights"`
	Notes  []string `json:"notes"`

	// DaemonSets are those of the Workloads that run on every node, and Writes are the NodeWrites.
	DaemonSets []snapshot.Workload `json:"-"`
	Writes     []rbac.Request      `json:"-"`
	// Fluid is set for the CSI plugin, and Named if a release's values name the account.
	Fluid bool `json:"-"`
	Named bool `json:"-"`
	// Entries say where the installed values list the service account, such as agents.kured.
	Entries []string `json:"-"`
	// ObjectLimits describes the enforced entries of its `objects`.
	ObjectLimits []string `json:"-"`
	// IsNodeController is true if no DaemonSet uses the service account, and RBAC lets it write Nodes or use
	// nodes/proxy. An enforced `unlisted` denies those requests, unless they are for the node that the pod runs on.
	IsNodeController bool `json:"-"`
}

func (a *Account) note(format string, args ...any) {
	a.Notes = append(a.Notes, fmt.Sprintf(format, args...))
}

// Passes reports whether the gate lets the account through. A gate at Cluster
// lets Others pass, unless that has a way to write Nodes which no policy holds.
func (a Account) Passes(failOn rbac.Reach) bool {
	escapes := slices.ContainsFunc(a.Rights, func(r Right) bool { return r.Escapes })
	return !a.DaemonSet || a.Reach == rbac.Node || a.Accepted != "" || failOn == rbac.Cluster && a.Reach == rbac.Others && !escapes
}

// Of returns the verdict on an account that has a workload or a write of Nodes, or that a release names.
func (v Verdict) Of(who cluster.Account) Account { return v.all[who] }

// Find returns the verdict on any service account. It returns false if no workload, binding or release mentions it.
func (v Verdict) Find(who cluster.Account) (Account, bool) {
	if a, found := v.all[who]; found {
		return a, true
	}
	return v.judge.account(who), slices.Contains(v.judge.Roles.Accounts(), who)
}

// All returns those accounts, in no order.
func (v Verdict) All() []Account { return slices.Collect(maps.Values(v.all)) }

// Judge gives the same verdict for the same snapshot. Its only error is a fault of the command's own files.
func Judge(s snapshot.Snapshot) (Verdict, error) {
	j, err := newJudge(s)
	if err != nil {
		return Verdict{}, err
	}
	v := Verdict{Accounts: []Account{}, Unread: s.Unread, Finder: j.finder, judge: j, all: map[cluster.Account]Account{}}
	accounts := sets.KeySet(s.Uses).Union(sets.KeySet(j.mounted))
	for _, r := range s.Releases {
		accounts.Insert(r.Accounts()...)
	}
	var groupNotes []string
	for _, who := range s.Roles.Accounts() {
		switch mayWrite := len(j.finder.Held(who).NodeWrites()) > 0; {
		case mayWrite && who.Name != "":
			accounts.Insert(who)
		case mayWrite:
			groupNotes = append(groupNotes, fmt.Sprintf("Every service account in %s may write Nodes, because a binding "+
				"grants that to their group. Bind the role only to those that need it.", cmp.Or(who.Namespace, "the cluster")))
		}
	}
	for who := range accounts {
		v.all[who] = j.account(who)
	}
	v.Notes = slices.Concat(s.Notes, groupNotes, j.unreadSecrets(), v.accept(s.Releases))
	for a := range maps.Values(v.all) {
		if len(a.Workloads)+len(a.Writes) > 0 {
			v.Accounts = append(v.Accounts, a)
		}
	}
	slices.SortFunc(v.Accounts, worstFirst)
	return v, nil
}

func worstFirst(a, b Account) int {
	// first puts the service accounts for which the test is true before the others.
	first := func(test func(Account) bool) int {
		order := []bool{true, false}
		return slices.Index(order, test(a)) - slices.Index(order, test(b))
	}
	states := []string{Unconfined, Audit, Confined, None}
	return cmp.Or(
		first(func(x Account) bool { return x.DaemonSet }),
		first(func(x Account) bool { return len(x.Workloads) > 0 }),
		first(func(x Account) bool { return x.Reach != rbac.Node && x.Accepted == "" }),
		b.Reach.Compare(a.Reach),
		slices.Index(states, a.Nodes)-slices.Index(states, b.Nodes),
		a.Compare(b.Account),
	)
}

// accept applies the releases' `accepted`, and returns a note for each entry that does not fit.
func (v Verdict) accept(releases []installed.Release) (notes []string) {
	for _, r := range releases {
		for _, entry := range r.Accepted {
			a, accepted := v.all[entry.Account], rbac.Reach(entry.Reach)
			problem := func(format string, args ...any) {
				notes = append(notes, fmt.Sprintf("Release %s accepts the reach %[3]s for %[2]s, ", r.Name, entry.Account, accepted)+fmt.Sprintf(format, args...))
			}
			switch {
			case !a.DaemonSet && (!a.Named || a.Reach == rbac.Node):
				problem("but no DaemonSet runs as that service account. Remove the entry from `accepted`.")
			case a.Reach == rbac.Node:
				problem("but it is limited to its own node. Remove the entry from `accepted`.")
			case a.Reach != accepted && accepted != rbac.Cluster:
				problem("but its reach is %s, so the entry does not apply. Fix the permissions, or change the entry.", a.Reach)
			default:
				if a.Reach == rbac.Others && accepted == rbac.Cluster {
					problem("but its reach is only others. Change the entry to that.")
				}
				a.Accepted = entry.Reason
				v.all[entry.Account] = a
			}
		}
	}
	return notes
}
