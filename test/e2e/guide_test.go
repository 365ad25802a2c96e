//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestGuide runs docs/fluid.md, modes.md and rollback.md while a pod reads: to each mode and back, and from both starting points.
func TestGuide(t *testing.T) {
	s := site{}.start(t)
	s.installDriver(t, "--set csi.kubelet.kubeConfigFile="+s.kubeletKubeconfig)
	r := s.newReader(t, s.newDataset(t)).requireReading(t)
	s.follow(t, "prepare")
	works := func(t *testing.T) {
		s.requireMounts(t)
		r.requireReading(t)
	}
	move := func(from, mode string, there, back []string) {
		step(t, from+" to "+mode, func(t *testing.T) {
			s.revision = strings.TrimSpace(s.run(t, "helm history fluid | tail -n 1 | cut -f 1"))
			s.choose(t, mode)
			s.follow(t, "install", "fluid-today")
			s.follow(t, there...)
			s.follow(t, "verify")
			works(t)
			s.follow(t, back...)
			works(t)
		})
	}
	keepPolicy := func(t *testing.T) {
		s.choose(t, "policyOnly")
		s.follow(t, "upgrade")
	}

	move("kubelet's kubeconfig", "daemonset", []string{"fluid-daemonset"}, []string{"fluid-back", "uninstall"})
	move("kubelet's kubeconfig", "policyOnly", []string{"fluid-policyOnly"}, []string{"grant-on", "fluid-back", "upgrade", "uninstall", "delete-policy"})

	s.installDriver(t, "--set csi.useNodeAuthorization=false")
	move("own rights", "sidecar", []string{"fluid-sidecar"}, []string{"fluid-back"})
	keepPolicy(t)
	s.follow(t, "uninstall", "delete-policy")

	step(t, "from mode to mode", func(t *testing.T) {
		s.choose(t, "daemonset")
		s.follow(t, "install", "grant-on", "fluid-daemonset", "upgrade", "verify", "diagnose")
		works(t)
		s.follow(t, "fluid-policyOnly")
		keepPolicy(t)
		s.choose(t, "sidecar")
		s.follow(t, "grant-on", "fluid-sidecar", "upgrade", "verify")
		works(t)
		// An upgrade that forgets the post-renderer must bring back the kubelet's kubeconfig, and not that of the first move.
		require.NotContains(t, s.run(t, "helm get values fluid"), "/run/nodeward")
		s.run(t, `helm upgrade fluid "$FLUID_CHART" --reuse-values`)
		s.awaitDriver(t)
		works(t)
		s.follow(t, "fluid-policyOnly")
		keepPolicy(t)
		s.follow(t, "verify")
		works(t)
		s.follow(t, "uninstall", "delete-policy")
	})
	step(t, "install.yaml", func(t *testing.T) {
		s.follow(t, "without-helm", "fluid-daemonset", "verify")
		works(t)
		_, err := s.shell("nodeward check --pre-uninstall")
		require.Error(t, err)
	})
}
