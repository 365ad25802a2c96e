package fleet

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

// Pod is the part of a pod that the commands need. It is small because a cluster has thousands of pods.
type Pod struct {
	Name, Node string
	Account    serviceaccount.Account
	fluid.Shape
	// Started is when the container that loads the kubeconfig started, if it runs.
	Started time.Time
	// Proxied is true if the plugin would call the generated kubeconfig's address through an HTTP proxy.
	Proxied bool
	Sidecar *Sidecar
}

func (p Pod) String() string { return p.Account.Namespace + "/" + p.Name }

// Sidecar is the state of nodeward's container in a pod.
type Sidecar struct {
	Ready bool
	// Reason says, in whole sentences, why the sidecar is not ready and what to do about it.
	Reason   string
	Started  time.Time
	HTTPPort int32
}

func summarize(pod *corev1.Pod, stateDir string) Pod {
	summary := Pod{
		Name: pod.Name, Node: pod.Spec.NodeName, Account: serviceaccount.OfPod(pod.Namespace, pod.Spec),
		Shape: fluid.ShapeOf(pod.Spec, stateDir), Started: pluginStart(pod), Sidecar: sidecarOf(pod),
	}
	// The injected sidecar is on loopback, which is never proxied.
	summary.Proxied = summary.Source == fluid.Generated && pod.Status.HostIP != "" &&
		slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
			return fluid.UsesProxy(c, pod.Status.HostIP)
		})
	return summary
}

// pluginStart returns when the plugin's container started. Only Fluid's container is known by name, so for another
// driver it returns when the newest container started.
func pluginStart(pod *corev1.Pod) (newest time.Time) {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == fluid.PluginContainer {
			return started(status)
		}
		if started(status).After(newest) {
			newest = started(status)
		}
	}
	return newest
}

func started(status corev1.ContainerStatus) time.Time {
	if status.State.Running == nil {
		return time.Time{}
	}
	return status.State.Running.StartedAt.Time
}

func sidecarOf(pod *corev1.Pod) *Sidecar {
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == fluid.SidecarContainer })
	if i < 0 {
		return nil
	}
	sidecar := &Sidecar{Reason: "It has not started. Look at the pod's Events."}
	for _, port := range containers[i].Ports {
		if port.Name == "nodeward-http" {
			sidecar.HTTPPort = port.ContainerPort
		}
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		isSidecar := status.Name == fluid.SidecarContainer
		waiting := status.State.Waiting
		isStuck := waiting != nil && waiting.Reason != "PodInitializing"
		switch {
		// Any container that cannot start may be what keeps the sidecar from starting.
		case isStuck && (isSidecar || sidecar.Started.IsZero()):
			sidecar.Reason = "The container " + status.Name + " is waiting with the reason " + waiting.Reason +
				". Look at the pod's Events and logs."
		case isSidecar && (status.Ready || status.State.Running != nil):
			sidecar.Ready = status.Ready
			sidecar.Started = started(status)
			sidecar.Reason = "To see why, run `nodeward status` in the pod's container " + status.Name + "."
		}
	}
	if nodeHasStoppedReporting(pod) {
		sidecar.Ready = false
		sidecar.Reason = "The node has stopped reporting. Check the node and its kubelet."
	}
	return sidecar
}

// nodeHasStoppedReporting recognizes a pod on such a node: the pod loses its Ready condition, while its containers
// keep their last statuses. A readiness gate can have the same effect, so a pod with one does not count.
func nodeHasStoppedReporting(pod *corev1.Pod) bool {
	has := func(kind corev1.PodConditionType, status corev1.ConditionStatus) bool {
		return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == kind && c.Status == status
		})
	}
	return has(corev1.PodReady, corev1.ConditionFalse) && has(corev1.ContainersReady, corev1.ConditionTrue) &&
		len(pod.Spec.ReadinessGates) == 0
}
