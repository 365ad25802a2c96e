//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestGuide runs docs/install.md while a pod reads: to each mode and back, and from both starting points.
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
			s.mode, s.revision = mode, strings.TrimSpace(s.run(t, "helm history fluid | tail -n 1 | cut -f 1"))
			s.follow(t, "install")
			s.follow(t, there...)
			s.follow(t, "verify")
			works(t)
			s.follow(t, back...)
			works(t)
		})
	}

	move("kubelet's kubeconfig", "daemonset", []string{"fluid-daemonset"}, []string{"fluid-back", "uninstall"})
	move("kubelet's kubeconfig", "policyOnly", []string{"fluid-policyOnly"}, []string{"grant-on", "fluid-back", "grant-off", "uninstall", "delete-policy"})

	s.installDriver(t, "--set csi.useNodeAuthorization=false")
	move("own rights", "sidecar", []string{"fluid-sidecar"}, []string{"fluid-back", "keep-policy", "uninstall", "delete-policy"})

	step(t, "from mode to mode", func(t *testing.T) {
		s.mode = "daemonset"
		s.follow(t, "install", "grant-on", "fluid-daemonset", "grant-off", "verify")
		works(t)
		s.follow(t, "fluid-policyOnly", "keep-policy")
		s.run(t, upgrade+"--set mode=sidecar")
		s.follow(t, "grant-on", "fluid-sidecar", "grant-off", "verify")
		works(t)
		// An upgrade that forgets the post-renderer must bring back the kubelet's kubeconfig, and not that of the first move.
		require.NotContains(t, s.run(t, "helm get values fluid"), "/run/nodeward")
		s.run(t, `helm upgrade fluid "$FLUID_CHART" --reuse-values`)
		s.awaitDriver(t)
		works(t)
		s.follow(t, "fluid-policyOnly", "keep-policy", "verify")
		works(t)
		s.follow(t, "uninstall", "delete-policy")
	})
	step(t, "the README", func(t *testing.T) {
		s.follow(t, "quick-install", "fluid-daemonset", "verify")
		works(t)
		s.follow(t, "fluid-policyOnly", "keep-policy", "uninstall", "delete-policy")
	})
	step(t, "install.yaml", func(t *testing.T) {
		s.follow(t, "without-helm", "fluid-daemonset", "verify")
		works(t)
		_, err := s.shell("nodeward check --pre-uninstall")
		require.Error(t, err)
	})
}
