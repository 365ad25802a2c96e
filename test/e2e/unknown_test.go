//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// TestUnknownAgent follows docs/agents.md, on a cluster without Fluid.
func TestUnknownAgent(t *testing.T) {
	s := site{}.start(t)
	s.addSecondNode(t)
	tuner := rig.Account{Namespace: "tools", Name: "tuner"}
	s.CreateAccount(t, tuner)
	s.Grant(t, tuner, []string{"nodes", "nodes/status"}, "patch")
	s.deployAgent(t, "tuner", tuner, driverImage, "exec agent")
	s.run(t, "kubectl rollout status daemonset/tuner --namespace tools --timeout=3m")
	pod := s.Kubectl(t, "", "get", "pods", "--namespace", "tools", "--field-selector", "spec.nodeName="+nodeName, "--output", "jsonpath={.items[0].metadata.name}")
	thief := s.stealToken(t, "tools", pod)

	out, err := s.shell(rig.ManualStep(t, "scan"))
	require.Error(t, err)
	require.Contains(t, out, "OTHERS      tools/tuner")
	require.NoError(t, rig.PatchLabels(t, thief, secondNode, rig.Set("stolen"), metav1.PatchOptions{}))

	s.follow(t, "audit")
	out, err = s.shell(rig.ManualStep(t, "scan"))
	require.Error(t, err)
	require.Contains(t, out, "its writes are in audit")
	rig.Until(t, "both of the agent's writes in the audit log", func() bool {
		return len(s.AuditOf(t, "nodeward-audit/labels")) > 0 && len(s.AuditOf(t, "nodeward-audit/conditions")) > 0
	})
	// A thief's write in audit must not become part of the profile.
	require.NoError(t, rig.PatchLabels(t, thief, secondNode, rig.Set("also-stolen"), metav1.PatchOptions{}))
	rig.Until(t, "that write in the audit log", func() bool { return len(s.AuditOf(t, "also-stolen")) > 0 })

	s.follow(t, "learn", "enforce")
	require.Contains(t, s.run(t, "cat learned.yaml"), "a write to another Node")
	require.Contains(t, s.run(t, rig.ManualStep(t, "scan")), "NODE        tools/tuner")
	s.run(t, upgrade+"--set unlisted.action=enforce")
	s.awaitCheck(t)

	const round = "tuner.example.com/round"
	for _, node := range []string{nodeName, secondNode, nodeName, secondNode} {
		before := s.Node(t, node).Labels[round]
		rig.Until(t, "another round on "+node, func() bool { return s.Node(t, node).Labels[round] != before })
	}
	require.Equal(t, []string{"0", "0"}, strings.Fields(s.Kubectl(t, "", "get", "pods", "--namespace", "tools", "--output", "jsonpath={..restartCount}")))

	denial, _ := policy.DenialOf(rig.PatchLabels(t, thief, secondNode, rig.Set(round), metav1.PatchOptions{}))
	require.Equal(t, policy.OwnNode, denial.Rule)
	denial, _ = policy.DenialOf(rig.PatchLabels(t, thief, nodeName, rig.Set("also-stolen"), metav1.PatchOptions{}))
	require.Equal(t, policy.LabelKey, denial.Rule)
}
