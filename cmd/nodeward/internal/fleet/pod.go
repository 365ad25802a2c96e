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
	fluid.Setup
	// StartedAt is when the container that loads the kubeconfig started. It is zero unless that container runs.
	StartedAt time.Time
	// UsesProxy is true if the plugin would call the generated kubeconfig's address through an HTTP proxy.
	UsesProxy bool
	// Sidecar is nil if the pod does not have nodeward's container.
	Sidecar *Sidecar
}

func (p Pod) String() string { return p.Account.Namespace + "/" + p.Name }

// HasReadySidecar reports whether the pod has nodeward's container, and that container is ready.
func (p Pod) HasReadySidecar() bool { return p.Sidecar != nil && p.Sidecar.Ready }

// Sidecar is the state of nodeward's container in a pod.
type Sidecar struct {
	Ready bool
	// Reason says, in whole sentences, why the sidecar is not ready and what to do about it.
	Reason string
	// StartedAt is zero unless the container runs.
	StartedAt time.Time
	HTTPPort  int32
}

func summarize(pod *corev1.Pod, stateDir string) Pod {
	setup := fluid.SetupOf(pod.Spec, stateDir)
	return Pod{
		Name:      pod.Name,
		Node:      pod.Spec.NodeName,
		Account:   serviceaccount.OfPod(pod.Namespace, pod.Spec),
		Setup:     setup,
		StartedAt: pluginStart(pod),
		// An injected sidecar listens on loopback, which is never proxied.
		UsesProxy: setup.Source == fluid.GeneratedKubeconfig && callsNodeThroughProxy(pod),
		Sidecar:   sidecarOf(pod),
	}
}

func callsNodeThroughProxy(pod *corev1.Pod) bool {
	hostIP := pod.Status.HostIP
	usesProxy := func(c corev1.Container) bool { return fluid.UsesProxy(c, hostIP) }
	return hostIP != "" && slices.ContainsFunc(pod.Spec.Containers, usesProxy)
}

// pluginStart returns when the plugin's container started. Only Fluid's container is known by name, so for another
// driver it returns when the newest container started.
func pluginStart(pod *corev1.Pod) (newest time.Time) {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == fluid.PluginContainer {
			return startOf(status)
		}
		if startOf(status).After(newest) {
			newest = startOf(status)
		}
	}
	return newest
}

func startOf(status corev1.ContainerStatus) time.Time {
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
		sidecar.applyStatus(status)
	}
	if nodeHasStoppedReporting(pod) {
		sidecar.Ready = false
		sidecar.Reason = "The node has stopped reporting. Check the node and its kubelet."
	}
	return sidecar
}

// applyStatus takes the status of any container in the sidecar's pod. Until the sidecar has started, any container that
// is stuck may be what blocks it.
func (s *Sidecar) applyStatus(status corev1.ContainerStatus) {
	isSidecar := status.Name == fluid.SidecarContainer
	mayBlockSidecar := isSidecar || s.StartedAt.IsZero()
	waiting := status.State.Waiting
	isStuck := waiting != nil && waiting.Reason != "PodInitializing"
	isRunning := status.Ready || status.State.Running != nil
	switch {
	case isStuck && mayBlockSidecar:
		s.Reason = "The container " + status.Name + " is waiting with the reason " + waiting.Reason +
			". Look at the pod's Events and logs."
	case isSidecar && isRunning:
		s.Ready = status.Ready
		s.StartedAt = startOf(status)
		s.Reason = "To see why, run `nodeward status` in the pod's container " + status.Name + "."
	}
}

// nodeHasStoppedReporting recognizes a pod on such a node: the pod loses its Ready condition, while its containers
// keep their last statuses. A readiness gate can have the same effect, so a pod with a gate does not count.
func nodeHasStoppedReporting(pod *corev1.Pod) bool {
	has := func(kind corev1.PodConditionType, status corev1.ConditionStatus) bool {
		return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == kind && c.Status == status
		})
	}
	onlyContainersAreReady := has(corev1.ContainersReady, corev1.ConditionTrue) &&
		has(corev1.PodReady, corev1.ConditionFalse)
	return onlyContainersAreReady && len(pod.Spec.ReadinessGates) == 0
}
