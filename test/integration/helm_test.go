package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/test/internal/rig"
)

func TestNotes(t *testing.T) {
	t.Parallel()
	const cache = "driver: {name: cache.example.com, serviceAccount: {name: cache}, labels: {prefixes: [cache.example.com/]"
	for values, want := range map[string]struct{ says, omits []string }{
		"{}":               {[]string{"certDir=/run/nodeward", "driver.transitionalGrant set to true", "stops new mounts"}, []string{"WARNING", "reuse-values", "manifests/"}},
		"mode: sidecar":    {[]string{"certDir=/var/lib/kubelet/pki", "HELM_PLUGINS"}, []string{"/run/nodeward", "plugin install"}},
		"mode: policyOnly": {[]string{"useNodeAuthorization=false", "kubeConfigFile=/etc/kubernetes/kubelet.conf"}, []string{"stops new mounts"}},

		cache + "}}":           {[]string{"still has these defaults for Fluid:\n  driver.labels.keys: fluid.io/efc-sessmgr\n"}, []string{"helm upgrade"}},
		cache + ", keys: []}}": {[]string{"nodeward.sock", "stops new mounts"}, []string{"luid"}},
	} {
		file := writeFile(t, values)
		_, notes, found := strings.Cut(rig.Must(cluster.Helm("install", "notes", rig.Chart(t), "--values", file, "--dry-run=server"))(t), "\nNOTES:\n")
		require.True(t, found)
		for _, text := range want.says {
			require.Contains(t, notes, text, values)
		}
		for _, text := range want.omits {
			require.NotContains(t, notes, text, values)
		}
	}
}
