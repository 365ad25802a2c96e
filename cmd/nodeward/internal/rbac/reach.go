package rbac

import "slices"

// Reach says how far a permission, or a token, goes beyond its node.
type Reach string

// docs/concepts.md defines these.
const (
	Node    Reach = "node"
	Others  Reach = "others"
	Unknown Reach = "unknown"
	Cluster Reach = "cluster"
)

// Compare orders reaches from the nearest to the farthest. Unknown comes just before Cluster, because it may turn
// out to be Cluster, but nothing worse.
func (r Reach) Compare(other Reach) int {
	order := []Reach{Node, Others, Unknown, Cluster}
	return slices.Index(order, r) - slices.Index(order, other)
}
