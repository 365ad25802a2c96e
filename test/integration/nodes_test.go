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

func TestNodes(t *testing.T) {
	t.Parallel()
	s := newSoundSite(t, rig.Options{})
	reader := s.reader(t)
	for _, name := range []string{"live", "wanted", "terminating"} {
		s.CreatePV(t, rig.PV{Name: name, Attributes: rig.KeyAttribute("fluid.io/f-" + name), Claim: &corev1.ObjectReference{Namespace: "default", Name: name}})
	}
	s.Kubectl(t, "", "delete", "pv", "terminating", "--wait=false") // No controller removes its finalizer.
	s.CreateAccount(t, rig.Account{Namespace: "default", Name: "default"})
	pending := func(node, claim string) {
		s.Kubectl(t, "", "run", node+"-"+claim, "--image=none", "--overrides",
			fmt.Sprintf(`{"spec":{"nodeName":%q,"volumes":[{"name":"data","persistentVolumeClaim":{"claimName":%q}}]}}`, node, claim))
	}

	fuse := func(node, ready string) {
		s.Kubectl(t, "", "run", "fuse-"+node, "--image=none", "--overrides", fmt.Sprintf(`{"spec":{"nodeName":%q,"nodeSelector":{"fluid.io/f-live":"true"}}}`, node))
		s.Kubectl(t, "", "patch", "pod", "fuse-"+node, "--subresource=status", "--patch", fmt.Sprintf(`{"status":{"conditions":[{"type":"Ready","status":%q}]}}`, ready))
	}
	fuse("a-sound", "True")
	fuse("leaked", "True")
	fuse("full", "False")
	s.CreateNode(t, "no-fuse", rig.Labels("fluid.io/f-live"))

	s.CreateNode(t, "a-sound", rig.Labels("fluid.io/f-live"))
	pending("a-sound", "wanted")
	s.CreateNode(t, "full", rig.Labels("fluid.io/f-live"))
	s.Annotate(t, "full", policy.MaxLabelsAnnotation, "1")
	pending("full", "live")
	pending("full", "wanted")
	s.CreateNode(t, "leaked", rig.Labels(append(rig.Keys("fluid.io/f-gone", 40), "fluid.io/f-terminating", "fluid.io/f-live")...))
	s.CreateNode(t, "missing", nil)
	s.addPod(t, "csi-nodeplugin-fluid", "missing")
	s.CreateNode(t, "no-image", nil)
	pod := s.addPod(t, "nodeward", "no-image")
	waiting := func(name, reason string) []corev1.ContainerStatus {
		return []corev1.ContainerStatus{{Name: name, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}}}
	}
	pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses = waiting("prepare", "ImagePullBackOff"), waiting("nodeward", "PodInitializing")
	rig.Must(s.CoreV1().Pods(s.Name).UpdateStatus(t.Context(), pod, metav1.UpdateOptions{}))(t)
	s.CreateNode(t, "typo", nil)
	s.Annotate(t, "typo", policy.MaxLabelsAnnotation, "1k")
	s.CreateNode(t, "windows", map[string]string{"kubernetes.io/os": "windows"})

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
		rows = append(rows, fmt.Sprintf("%s %s %d/%d %d", n.Name, n.Sidecar, n.Labels, n.MaxLabels, len(n.Problems)))
	}
	require.Equal(t, []string{
		"full none 1/1 3", "leaked none 42/1000 41", "missing missing 0/1000 1", "no-fuse none 1/1000 1", "no-image not-ready 0/1000 1", "typo none 0/0 1",
		"a-sound none 1/1000 0", s.node + " ready 0/1000 0",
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
