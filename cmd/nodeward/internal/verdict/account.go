package verdict

import (
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
)

// Restriction says what nodeward's policies do with one kind of a service account's writes.
type Restriction string

// The values are those of the JSON output.
const (
	Unrestricted Restriction = "unconfined"
	InAudit      Restriction = "audit"
	Enforced     Restriction = "confined"
	// NoNodeWrites means that there is nothing to restrict, because RBAC allows no write to Nodes.
	NoNodeWrites Restriction = "none"
)

// Account describes what one service account's token can do beyond its own node.
type Account struct {
	serviceaccount.Account
	Reach rbac.Reach
	// MainReason describes the worst finding in a few words. It is "" if the reach is rbac.Node.
	MainReason string
	// Unaccepted is the extent of the findings that the user has not accepted.
	Unaccepted Extent
	// Acceptance is nil unless the service account has findings, and an entry in `accepted`.
	Acceptance *Acceptance

	// Workloads are all that run as the service account, or use a Secret with its token.
	Workloads []snapshot.Workload
	// DaemonSets are those of the Workloads that put the token on every node. Pods that run on most nodes count too,
	// whatever creates them.
	DaemonSets []snapshot.Workload
	// Profile is the name of the profile that fits its DaemonSets, or "".
	Profile string
	// IsFluid is true for the service account of Fluid's CSI plugin.
	IsFluid bool
	// IsNodeController is true if no DaemonSet uses the service account, and RBAC lets it write Nodes or use
	// nodes/proxy. An enforced `unlisted` denies those requests, unless they are for the node that the pod runs on.
	IsNodeController bool

	// IsListed is true if a release's values list the service account, as an agent or for the driver.
	IsListed bool
	// Entries say which of the installed values apply to the service account, such as agents.kured or unlisted.
	Entries []string
	// NodeWrites are the writes to Nodes that RBAC allows, and Nodes says whether a policy restricts them.
	NodeWrites []rbac.Request
	Nodes      Restriction
	// Objects is InAudit or Enforced if the service account has `objects`, and "" otherwise.
	Objects Restriction
	// ObjectLimits describes the enforced entries of its `objects`.
	ObjectLimits []string

	Notes []string
}

// HasDaemonSet reports whether the service account's token is on every node.
func (a Account) HasDaemonSet() bool { return len(a.DaemonSets) > 0 }

// IsShared reports whether both a DaemonSet and another kind of workload use the service account.
func (a Account) IsShared() bool { return a.HasDaemonSet() && len(a.Workloads) > len(a.DaemonSets) }

// AcceptedBecause returns the user's reason if all of the service account's findings are accepted, and "" otherwise.
func (a Account) AcceptedBecause() string {
	if a.Acceptance == nil || a.Unaccepted.Reach != rbac.Node {
		return ""
	}
	return a.Acceptance.Reason
}

// AcceptedUntil returns the last day on which the service account is accepted. It returns "" if it is not accepted, or
// is accepted for good.
func (a Account) AcceptedUntil() string {
	if a.AcceptedBecause() == "" {
		return ""
	}
	return a.Acceptance.Expires
}

// Passes reports whether the service account lets the scan pass. failOn is the lowest reach that fails it.
func (a Account) Passes(failOn rbac.Reach) bool {
	return !a.HasDaemonSet() || a.Unaccepted.IsTolerated(failOn)
}

// Extent says how far a permission goes.
type Extent struct {
	Reach rbac.Reach
	// Escapes is true if the permission leads to a write to Nodes that no policy restricts.
	Escapes bool
}

// IsTolerated reports whether the scan passes with this extent, even if the user has not accepted it. If only the
// reach cluster fails the scan, it still fails for a way to write other Nodes, which is what nodeward is for.
func (e Extent) IsTolerated(failOn rbac.Reach) bool {
	if e.Reach == rbac.Others {
		return failOn == rbac.Cluster && !e.Escapes
	}
	return e.Reach == rbac.Node
}

// include widens the extent so that it covers another.
func (e *Extent) include(other Extent) {
	if other.Reach.Compare(e.Reach) > 0 {
		e.Reach = other.Reach
	}
	e.Escapes = e.Escapes || other.Escapes
}

func extentOf(d *rbac.Danger) Extent {
	return Extent{Reach: d.Reach, Escapes: d.Reach == rbac.Cluster || d.Name == rbac.NodeWrites}
}
