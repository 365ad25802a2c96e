//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

const (
	// tunerLabel is the label that test/agent sets by default.
	tunerLabel = "tuner.example.com/round"
	// newTunerLabel is the label that the agent sets after the test has reconfigured it.
	newTunerLabel = "tuner.example.com/new"
)

// unknownAgentTest is a site with two nodes, on which test/agent runs as the DaemonSet tools/tuner. nodeward has no
// profile for that agent. The agent first uses the service account "tuner", and later the service account "renamed".
type unknownAgentTest struct{ *site }

// TestUnknownAgent follows docs/agents.md with only the nodeward binary: it uses no checkout, audit log or Fluid.
func TestUnknownAgent(t *testing.T) {
	s := unknownAgentTest{site{}.start(t)}
	s.addSecondNode(t)
	s.run(t, "rm -rf manifests test chart")
	s.preamble = "AGENT=tools_tuner AGENT_NAMESPACE=tools AGENT_SELECTOR=agent=tuner\n"
	for _, name := range []string{"tuner", "renamed"} {
		s.CreateAccount(t, toolsAccount(name))
		s.Grant(t, toolsAccount(name), []string{"nodes", "nodes/status"}, "patch")
	}
	s.deployAgent(t, "tuner", toolsAccount("tuner"), driverImage, "exec agent")
	s.awaitAgentRollout(t)

	step(t, "from the first scan to enforce", s.testScanToEnforce)
	step(t, "the scheduled scan fails once the agent gets a dangerous permission", s.testScheduledScan)
	step(t, "enforcement is turned off to learn a new label, and then on again", s.testNewLabel)
	step(t, "the agent changes to another service account", s.testRenamedAccount)
	step(t, "a reinstall after the values file was lost", s.testReinstall)
}

func (s unknownAgentTest) testScanToEnforce(t *testing.T) {
	out, err := s.shell(rig.ManualStep(t, "scan"))
	require.Error(t, err)
	require.Regexp(t, "others +tools/tuner", out)

	s.followManual(t, "chart", "audit")
	// No pod uses the service account "renamed" yet, so the scan assumes that it belongs to a controller, and exempts it
	// from `unlisted`. The later steps need it to be restricted.
	s.editAndApplyValues(t, "  except:\n    - tools/renamed\n", "")
	s.awaitWarning(t, "label "+tunerLabel)
	s.awaitWarning(t, "condition Tuned")
	require.NoError(t, s.labelOtherNodeAs(t, "tuner"), "audit must deny nothing")

	s.followManual(t, "logs", "learn", "apply")
	s.editAndApplyValues(t, "unlisted:\n  action: audit", "unlisted:\n  action: enforce")
	s.awaitCheckThatWarnsOnlyOf(t, "renamed")
	require.Regexp(t, "node +tools/tuner", s.run(t, rig.ManualStep(t, "scan")))
	s.requireRestrictedToOwnNode(t, "tuner")
	s.requireAgentWorks(t, tunerLabel)

	thief := s.stealToken(t, "tools", "daemonset/tuner")
	denial, _ := policy.DenialOf(rig.PatchLabels(t, thief, nodeName, rig.Set(newTunerLabel), metav1.PatchOptions{}))
	require.NotEmpty(t, denial.Rule, "a real pod's token must not be able to set a label that was not learned")
}

const scheduledScanValues = `image:
  repository: {{.repository}}
  tag: {{.tag}}
scheduledScan:
  enabled: true
  schedule: '* * * * *'
`

func (s unknownAgentTest) testScheduledScan(t *testing.T) {
	originalValues := s.readValues(t)
	scanValues := render(t, scheduledScanValues, map[string]string{"repository": imageRepository, "tag": imageVersion})
	s.applyValues(t, scanValues+originalValues)
	s.followManual(t, "scan-now")

	s.run(t, "kubectl create clusterrole wider --verb=get --resource=secrets")
	s.run(t, "kubectl create clusterrolebinding wider --clusterrole=wider --serviceaccount=tools:tuner")
	report := s.run(t, "kubectl logs -n nodeward-system job/"+s.awaitFailedJob(t))
	require.Regexp(t, "cluster +tools/tuner +reads Secrets", report)

	s.run(t, "kubectl delete clusterrolebinding wider")
	s.applyValues(t, originalValues)
}

// awaitFailedJob waits until a Job in nodeward's namespace has failed, and returns the Job's name.
func (s unknownAgentTest) awaitFailedJob(t *testing.T) (name string) {
	rig.Await(t, "a Job of the scheduled scan to fail", func() error {
		jobs := rig.Must(s.BatchV1().Jobs("nodeward-system").List(t.Context(), metav1.ListOptions{}))(t)
		failedPodsByJob := map[string]int32{}
		for _, job := range jobs.Items {
			if job.Status.Failed == 1 {
				name = job.Name
				return nil
			}
			failedPodsByJob[job.Name] = job.Status.Failed
		}
		return fmt.Errorf("the Jobs and their numbers of failed pods are %v", failedPodsByJob)
	})
	return name
}

func (s unknownAgentTest) testNewLabel(t *testing.T) {
	s.editAndApplyValues(t, "\nagents:", "\nauditOnly: true\nagents:")
	rig.Await(t, "the policy to stop denying the agent", func() error { return s.labelOtherNodeAs(t, "tuner") })
	s.run(t, "kubectl set env daemonset/tuner --namespace tools LABEL="+newTunerLabel)
	s.awaitAgentRollout(t)
	s.awaitWarning(t, "label "+newTunerLabel)

	s.followManual(t, "logs", "learn")
	s.editAndApplyValues(t, "auditOnly: true\n", "")
	require.Subset(t, strings.Fields(s.readValues(t)), []string{tunerLabel, newTunerLabel, "Tuned"})
	s.awaitCheckThatWarnsOnlyOf(t, "renamed")
	s.requireRestrictedToOwnNode(t, "tuner")
	s.requireAgentWorks(t, newTunerLabel)
}

// testRenamedAccount also checks that `unlisted` restricts whichever of the two service accounts the values omit.
func (s unknownAgentTest) testRenamedAccount(t *testing.T) {
	s.requireRestrictedToOwnNode(t, "renamed")
	s.run(t, "kubectl set serviceaccount daemonset/tuner renamed --namespace tools")
	s.awaitAgentRollout(t)
	out, err := s.shell("nodeward check")
	require.Error(t, err)
	require.Contains(t, out, "An earlier revision of a DaemonSet ran as")

	s.editAndApplyValues(t, "name: tuner", "name: renamed")
	s.awaitCheckThatWarnsOnlyOf(t, "tuner")
	s.requireRestrictedToOwnNode(t, "tuner")
	s.requireAgentWorks(t, newTunerLabel)
}

// testReinstall checks that the policies stay after an uninstall, and that the scan recovers the values from them.
func (s unknownAgentTest) testReinstall(t *testing.T) {
	originalValues := s.readValues(t)
	s.run(t, "helm uninstall nodeward --namespace nodeward-system")
	s.run(t, "rm -r values.yaml chart")
	s.requireRestrictedToOwnNode(t, "renamed")

	s.followManual(t, "chart", "audit", "apply")
	require.YAMLEq(t, originalValues, s.readValues(t))
	s.awaitCheckThatWarnsOnlyOf(t, "tuner")
	s.requireRestrictedToOwnNode(t, "renamed")
	s.requireAgentWorks(t, newTunerLabel)
}

func toolsAccount(name string) rig.Account {
	return rig.Account{Namespace: "tools", Name: name}
}

func (s unknownAgentTest) awaitAgentRollout(t *testing.T) {
	s.run(t, "kubectl rollout status daemonset/tuner --namespace tools --timeout=3m")
}

// awaitCheckThatWarnsOnlyOf waits until `nodeward check` passes. Its one warning must be that `unlisted` restricts the
// service account which the agent does not use, because check takes that for a controller's.
func (s unknownAgentTest) awaitCheckThatWarnsOnlyOf(t *testing.T, unusedAccount string) {
	warning := `WARN +unlisted +RBAC lets the service account tools/` + unusedAccount
	s.awaitOutput(t, "nodeward check", `(?s)`+warning+`.*Passed\. The checks found 0 failures and 1 warning\.`)
}

// awaitWarning waits until the agent has logged a warning from the API server that contains the text.
func (s unknownAgentTest) awaitWarning(t *testing.T, text string) {
	s.awaitOutput(t, "kubectl logs -n tools -l agent=tuner --tail=-1", regexp.QuoteMeta(text))
}

// labelOtherNodeAs tries to label the second Node in a dry run. It uses a token of that service account which is bound
// to a pod on a different node.
func (s unknownAgentTest) labelOtherNodeAs(t *testing.T, accountName string) error {
	thief := rig.Client(t, s.WithToken(s.Token(t, toolsAccount(accountName), "elsewhere")))
	return rig.PatchLabels(t, thief, secondNode, rig.Set("stolen"), rig.DryRun())
}

func (s unknownAgentTest) requireRestrictedToOwnNode(t *testing.T, accountName string) {
	denial, _ := policy.DenialOf(s.labelOtherNodeAs(t, accountName))
	require.Equal(t, policy.OwnNode, denial.Rule)
}

// requireAgentWorks checks that the policy denies none of the agent's requests, on either node. The agent exits at its
// first error, so a denial would show as a restart.
func (s unknownAgentTest) requireAgentWorks(t *testing.T, label string) {
	// The agent updates its condition between two changes of its label, so two changes cover both kinds of request.
	for range 2 {
		s.awaitLabelChange(t, nodeName, label)
		s.awaitLabelChange(t, secondNode, label)
	}
	restartCounts := s.Kubectl(t, "", "get", "pods", "-n", "tools", "-l", "agent=tuner", "-o", "jsonpath={..restartCount}")
	require.Equal(t, []string{"0", "0"}, strings.Fields(restartCounts))
}

func (s unknownAgentTest) awaitLabelChange(t *testing.T, node, label string) {
	before := s.Node(t, node).Labels[label]
	rig.Await(t, "the agent to change its label on "+node, func() error {
		if value := s.Node(t, node).Labels[label]; value == before {
			return fmt.Errorf("the label %s still has the value %q", label, value)
		}
		return nil
	})
}

func (s unknownAgentTest) valuesFile() string {
	return filepath.Join(s.workDir, "values.yaml")
}

func (s unknownAgentTest) readValues(t *testing.T) string {
	return string(rig.Must(os.ReadFile(s.valuesFile()))(t))
}

// applyValues replaces the content of values.yaml, and upgrades the release as the manual does.
func (s unknownAgentTest) applyValues(t *testing.T, values string) {
	rig.Replace(t, s.valuesFile(), []byte(values))
	s.followManual(t, "apply")
}

// editAndApplyValues replaces the first occurrence of oldText in values.yaml, and upgrades the release.
func (s unknownAgentTest) editAndApplyValues(t *testing.T, oldText, newText string) {
	values := s.readValues(t)
	require.Contains(t, values, oldText)
	s.applyValues(t, strings.Replace(values, oldText, newText, 1))
}
