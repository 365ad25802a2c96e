// Package integration tests the chart and the binary against a real API server,
// with real pod-bound tokens.
package integration

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// Set once by TestMain. Tests keep apart by having Nodes of their own.
var (
	binary  string
	cluster *rig.Cluster
	// stock is the chart with its default values, which no test may change.
	stock *rig.Release
)

func TestMain(m *testing.M) {
	os.Exit(rig.Main(func(t rig.T) int {
		binary = rig.Nodeward(t, true)
		cluster = rig.StartCluster(t, rig.Options{})
		stock = cluster.Install(t, "")
		return m.Run()
	}))
}

const owned = "fluid.io/f-ml-data"

func requireDenied(t *testing.T, err error, rule policy.Rule) {
	t.Helper()
	denial, ok := policy.DenialOf(err)
	require.True(t, ok, "want a denial by rule %s, got: %v", rule, err)
	require.Equal(t, rule, denial.Rule, denial.Message)
}

func requireCode(t *testing.T, err error, code codes.Code, text string) {
	t.Helper()
	require.Equal(t, code.String(), status.Code(err).String(), err)
	require.ErrorContains(t, err, text)
}

func requireLabels(t *testing.T, node string, keys ...string) {
	t.Helper()
	labels := cluster.Node(t, node).Labels
	if len(keys) == 0 {
		require.Empty(t, labels)
	} else {
		require.Equal(t, rig.Labels(keys...), labels)
	}
}
