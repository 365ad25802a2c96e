package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// onOneLine joins the lines of a page, so that a test does not depend on where they break.
func onOneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func requireWrapped(t *testing.T, text string) {
	t.Helper()
	for line := range strings.SplitSeq(text, "\n") {
		require.LessOrEqual(t, len(line), 80, line)
	}
}

// addPendingPod creates a pod on the node that waits for the claim's volume.
func (s site) addPendingPod(t *testing.T, node, claim string) {
	spec := fmt.Sprintf(`{"spec":{"nodeName":%q,"volumes":[{"name":"data","persistentVolumeClaim":{"claimName":%q}}]}}`,
		node, claim)
	s.Kubectl(t, "", "run", node+"-"+claim, "--image=none", "--overrides", spec)
}

// addFUSEPod creates the pod that the label fluid.io/f-live starts on the node.
func (s site) addFUSEPod(t *testing.T, node string, ready corev1.ConditionStatus) {
	spec := fmt.Sprintf(`{"spec":{"nodeName":%q,"nodeSelector":{"fluid.io/f-live":"true"}}}`, node)
	status := fmt.Sprintf(`{"status":{"conditions":[{"type":"Ready","status":%q}]}}`, ready)
	s.Kubectl(t, "", "run", "fuse-"+node, "--image=none", "--overrides", spec)
	s.Kubectl(t, "", "patch", "pod", "fuse-"+node, "--subresource=status", "--patch", status)
}

func waitingContainer(name, reason string) []corev1.ContainerStatus {
	state := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}
	return []corev1.ContainerStatus{{Name: name, State: state}}
}

// addNodesWithProblems creates a Node for each problem that `nodeward nodes` reports, and two Nodes that have none.
func (s site) addNodesWithProblems(t *testing.T) {
	for _, name := range []string{"live", "wanted", "terminating"} {
		s.CreatePV(t, rig.PV{
			Name:       name,
			Attributes: rig.KeyAttribute("fluid.io/f-" + name),
			Claim:      &corev1.ObjectReference{Namespace: "default", Name: name},
		})
	}
	s.Kubectl(t, "", "delete", "pv", "terminating", "--wait=false") // No controller removes its finalizer.
	s.CreateAccount(t, rig.Account{Namespace: "default", Name: "default"})

	// This name comes first in the alphabet, but the report must put the Nodes with problems first.
	s.CreateNode(t, "a-healthy", rig.Labels("fluid.io/f-live"))
	s.addFUSEPod(t, "a-healthy", corev1.ConditionTrue)
	s.addPendingPod(t, "a-healthy", "wanted")

	s.CreateNode(t, "no-fuse", rig.Labels("fluid.io/f-live"))

	s.CreateNode(t, "full", rig.Labels("fluid.io/f-live"))
	s.Annotate(t, "full", policy.MaxLabelsAnnotation, "1")
	s.addFUSEPod(t, "full", corev1.ConditionFalse)
	s.addPendingPod(t, "full", "live")
	s.addPendingPod(t, "full", "wanted")

	leakedLabels := append(rig.Keys("fluid.io/f-gone", 40), "fluid.io/f-terminating")
	s.CreateNode(t, "leaked", rig.Labels(append(leakedLabels, "fluid.io/f-live")...))
	s.addFUSEPod(t, "leaked", corev1.ConditionTrue)

	s.CreateNode(t, "missing", nil)
	s.addPod(t, "csi-nodeplugin-fluid", "missing")

	s.CreateNode(t, "no-image", nil)
	pod := s.addPod(t, "nodeward", "no-image")
	pod.Status.InitContainerStatuses = waitingContainer("prepare", "ImagePullBackOff")
	pod.Status.ContainerStatuses = waitingContainer("nodeward", "PodInitializing")
	rig.Must(s.CoreV1().Pods(s.Name).UpdateStatus(t.Context(), pod, metav1.UpdateOptions{}))(t)

	s.CreateNode(t, "typo", nil)
	s.Annotate(t, "typo", policy.MaxLabelsAnnotation, "1k")

	s.CreateNode(t, "windows", map[string]string{"kubernetes.io/os": "windows"})
}

func TestNodes(t *testing.T) {
	t.Parallel()
	s := newHealthySite(t)
	reader := s.reader(t)
	s.addNodesWithProblems(t)

	var report struct {
		Nodes []struct {
			Name, Sidecar     string
			Labels, MaxLabels int
			Problems          []struct{ Kind, Name, Reason string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(rig.Must(s.nodeward("", "nodes", "-o", "json", reader))(t)), &report))
	var rows []string
	for _, n := range report.Nodes {
		rows = append(rows,
			fmt.Sprintf("%s: sidecar=%s labels=%d/%d problems=%d", n.Name, n.Sidecar, n.Labels, n.MaxLabels, len(n.Problems)))
	}
	require.Equal(t, []string{
		"full: sidecar=none labels=1/1 problems=3",
		"leaked: sidecar=none labels=42/1000 problems=41",
		"missing: sidecar=missing labels=0/1000 problems=1",
		"no-fuse: sidecar=none labels=1/1000 problems=1",
		"no-image: sidecar=not-ready labels=0/1000 problems=1",
		"typo: sidecar=none labels=0/0 problems=1",
		"a-healthy: sidecar=none labels=1/1000 problems=0",
		s.node + ": sidecar=ready labels=0/1000 problems=0",
	}, rows)

	text := rig.Must(s.nodeward("", "nodes", reader))(t)
	for _, want := range []string{
		"Problems on full - ",
		"pod default/full-wanted cannot start, because its volume needs a Node label that is not allowed: " +
			"nodeward.io/max-labels on this Node is 1",
		"label fluid.io/f-gone0 belongs to a volume that is deleted",
		"cleanPolicy OnDemand",
		"has 36 more problems",
		"The container prepare is waiting with the reason ImagePullBackOff",
		`is "1k"`,
		"should start a FUSE pod on this node, but there is none",
		"The FUSE pod that the label fluid.io/f-live starts on this node is not ready",
	} {
		require.Contains(t, onOneLine(text), want)
	}
	requireWrapped(t, text)
	require.True(t, strings.HasSuffix(text, "\nProblems were found on 6 of 8 Linux Nodes.\n"), text)
	s.Upgrade(t, `driver: {volumes: {keyPrefix: ""}}`)
	text = rig.Must(s.nodeward("", "nodes", reader))(t)
	require.NotContains(t, onOneLine(text), "is deleted", "without a prefix, no label is known to stand for a volume")
	_, err := s.nodeward("", "nodes", "--as", "nobody")
	require.ErrorContains(t, err, "extras/reader.yaml")
}
