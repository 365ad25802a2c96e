//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// shell runs commands as an operator with the manual's variables set.
func (s *site) shell(script string) (string, error) {
	command := s.Command("bash", "-euc", s.preamble+script)
	command.Dir = s.workDir
	command.Env = append(command.Env, "IMAGE_REPOSITORY="+imageRepository, "IMAGE_TAG="+imageVersion,
		"FLUID_CHART="+driverChart(), "FLUID_VERSION=", "FLUID_REVISION="+s.revision,
		"KUBELET_KUBECONFIG="+s.kubeletKubeconfig, "KUBELET_CERT_DIR="+s.kubeletDir+"/pki")
	return rig.Output(command)
}

func (s *site) run(t *testing.T, script string) string {
	t.Helper()
	out, err := s.shell(script)
	require.NoError(t, err, "%s\n%s", script, out)
	return out
}

// choose writes the chart and the values file as the guide does, with that mode.
func (s *site) choose(t *testing.T, mode string) {
	s.run(t, "rm -rf chart values.yaml\n"+rig.ManualStep(t, "chart")+rig.ManualStep(t, "values")+"echo 'mode: "+mode+"' >>values.yaml")
}

// follow runs those steps as they are written, and compares their output with what the manual shows.
func (s *site) follow(t *testing.T, marks ...string) {
	t.Helper()
	for _, mark := range marks {
		output := s.run(t, "exec 2>&1\n"+rig.ManualStep(t, mark))
		if rig.ManualHas(t, mark+" output") {
			rig.RequireShown(t, mark+" output", output)
		}
	}
}
