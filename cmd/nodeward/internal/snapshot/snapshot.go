// Package snapshot reads all that a verdict depends on: the workloads, the RBAC objects and nodeward's policies. It
// reads them from a cluster or from manifests, and the result has the same form for both.
package snapshot

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/kinds"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

// Snapshot says what runs as each service account, with which RBAC permissions, and under which policies.
type Snapshot struct {
	// Live is true if the snapshot is of a whole cluster. Manifests may lack objects that their cluster has.
	Live bool
	// Uses has the service accounts that some workload runs as.
	Uses     map[serviceaccount.Account]*Use
	Roles    rbac.Index
	Releases []installed.Release
	// DefinedAccounts has the ServiceAccount objects in manifests. Their namespace may be empty.
	DefinedAccounts sets.Set[serviceaccount.Account]
	// Secrets has the Secrets that have been seen. The value is the name of the service account whose token the
	// Secret contains, or "".
	Secrets map[types.NamespacedName]string
	// HasAllTokens is true if no Secret that Secrets lacks contains a token.
	HasAllTokens bool
	// Unread has the parts of the input that could not be read, and that may contain workloads or permissions.
	Unread []Unread
	// Notes describe the parts of the input that were skipped without such a risk.
	Notes []string
	// OldestVersion is the oldest version among a cluster's API server and kubelets. It is read only if some agent's fix
	// depends on it, and is nil if it could not be.
	OldestVersion *version.Version
	// Chart is the chart that is built into this command.
	Chart chart.Chart

	kinds kinds.Catalog
}

// Unread is a part of the input that could not be judged.
type Unread struct {
	What string `json:"what"`
	// Why continues a sentence that starts with What.
	Why string `json:"why"`
	Fix string `json:"cure"`
}

func (u Unread) String() string { return u.What + " " + u.Why + ". " + u.Fix }

func newSnapshot(roles rbac.Index) (s Snapshot, err error) {
	s = Snapshot{
		Uses:            map[serviceaccount.Account]*Use{},
		Roles:           roles,
		DefinedAccounts: sets.New[serviceaccount.Account](),
		Secrets:         map[types.NamespacedName]string{},
	}
	if s.kinds, err = kinds.Load(); err != nil {
		return s, err
	}
	s.Chart, err = chart.Load()
	return s, err
}

// AgentConfigs returns the names of the ConfigMaps that DaemonSets use, by namespace.
func (s Snapshot) AgentConfigs() map[string]sets.Set[string] {
	byNamespace := map[string]sets.Set[string]{}
	for who, use := range s.Uses {
		if len(use.ConfigMaps) > 0 {
			byNamespace[who.Namespace] = byNamespace[who.Namespace].Union(use.ConfigMaps)
		}
	}
	return byNamespace
}
