package snapshot

import (
	"maps"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/hostpath"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

// Workload is an object that runs pods. It is in the namespace of its service account.
type Workload struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

func (w Workload) String() string { return w.Kind + " " + w.Name }

// Use describes what runs as one service account.
type Use struct {
	Workloads sets.Set[Workload]
	// DaemonSets are those of the Workloads that run a pod on each node. The fields below are about their pods.
	DaemonSets sets.Set[Workload]
	// SpreadOver is the number of nodes that its pods run on, if that is why they count as DaemonSets.
	SpreadOver int

	Images sets.Set[string]
	// Secrets and ConfigMaps are those that the pods mount, or read into environment variables.
	Secrets, ConfigMaps sets.Set[string]
	// HostPaths are the paths on the host that the pods mount.
	HostPaths sets.Set[string]
	// IsFluid is true for Fluid's CSI plugin. FluidPaths then has the result of fluid.CredentialPaths.
	IsFluid    bool
	FluidPaths map[string]bool
}

func newUse() *Use {
	return &Use{
		Workloads:  sets.New[Workload](),
		DaemonSets: sets.New[Workload](),
		Images:     sets.New[string](),
		Secrets:    sets.New[string](),
		ConfigMaps: sets.New[string](),
		HostPaths:  sets.New[string](),
		FluidPaths: map[string]bool{},
	}
}

func (s *Snapshot) addWorkload(namespace string, w Workload, pod corev1.PodSpec) {
	who := serviceaccount.OfPod(namespace, pod)
	if s.Uses[who] == nil {
		s.Uses[who] = newUse()
	}
	s.Uses[who].Workloads.Insert(w)
	if s.kinds.RunsOnEveryNode(w.Kind) {
		s.Uses[who].addDaemonSet(w, pod)
	}
}

func (u *Use) addDaemonSet(w Workload, pod corev1.PodSpec) {
	u.DaemonSets.Insert(w)
	found := referencesOf(pod)
	u.Secrets.Insert(found.secrets...)
	u.ConfigMaps.Insert(found.configMaps...)
	// The cluster adds these to every pod, and its controllers restore their content.
	u.ConfigMaps.Delete("kube-root-ca.crt", "openshift-service-ca.crt")
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, mount := range container.VolumeMounts {
			if host := hostpath.Of(pod, mount.Name); host != "" {
				u.HostPaths.Insert(path.Join(host, mount.SubPath))
			}
		}
	}
	for _, container := range pod.Containers {
		u.Images.Insert(container.Image)
	}
	if fluid.IsPlugin(w.Name, pod) {
		u.IsFluid = true
		maps.Copy(u.FluidPaths, fluid.CredentialPaths(pod))
	}
}

// references are the names of the objects that a pod mounts, or reads into environment variables.
type references struct{ secrets, configMaps []string }

func referencesOf(pod corev1.PodSpec) (r references) {
	for _, volume := range pod.Volumes {
		r.addVolume(volume)
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		r.addEnvironment(container)
	}
	return r
}

func (r *references) addVolume(volume corev1.Volume) {
	if volume.Secret != nil {
		r.secrets = append(r.secrets, volume.Secret.SecretName)
	}
	if volume.ConfigMap != nil {
		r.configMaps = append(r.configMaps, volume.ConfigMap.Name)
	}
	if volume.Projected == nil {
		return
	}
	for _, source := range volume.Projected.Sources {
		if source.Secret != nil {
			r.secrets = append(r.secrets, source.Secret.Name)
		}
		if source.ConfigMap != nil {
			r.configMaps = append(r.configMaps, source.ConfigMap.Name)
		}
	}
}

func (r *references) addEnvironment(container corev1.Container) {
	for _, variable := range container.Env {
		if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
			r.secrets = append(r.secrets, from.SecretKeyRef.Name)
		}
		if from := variable.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
			r.configMaps = append(r.configMaps, from.ConfigMapKeyRef.Name)
		}
	}
	for _, from := range container.EnvFrom {
		if from.SecretRef != nil {
			r.secrets = append(r.secrets, from.SecretRef.Name)
		}
		if from.ConfigMapRef != nil {
			r.configMaps = append(r.configMaps, from.ConfigMapRef.Name)
		}
	}
}

// hasToken is false for a static pod, which has no service account, and for a pod that has finished.
func hasToken(pod *corev1.Pod) bool {
	_, isStatic := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return !isStatic && !cluster.Finished(pod)
}

// workloadOf returns the workload that the pod belongs to. It skips a ReplicaSet, which users do not create.
func workloadOf(pod *corev1.Pod) Workload {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return Workload{"Pod", pod.Name}
	}
	deployment, hasHash := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	if hasHash && owner.Kind == "ReplicaSet" {
		return Workload{"Deployment", deployment}
	}
	extendedDaemonSet := pod.Labels["extendeddaemonset.datadoghq.com/name"]
	if extendedDaemonSet != "" && owner.Kind == "ExtendedDaemonSetReplicaSet" {
		return Workload{"ExtendedDaemonSet", extendedDaemonSet}
	}
	return Workload{owner.Kind, owner.Name}
}
