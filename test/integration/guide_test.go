package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// guide is a cluster with the example's agents, and the directory of someone who follows the manual.
type guide struct {
	site
	dir string
}

// try runs a script, and returns what it printed to both stdout and stderr.
func (g guide) try(t *testing.T, script string) (string, error) {
	command := g.Command("bash", "-euc", script)
	command.Dir = g.dir
	tools := []string{filepath.Dir(rig.Tool(t, "helm")), filepath.Dir(binary), os.Getenv("PATH")}
	command.Env = append(command.Env, "PATH="+strings.Join(tools, ":"))
	output, err := command.CombinedOutput()
	return string(output), err
}

// run runs the steps with these marks in one shell. They must succeed.
func (g guide) run(t *testing.T, marks ...string) string {
	t.Helper()
	var script string
	for _, mark := range marks {
		script += rig.ManualStep(t, mark)
	}
	output, err := g.try(t, script)
	require.NoError(t, err, "%s\n%s", script, output)
	return output
}

// runFailing runs a step that must fail.
func (g guide) runFailing(t *testing.T, mark string) string {
	t.Helper()
	output, err := g.try(t, rig.ManualStep(t, mark))
	require.Error(t, err, output)
	return output
}

func (g guide) values(t *testing.T) string {
	return string(rig.Must(os.ReadFile(filepath.Join(g.dir, "values.yaml")))(t))
}

func (g guide) write(t *testing.T, name, text string) {
	rig.Replace(t, filepath.Join(g.dir, name), []byte(text))
}

// labelAsTuner sets a label as the example's agent does, and returns the warnings that the agent would log.
func (g guide) labelAsTuner(t *testing.T, key string, options metav1.PatchOptions) (warnings string, err error) {
	var log strings.Builder
	config := g.WithToken(g.Token(t, rig.Account{Namespace: "tools", Name: "tuner"}, "worker-1"))
	config.WarningHandler = rest.NewWarningWriter(&log, rest.WarningWriterOptions{})
	err = rig.PatchLabels(t, rig.Client(t, config), "worker-1", rig.Set(key), options)
	return log.String(), err
}

const (
	tunersLabel    = "tuner.example.com/round"
	tunersNewLabel = "tuner.example.com/new"
)

func (g guide) awaitDenial(t *testing.T) (denial error) {
	rig.AwaitError(t, "a denial", func() error {
		_, denial = g.labelAsTuner(t, tunersNewLabel, rig.DryRun())
		return denial
	})
	return denial
}

func (g guide) awaitWarning(t *testing.T, key string) {
	rig.Await(t, "a warning", func() error {
		warnings, err := g.labelAsTuner(t, key, rig.DryRun())
		if err == nil && warnings == "" {
			return errors.New("the request was admitted without a warning")
		}
		return err
	})
}

// This test follows docs/agents.md and then docs/incidents.md, and compares the output that they show.
func TestTheGuideForAgents(t *testing.T) {
	t.Parallel()
	g := guide{site: newSite(t), dir: t.TempDir()}
	g.CreateNode(t, "worker-1", nil)
	g.CreateAccount(t, rig.Account{Namespace: "tools", Name: "tuner"})
	for _, name := range []string{"kured", "ebs-csi-node-sa", "cluster-autoscaler"} {
		g.CreateAccount(t, rig.Account{Namespace: "kube-system", Name: name})
	}
	g.Kubectl(t, "", "create", "--filename", rig.Root(t, "manifests/examples/agents.yaml"))

	g.putInAudit(t)
	g.learnAndEnforce(t)
	g.recoverFromDenial(t)
}

func (g guide) putInAudit(t *testing.T) {
	g.run(t, "chart")
	rig.RequireShown(t, "first-scan output", g.runFailing(t, "scan"))
	rig.RequireShown(t, "scan-one output", g.runFailing(t, "scan-one"))
	g.run(t, "audit")
	rig.RequireShown(t, "drafted values", g.values(t))
	g.run(t, "add-agents")
	rig.RequireShown(t, "drafted values", g.values(t))
	rig.RequireShown(t, "audit-apply output", g.run(t, "apply"))
}

func (g guide) learnAndEnforce(t *testing.T) {
	g.awaitWarning(t, tunersLabel)
	warnings, err := g.labelAsTuner(t, tunersLabel, metav1.PatchOptions{})
	require.NoError(t, err)
	rig.RequireShown(t, "warning output", warnings)

	drafted := g.values(t)
	rig.Await(t, "the write in the audit log", func() error {
		_, err := g.try(t, "cp "+g.AuditLog()+" audit.log\n"+rig.ManualStep(t, "learn-audit-log")+
			"grep "+tunersLabel+" values.yaml")
		return err
	})
	g.write(t, "values.yaml", drafted)

	g.write(t, "agent.log", warnings)
	rig.RequireShown(t, "tuner-learn output", g.run(t, "choose-agent", "learn"))
	g.write(t, "agent.log", "Started.\n")
	for _, agent := range []string{"kube-system_ebs-csi-node-sa", "kube-system_kured"} {
		output, err := g.try(t, "AGENT="+agent+"\n"+rig.ManualStep(t, "learn"))
		require.NoError(t, err, output)
		if agent == "kube-system_kured" {
			rig.RequireShown(t, "quiet-learn output", output)
		}
	}
	g.write(t, "values.yaml", strings.Replace(g.values(t), "action: audit", "action: enforce", 1))
	require.YAMLEq(t, rig.ManualStep(t, "enforced values"), g.values(t))
	g.run(t, "apply")
	rig.RequireShown(t, "last-scan output", g.runFailing(t, "scan"))

	reason := regexp.MustCompile(`reason: .*`)
	require.Contains(t, g.run(t, "accept"), reason.ReplaceAllString(rig.ManualStep(t, "accepted values"), `reason: ""`))
	g.write(t, "values.yaml", g.values(t)+rig.ManualStep(t, "accepted values"))
	g.run(t, "render-against-cluster", "apply", "scan")
}

func (g guide) recoverFromDenial(t *testing.T) {
	rig.RequireShown(t, "denial output", g.awaitDenial(t).Error())
	rig.RequireShown(t, "find-entry output", g.run(t, "find-entry"))
	for _, way := range []string{"unblock-one", "unblock-all"} {
		g.run(t, way)
		g.awaitWarning(t, tunersNewLabel)
		g.runFailing(t, "scan")
		g.run(t, "apply")
		require.ErrorContains(t, g.awaitDenial(t), "nodeward/label-key")
	}

	g.run(t, "unblock-one")
	g.write(t, "values.yaml", strings.Replace(g.values(t), "- "+tunersLabel, "- "+tunersLabel+
		"\n        - "+tunersNewLabel, 1))
	g.run(t, "apply", "scan")
	rig.Await(t, "the new label to be admitted without a warning", func() error {
		warnings, err := g.labelAsTuner(t, tunersNewLabel, metav1.PatchOptions{})
		if err == nil && warnings != "" {
			return fmt.Errorf("the request got these warnings: %s", warnings)
		}
		return err
	})
}
