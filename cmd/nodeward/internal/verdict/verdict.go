// Package verdict decides how far each service account's token reaches beyond its node, and whether that is accepted.
//
// Judge is the entry point. It reads nothing but its arguments, and works in three steps for each service account:
//
//  1. The package rbac finds the risks that RBAC grants.
//  2. policies.go removes or narrows the risks that nodeward's enforced policies restrict.
//  3. tokens.go follows the risks that only give another credential, to what that credential can do.
//
// What remains are the service account's findings. The worst of them is its reach. acceptance.go then compares the
// findings with the user's `accepted`.
package verdict

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/accepted"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
)

// Verdict is the result for all service accounts.
type Verdict struct {
	// Accounts are the service accounts that have a workload, or may write Nodes. Those of DaemonSets come first. Among
	// them, those with a risk that is not accepted come first, and then the order is by reach.
	Accounts []Account
	// Unread is the input that could not be read. If there is any, the scan fails, even if every account passes.
	Unread []snapshot.Unread
	Notes  []string
	// Finder answers further questions about RBAC.
	Finder rbac.Finder

	// all also has the service accounts that only a release's values mention.
	all   map[serviceaccount.Account]Account
	judge judge
}

// Gate has the risks that the user accepts.
type Gate struct {
	Accepted []accepted.Entry
	// Now decides which entries have expired.
	Now time.Time
}

// GateOfReleases returns the gate with the entries that the snapshot's releases have recorded.
func GateOfReleases(s snapshot.Snapshot, now time.Time) Gate {
	gate := Gate{Now: now}
	for _, r := range s.Releases {
		gate.Accepted = append(gate.Accepted, r.Accepted...)
	}
	return gate
}

// Judge returns the same verdict for the same arguments. It fails only if the command's own data files are broken.
func Judge(s snapshot.Snapshot, gate Gate) (Verdict, error) {
	j, err := newJudge(s, gate)
	if err != nil {
		return Verdict{}, err
	}
	v := Verdict{Unread: s.Unread, Finder: j.finder, judge: j, all: map[serviceaccount.Account]Account{}}
	accounts, groupNotes := j.accountsToJudge()
	for who := range accounts {
		a := j.account(who)
		v.all[who] = a
		if len(a.Workloads) > 0 || len(a.NodeWrites) > 0 {
			v.Accounts = append(v.Accounts, a)
		}
	}
	slices.SortFunc(v.Accounts, worstFirst)
	v.Notes = slices.Concat(s.Notes, groupNotes, j.unreadSecretsNote(), v.unusedEntryNotes())
	return v, nil
}

// accountsToJudge also returns a note for each group of service accounts that may write Nodes.
func (j judge) accountsToJudge() (accounts sets.Set[serviceaccount.Account], groupNotes []string) {
	accounts = sets.KeySet(j.Uses).Union(sets.KeySet(j.tokenMountedBy))
	for _, r := range j.Releases {
		accounts.Insert(r.Accounts()...)
	}
	for _, who := range j.Roles.Accounts() {
		if len(rbac.NodeWritesAmong(j.finder.DistinctRisks(who))) == 0 {
			continue
		}
		if who.Name != "" {
			accounts.Insert(who)
			continue
		}
		groupNotes = append(groupNotes, fmt.Sprintf("Every service account in %s may write Nodes, because a binding "+
			"grants that to their group. Bind the role only to those that need it.", cmp.Or(who.Namespace, "the cluster")))
	}
	return accounts, groupNotes
}

// Of returns the result for a service account that has a workload, may write Nodes, or is listed in a release's
// values. For any other, it returns the zero value.
func (v Verdict) Of(who serviceaccount.Account) Account { return v.all[who] }

// Find returns the result for any service account. It returns false if no workload, binding or release mentions it.
func (v Verdict) Find(who serviceaccount.Account) (Account, bool) {
	if a, isJudged := v.all[who]; isJudged {
		return a, true
	}
	return v.judge.account(who), slices.Contains(v.judge.Roles.Accounts(), who)
}

// All returns the results that Of can return, in no particular order.
func (v Verdict) All() []Account { return slices.Collect(maps.Values(v.all)) }

// Findings returns all that the service account can do beyond its node, with the worst first. The verdict does not
// store them, because a role that is bound to a group can give thousands to each of thousands of service accounts.
func (v Verdict) Findings(who serviceaccount.Account) []Finding { return v.judge.allFindings(who) }

func worstFirst(a, b Account) int {
	// first puts the service accounts for which the test is true before the others.
	first := func(test func(Account) bool) int {
		order := []bool{true, false}
		return slices.Index(order, test(a)) - slices.Index(order, test(b))
	}
	states := []Restriction{Unrestricted, InAudit, Enforced, NoNodeWrites}
	return cmp.Or(
		first(Account.HasDaemonSet),
		first(func(x Account) bool { return len(x.Workloads) > 0 }),
		first(func(x Account) bool { return x.Unaccepted.Reach != rbac.Node }),
		b.Reach.Compare(a.Reach),
		slices.Index(states, a.Nodes)-slices.Index(states, b.Nodes),
		a.Compare(b.Account),
	)
}
