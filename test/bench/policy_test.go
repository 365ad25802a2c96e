//go:build linux

package bench

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// BenchmarkPolicyCost measures how much time the policies add to typical patches of Nodes and pods.
//
// It uses two clusters, one with the chart and one without. Each patch goes to both in a random order, so that both see
// the same noise. Halfway, the clusters swap roles, which cancels any difference between their processes.
func BenchmarkPolicyCost(b *testing.B) {
	for _, action := range []string{"enforce", "audit"} {
		b.Run(action, func(b *testing.B) {
			hideTimePerOp(b)
			values := rig.AllAgents(b, action) + "unlisted: {action: " + action + "}"
			first := newComparedCluster(b)
			second := newComparedCluster(b)
			times := map[string]*policyTimes{}
			for name := range first.patches {
				times[name] = &policyTimes{}
			}

			measurePatches(b, times, values, first, second)
			measurePatches(b, times, values, second, first)
			for name, measured := range times {
				reportComparison(b, name, measured.withPolicy, measured.withoutPolicy)
			}
		})
	}
}

// comparedCluster is one of the two clusters of BenchmarkPolicyCost.
type comparedCluster struct {
	// release is installed only during one half of the benchmark.
	release *rig.Release
	// patches has each kind of patch, by the name of its metrics.
	patches map[string]repeatablePatch
}

// repeatablePatch sends one patch. The patch differs from that of the previous round, so that it is a real change.
type repeatablePatch func(round int) error

// policyTimes has the times of one kind of patch.
type policyTimes struct {
	withPolicy    samples
	withoutPolicy samples
}

func newComparedCluster(b *testing.B) comparedCluster {
	release := rig.StartCluster(b, rig.Options{Durable: true, NoAudit: true}).NewRelease(b)
	return comparedCluster{release: release, patches: typicalPatches(b, release)}
}

// measurePatches installs the chart in the cluster withPolicy, measures every kind of patch in both clusters, and
// removes the chart again.
func measurePatches(b *testing.B, times map[string]*policyTimes, values string, withPolicy, without comparedCluster) {
	withPolicy.release.Upgrade(b, values)
	withPolicy.release.AwaitPolicy(b, true)
	for round := range 600 {
		for name, measured := range times {
			inRandomOrder(
				func() { measured.withPolicy.measure(b, func() error { return withPolicy.patches[name](round) }) },
				func() { measured.withoutPolicy.measure(b, func() error { return without.patches[name](round) }) },
			)
		}
	}
	withPolicy.release.Remove()
	withPolicy.release.AwaitPolicy(b, false)
}

// typicalPatches returns the patches that several kinds of client often send. Each patch goes to an object of its own.
// In the names, a bystander is a client to which no policy for that resource applies.
func typicalPatches(b *testing.B, release *rig.Release) map[string]repeatablePatch {
	detectorAccount := rig.Account{Namespace: "kube-system", Name: "node-problem-detector"}
	for _, account := range []rig.Account{detectorAccount, release.Driver} {
		release.CreateAccount(b, account)
		release.Grant(b, account, []string{"nodes", "nodes/status"}, "patch")
	}
	multusAccount := rig.Account{Namespace: "kube-system", Name: "multus"}
	release.CreateAccount(b, multusAccount)
	release.Grant(b, multusAccount, []string{"pods/status"}, "patch")

	adminNode := createLargeNode(b, release.Cluster)
	kubeletNode := createLargeNode(b, release.Cluster)
	agentNode := createLargeNode(b, release.Cluster)
	driverNode := createLargeNode(b, release.Cluster)

	clientOn := func(node string, account rig.Account) kubernetes.Interface {
		return rig.Client(b, release.WithToken(release.Token(b, account, node)))
	}
	newKubeletClient := func() kubernetes.Interface { return rig.Client(b, release.AsKubelet(b, kubeletNode)) }
	admin := release.Interface
	return map[string]repeatablePatch{
		"pod-bystander": podStatusPatch(b, newKubeletClient(), createPod(b, release, kubeletNode)),
		"pod-agent":     podStatusPatch(b, clientOn(agentNode, multusAccount), createPod(b, release, agentNode)),
		"bystander":     nodeConditionPatch(b, admin, adminNode, "Ready"),
		"kubelet":       nodeConditionPatch(b, newKubeletClient(), kubeletNode, "Ready"),
		"agent":         nodeConditionPatch(b, clientOn(agentNode, detectorAccount), agentNode, "KernelDeadlock"),
		"driver":        nodeLabelPatch(b, clientOn(driverNode, release.Driver), driverNode),
	}
}

// conditionPatch returns a patch of the status of a Node or a pod. The condition's message is the round's number.
func conditionPatch(condition string, round int) []byte {
	return fmt.Appendf(nil, `{"status":{"conditions":[{"type":%q,"status":"False","message":"%d"}]}}`, condition, round)
}

func podStatusPatch(b *testing.B, client kubernetes.Interface, pod *corev1.Pod) repeatablePatch {
	return func(round int) error {
		_, err := client.CoreV1().Pods(pod.Namespace).Patch(b.Context(), pod.Name,
			types.StrategicMergePatchType, conditionPatch("Ready", round), metav1.PatchOptions{}, "status")
		return err
	}
}

func nodeConditionPatch(b *testing.B, client kubernetes.Interface, node, condition string) repeatablePatch {
	return func(round int) error {
		_, err := client.CoreV1().Nodes().Patch(b.Context(), node,
			types.StrategicMergePatchType, conditionPatch(condition, round), metav1.PatchOptions{}, "status")
		return err
	}
}

// nodeLabelPatch sets a label in the even rounds, and removes it in the odd rounds.
func nodeLabelPatch(b *testing.B, client kubernetes.Interface, node string) repeatablePatch {
	change := changeByPatch(b, client, node)
	return func(round int) error {
		if round%2 == 0 {
			return change(rig.Set(toggledLabel))
		}
		return change(rig.Remove(toggledLabel))
	}
}

// realisticNode returns a Node with these labels, 50 images and the conditions that a kubelet reports.
func realisticNode(name string, labels map[string]string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
	for i, image := range rig.Keys("registry.example.com/team/image-", 50) {
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{
			Names:     []string{fmt.Sprintf("%s@sha256:%064d", image, i), image + ":v1"},
			SizeBytes: 1 << 28,
		})
	}
	node.Status.Conditions = []corev1.NodeCondition{
		{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse},
		{Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse},
		{Type: corev1.NodePIDPressure, Status: corev1.ConditionFalse},
		{Type: corev1.NodeReady, Status: corev1.ConditionFalse},
	}
	return node
}

// createLargeNode creates a realistic Node with 100 labels, and returns its name.
func createLargeNode(b *testing.B, cluster *rig.Cluster) string {
	labels := unrelatedLabels(99)
	labels[corev1.LabelOSStable] = "linux"
	node := realisticNode(rig.Name("node"), labels)
	rig.Must(cluster.CoreV1().Nodes().Create(b.Context(), node, metav1.CreateOptions{FieldManager: "kubelet"}))(b)
	return node.Name
}

// createPod creates a pod on the node. The pod has two containers, each with ten environment variables.
func createPod(b *testing.B, release *rig.Release, node string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: rig.Name("pod"), Labels: unrelatedLabels(5)},
		Spec:       corev1.PodSpec{NodeName: node, ServiceAccountName: release.Driver.Name},
	}
	for _, name := range rig.Keys("container-", 2) {
		container := corev1.Container{Name: name, Image: "registry.example.com/team/image:v1"}
		for _, variable := range rig.Keys("VARIABLE_", 10) {
			container.Env = append(container.Env, corev1.EnvVar{Name: variable, Value: name})
		}
		pod.Spec.Containers = append(pod.Spec.Containers, container)
	}
	return rig.Must(release.CoreV1().Pods(release.Name).Create(b.Context(), pod, metav1.CreateOptions{}))(b)
}
