package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/test/internal/rig"
)

func TestNotes(t *testing.T) {
	t.Parallel()
	const otherDriver = `
driver:
  name: cache.example.com
  serviceAccount: {name: cache}
  labels:
    prefixes: [cache.example.com/]
`
	for _, c := range []struct {
		values      string
		says, omits []string
	}{
		{
			values: "{}",
			says:   []string{"certDir=/run/nodeward", "driver.transitionalGrant set to true", "stops new mounts"},
			omits:  []string{"WARNING", "reuse-values", "manifests/"},
		},
		{
			values: "mode: sidecar",
			says:   []string{"certDir=/var/lib/kubelet/pki", "HELM_PLUGINS"},
			omits:  []string{"/run/nodeward", "plugin install"},
		},
		{
			values: "mode: policyOnly",
			says:   []string{"useNodeAuthorization=false", "kubeConfigFile=/etc/kubernetes/kubelet.conf"},
			omits:  []string{"stops new mounts"},
		},
		{
			values: otherDriver,
			says:   []string{"still has these defaults for Fluid:\n  driver.labels.keys: fluid.io/efc-sessmgr\n"},
			omits:  []string{"helm upgrade"},
		},
		{
			values: otherDriver + "    keys: []",
			says:   []string{"nodeward.sock", "stops new mounts"},
			omits:  []string{"luid"}, // This matches both Fluid and fluid.
		},
	} {
		file := writeFile(t, c.values)
		out := rig.Must(cluster.Helm("install", "notes", rig.Chart(t), "--values", file, "--dry-run=server"))(t)
		_, notes, found := strings.Cut(out, "\nNOTES:\n")
		require.True(t, found)
		for _, text := range c.says {
			require.Contains(t, notes, text, c.values)
		}
		for _, text := range c.omits {
			require.NotContains(t, notes, text, c.values)
		}
	}
}
