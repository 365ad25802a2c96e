// Package integration tests the chart and the binary against a real API server,
// with real pod-bound tokens.
package integration

import (
	"flag"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// TestMain sets these once. Tests that share the cluster do not disturb each other, because each has its own Nodes.
var (
	// binary is the path of nodeward.
	binary  string
	cluster *rig.Cluster
	// defaultRelease is the chart with its default values. No test may change it.
	defaultRelease *rig.Release
)

func TestMain(m *testing.M) {
	onlyVersionDependent := flag.Bool("version-dependent", false,
		"run only the tests that depend on the version of Kubernetes or Helm, whatever -run selects")
	os.Exit(rig.Main(func(t rig.T) int {
		flag.Parse()
		if *onlyVersionDependent {
			require.NoError(t, flag.Set("test.run", runPattern(versionDependentTests())))
		}
		binary = rig.Nodeward(t, true)
		cluster = rig.StartCluster(t, rig.Options{})
		defaultRelease = cluster.Install(t, "")
		return m.Run()
	}))
}

// ownedLabel is a Node label that the chart's default values allow the driver to set.
const ownedLabel = "fluid.io/f-ml-data"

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

// requireLabels fails unless the Node has exactly these labels, each with the value "true".
func requireLabels(t *testing.T, node string, keys ...string) {
	t.Helper()
	labels := cluster.Node(t, node).Labels
	if len(keys) == 0 {
		require.Empty(t, labels)
	} else {
		require.Equal(t, rig.Labels(keys...), labels)
	}
}
