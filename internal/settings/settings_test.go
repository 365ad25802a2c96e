package settings

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPrefixMatchesInAReservedDomainOnlyIfItIncludesTheDomain(t *testing.T) {
	labels := Labels{Prefixes: []string{"k", "node", "topology.kubernetes.io/r"}, Keys: []string{"k8s.io/named"}}
	wantOwned := map[string]bool{
		"kubernetes.io/hostname":                false,
		"k8s.io/a":                              false,
		"node-role.kubernetes.io/control-plane": false,
		"nodeward.io/policy-probe":              false,
		"topology.kubernetes.io/zone":           false,
		"topology.kubernetes.io/rack":           true,
		"k8s.io/named":                          true,
		"kubernetes.io.example.com/a":           true,
		"know-k8s.io/a":                         true,
		"kind":                                  true,
	}
	for key, owned := range wantOwned {
		require.Equal(t, owned, labels.Owns(key), key)
	}
}
