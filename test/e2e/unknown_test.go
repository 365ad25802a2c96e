//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// TestUnknownAgent follows docs/agents.md with the binary alone: no checkout, no audit log, and no Fluid.
func TestUnknownAgent(t *testing.T) {
	s := site{}.start(t)
	s.addSecondNode(t)
	s.run(t, "rm -rf manifests test chart")
	s.preamble = "AGENT=tools_tuner AGENT_NAMESPACE=tools AGENT_SELECTOR=agent=tuner\n"
	for _, name := range []string{"tuner", "renamed"} {
		s.CreateAccount(t, rig.Account{Namespace: "tools", Name: name})
		s.Grant(t, rig.Account{Namespace: "tools", Name: name}, []string{"nodes", "nodes/status"}, "patch")
	}
	s.deployAgent(t, "tuner", rig.Account{Namespace: "tools", Name: "tuner"}, driverImage, "exec agent")
	rollOut := func(t *testing.T) { s.run(t, "kubectl rollout status daemonset/tuner --namespace tools --timeout=3m") }
	rollOut(t)

	// theft is a write of another Node, with a token like that of the agent's pod.
	theft := func(t *testing.T, account string) error {
		thief := rig.Client(t, s.WithToken(s.Token(t, rig.Account{Namespace: "tools", Name: account}, "elsewhere")))
		return rig.PatchLabels(t, thief, secondNode, rig.Set("stolen"), rig.DryRun())
	}
	requireConfined := func(t *testing.T, account string) {
		denial, _ := policy.DenialOf(theft(t, account))
		require.Equal(t, policy.OwnNode, denial.Rule)
	}
	requireWorking := func(t *testing.T, label string) {
		for _, node := range []string{nodeName, secondNode, nodeName, secondNode} {
			before := s.Node(t, node).Labels[label]
			rig.Until(t, "another round on "+node, func() bool { return s.Node(t, node).Labels[label] != before })
		}
		require.Equal(t, []string{"0", "0"}, strings.Fields(s.Kubectl(t, "", "get", "pods", "-n", "tools", "-l", "agent=tuner", "-o", "jsonpath={..restartCount}")))
	}
	awaitWarning := func(t *testing.T, text string) {
		rig.Until(t, "a warning of "+text, func() bool {
			log, _ := s.shell("kubectl logs -n tools -l agent=tuner --tail=-1") // A pod may not have started.
			return strings.Contains(log, text)
		})
	}
	values := filepath.Join(s.workDir, "values.yaml")
	edit := func(t *testing.T, from, to string) {
		text := string(rig.Must(os.ReadFile(values))(t))
		require.Contains(t, text, from)
		rig.Replace(t, values, []byte(strings.Replace(text, from, to, 1)))
		s.follow(t, "apply")
	}
	const first, second = "tuner.example.com/round", "tuner.example.com/new"

	step(t, "from scan to enforce", func(t *testing.T) {
		out, err := s.shell(rig.ManualStep(t, "scan"))
		require.Error(t, err)
		require.Regexp(t, "others +tools/tuner", out)
		s.follow(t, "chart", "audit")
		// The other account has no pod yet, so scan takes it for a controller's.
		edit(t, "  except:\n    - tools/renamed\n", "")
		awaitWarning(t, "label "+first)
		awaitWarning(t, "condition Tuned")
		require.NoError(t, theft(t, "tuner"))

		s.follow(t, "logs", "learn", "apply")
		edit(t, "unlisted:\n  action: audit", "unlisted:\n  action: enforce")
		s.awaitCheck(t)
		require.Regexp(t, "node +tools/tuner", s.run(t, rig.ManualStep(t, "scan")))
		requireConfined(t, "tuner")
		requireWorking(t, first)
		denial, _ := policy.DenialOf(rig.PatchLabels(t, s.stealToken(t, "tools", "daemonset/tuner"), nodeName, rig.Set(second), metav1.PatchOptions{}))
		require.NotEmpty(t, denial.Rule, "a real pod's token gets no key that was not learned")
	})

	step(t, "the scheduled scan fails once a role is widened", func(t *testing.T) {
		image := "image: {repository: " + imageRepository + ", tag: " + imageVersion + "}\n"
		before := rig.Must(os.ReadFile(values))(t)
		rig.Replace(t, values, append([]byte(image+"scheduledScan: {enabled: true, schedule: '* * * * *'}\n"), before...))
		s.follow(t, "apply")
		s.follow(t, "scan-now")

		s.run(t, "kubectl create clusterrole wider --verb=get --resource=secrets\n"+
			"kubectl create clusterrolebinding wider --clusterrole=wider --serviceaccount=tools:tuner")
		const failedJobs = "kubectl get jobs -n nodeward-system -o jsonpath='{.items[?(@.status.failed==1)].metadata.name}'"
		var failed []string
		rig.Until(t, "the next Job to fail", func() bool {
			failed = strings.Fields(s.run(t, failedJobs))
			return len(failed) > 0
		})
		require.Regexp(t, "cluster +tools/tuner +reads Secrets", s.run(t, "kubectl logs -n nodeward-system job/"+failed[0]))

		s.run(t, "kubectl delete clusterrolebinding wider")
		rig.Replace(t, values, before)
		s.follow(t, "apply")
	})

	step(t, "an incident, and a new key", func(t *testing.T) {
		edit(t, "\nagents:", "\nauditOnly: true\nagents:")
		rig.Until(t, "the agent to be unblocked", func() bool { return theft(t, "tuner") == nil })
		s.run(t, "kubectl set env daemonset/tuner --namespace tools LABEL="+second)
		rollOut(t)
		awaitWarning(t, "label "+second)
		s.follow(t, "logs", "learn")
		edit(t, "auditOnly: true\n", "")
		require.Subset(t, strings.Fields(s.run(t, "cat values.yaml")), []string{first, second, "Tuned"})
		s.awaitCheck(t)
		requireConfined(t, "tuner")
		requireWorking(t, second)
	})

	step(t, "a renamed account", func(t *testing.T) {
		requireConfined(t, "renamed")
		s.run(t, "kubectl set serviceaccount daemonset/tuner renamed --namespace tools")
		rollOut(t)
		out, err := s.shell("nodeward check")
		require.Error(t, err)
		require.Contains(t, out, "An earlier revision of a DaemonSet ran as")
		edit(t, "name: tuner", "name: renamed")
		s.awaitCheck(t)
		requireConfined(t, "tuner")
		requireWorking(t, second)
	})

	step(t, "a reinstall without the file", func(t *testing.T) {
		before := s.run(t, "cat values.yaml")
		s.run(t, "helm uninstall nodeward --namespace nodeward-system; rm -r values.yaml chart")
		requireConfined(t, "renamed")
		s.follow(t, "chart", "audit", "apply")
		require.YAMLEq(t, before, s.run(t, "cat values.yaml"))
		s.awaitCheck(t)
		requireConfined(t, "renamed")
		requireWorking(t, second)
	})
}
