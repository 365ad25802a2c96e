package verdict

import (
	"slices"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

// Change is something that the user could do for one service account.
type Change struct {
	// Removed are the findings whose permissions RBAC would no longer grant.
	Removed []Finding
	// RestrictsNodes is true if the policy for Nodes would be enforced for the service account.
	RestrictsNodes bool
	// Objects are the entries of `objects` that would be enforced, besides any that are now.
	Objects chart.Resources
}

// ReachAfter returns the reach that the service account would have after the change. Accepted risks count too.
func (v Verdict) ReachAfter(who serviceaccount.Account, change Change) rbac.Reach {
	j := v.judge
	j.assumed = map[serviceaccount.Account]Change{who: change}
	risks := j.finder.DistinctRisks(who)
	if len(change.Removed) > 0 {
		// A risk that only repeats a removed one matters now, because another binding grants it.
		risks = slices.DeleteFunc(j.finder.Risks(who), change.removes)
	}
	extent := unacceptedExtent(j.findings(who, risks))
	if len(j.Unread) > 0 {
		extent.include(Extent{Reach: rbac.Unknown})
	}
	return extent.Reach
}

func (c Change) removes(r rbac.Risk) bool {
	return slices.ContainsFunc(c.Removed, func(f Finding) bool {
		return f.Grant.Binding == r.Grant.Binding && f.APIGroup == r.APIGroup && slices.Contains(f.Resources, r.Resource)
	})
}
