//go:build linux

package bench

import (
	"fmt"
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// realisticNode has these labels, 50 images and a kubelet's conditions.
func realisticNode(name string, labels map[string]string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
	for i, image := range rig.Keys("registry.example.com/team/image-", 50) {
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{fmt.Sprintf("%s@sha256:%064d", image, i), image + ":v1"}, SizeBytes: 1 << 28})
	}
	for _, condition := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure, corev1.NodeReady} {
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: condition, Status: corev1.ConditionFalse})
	}
	return node
}

func busyNode(b *testing.B, c *rig.Cluster) string {
	labels := otherLabels(99)
	labels[corev1.LabelOSStable] = "linux"
	return rig.Must(c.CoreV1().Nodes().Create(b.Context(), realisticNode(rig.Name("node"), labels), metav1.CreateOptions{FieldManager: "kubelet"}))(b).Name
}

// podStatus makes a pod of two containers on the node, and returns a write of its status.
func podStatus(b *testing.B, r *rig.Release, client kubernetes.Interface, node string) func(int) error {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: rig.Name("pod"), Labels: otherLabels(5)}, Spec: corev1.PodSpec{NodeName: node, ServiceAccountName: r.Driver.Name}}
	for _, name := range rig.Keys("container-", 2) {
		container := corev1.Container{Name: name, Image: "registry.example.com/team/image:v1"}
		for _, variable := range rig.Keys("VARIABLE_", 10) {
			container.Env = append(container.Env, corev1.EnvVar{Name: variable, Value: name})
		}
		pod.Spec.Containers = append(pod.Spec.Containers, container)
	}
	rig.Must(r.CoreV1().Pods(r.Name).Create(b.Context(), pod, metav1.CreateOptions{}))(b)
	return func(n int) error {
		patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","status":"False","message":"%d"}]}}`, n)
		_, err := client.CoreV1().Pods(r.Name).Patch(b.Context(), pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
		return err
	}
}

// writers returns some identities' usual writes, each to an object of its own. Every call is a real change.
func writers(b *testing.B, r *rig.Release) map[string]func(n int) error {
	heartbeat := func(client kubernetes.Interface, node, condition string) func(int) error {
		return func(n int) error {
			patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":%q,"status":"False","message":"%d"}]}}`, condition, n)
			_, err := client.CoreV1().Nodes().Patch(b.Context(), node, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
			return err
		}
	}
	detector := rig.Account{Namespace: "kube-system", Name: "node-problem-detector"}
	for _, account := range []rig.Account{detector, r.Driver} {
		r.CreateAccount(b, account)
		r.Grant(b, account, []string{"nodes", "nodes/status"}, "patch")
	}
	others, kubelets, agents, drivers := busyNode(b, r.Cluster), busyNode(b, r.Cluster), busyNode(b, r.Cluster), busyNode(b, r.Cluster)
	label := patcher(b, rig.Client(b, r.WithToken(r.Token(b, r.Driver, drivers))), drivers)
	multus := rig.Account{Namespace: "kube-system", Name: "multus"}
	r.CreateAccount(b, multus)
	r.Grant(b, multus, []string{"pods/status"}, "patch")
	return map[string]func(int) error{
		"pod-bystander": podStatus(b, r, rig.Client(b, r.AsKubelet(b, kubelets)), kubelets),
		"pod-agent":     podStatus(b, r, rig.Client(b, r.WithToken(r.Token(b, multus, agents))), agents),
		"bystander":     heartbeat(r, others, "Ready"),
		"kubelet":       heartbeat(rig.Client(b, r.AsKubelet(b, kubelets)), kubelets, "Ready"),
		"agent":         heartbeat(rig.Client(b, r.WithToken(r.Token(b, detector, agents))), agents, "KernelDeadlock"),
		"driver": func(n int) error {
			return label([]rig.Changes{rig.Set("fluid.io/f-bench"), rig.Remove("fluid.io/f-bench")}[n%2])
		},
	}
}

// Two clusters, one with the chart and one without, take each write in a random
// order, so that both see the same noise. Then they swap roles, which cancels
// what sets one process apart from another.
func BenchmarkPolicyCost(b *testing.B) {
	for _, action := range []string{"enforce", "audit"} {
		b.Run(action, func(b *testing.B) {
			b.ReportMetric(0, "ns/op")
			options := rig.Options{Durable: true, NoAudit: true}
			releases := []*rig.Release{rig.StartCluster(b, options).NewRelease(b), rig.StartCluster(b, options).NewRelease(b)}
			writes := []map[string]func(int) error{writers(b, releases[0]), writers(b, releases[1])}
			timings := map[bool]map[string]samples{true: {}, false: {}}
			for guarded, release := range releases {
				release.Upgrade(b, rig.AllAgents(b, action)+"unlisted: {action: "+action+"}")
				release.AwaitPolicy(b, true)
				for n := range 600 {
					for name := range writes[0] {
						for _, side := range rand.Perm(2) {
							into := timings[side == guarded][name]
							into.time(b, func() error { return writes[side][name](n) })
							timings[side == guarded][name] = into
						}
					}
				}
				release.Remove()
				release.AwaitPolicy(b, false)
			}
			for name := range writes[0] {
				compare(b, name, timings[true][name], timings[false][name])
			}
		})
	}
}
