//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// prepareShell makes the shell's working directory, and does the setup that the manual asks of users of Helm 4.
func (s *site) prepareShell(t *testing.T) {
	s.workDir = rig.TempDir(t)
	rig.Run(t, "ln", "-s", rig.Root(t, "manifests"), rig.Root(t, "test"), s.workDir)
	if strings.HasPrefix(s.run(t, "helm version --short"), "v4") {
		s.run(t, "nodeward chart ./chart")
		s.preamble = rig.ManualStep(t, "helm-4")
	}
}

// shell runs a bash script as the cluster's administrator, and returns its standard output. The variables that the
// manual's commands use are set. The script stops at the first command that fails.
func (s *site) shell(script string) (string, error) {
	command := s.Command("bash", "-euc", s.preamble+script)
	command.Dir = s.workDir
	command.Env = append(command.Env,
		"IMAGE_REPOSITORY="+imageRepository,
		"IMAGE_TAG="+imageVersion,
		"FLUID_CHART="+driverChart(),
		"FLUID_VERSION=",
		"FLUID_REVISION="+s.fluidRevision,
		"KUBELET_KUBECONFIG="+s.kubeletKubeconfig,
		"KUBELET_CERT_DIR="+s.kubeletDir+"/pki",
	)
	return rig.Output(command)
}

// run is like shell, but fails the test if the script fails.
func (s *site) run(t *testing.T, script string) string {
	t.Helper()
	out, err := s.shell(script)
	require.NoError(t, err, "%s\n%s", script, out)
	return out
}

// awaitOutput repeats a script until its output matches the regular expression. The script's exit code does not
// matter, because the script may ask about a pod that has not started yet.
func (s *site) awaitOutput(t *testing.T, script, pattern string) {
	t.Helper()
	wanted := regexp.MustCompile(pattern)
	rig.Await(t, "output that matches "+pattern, func() error {
		output, err := s.shell(script)
		if wanted.MatchString(output) {
			return nil
		}
		return errors.Join(fmt.Errorf("`%s` printed:\n%s", script, output), err)
	})
}

// awaitCheck waits until `nodeward check` passes without a warning. A single run could fail only because the kubelet
// has not reported a pod's latest state yet.
func (s *site) awaitCheck(t *testing.T) {
	t.Helper()
	rig.Await(t, "nodeward check to pass without a warning", func() error {
		output, err := s.shell("nodeward check")
		if err == nil && !strings.Contains(output, "WARN") {
			return nil
		}
		return errors.Join(fmt.Errorf("`nodeward check` printed:\n%s", output), err)
	})
}

// writeChartAndValues writes ./chart and a new values.yaml as the manual does, and sets the mode in that file.
func (s *site) writeChartAndValues(t *testing.T, mode string) {
	s.run(t, "rm -rf chart values.yaml\n"+
		rig.ManualStep(t, "chart")+
		rig.ManualStep(t, "values")+
		"echo 'mode: "+mode+"' >>values.yaml")
}

// followManual runs the manual's code blocks that have these marks, exactly as they are written. A mark is the HTML
// comment above a block. If the manual shows a block's output, the real output must match it.
func (s *site) followManual(t *testing.T, marks ...string) {
	t.Helper()
	for _, mark := range marks {
		output := s.run(t, "exec 2>&1\n"+rig.ManualStep(t, mark))
		if rig.ManualHas(t, mark+" output") {
			rig.RequireShown(t, mark+" output", output)
		}
	}
}
