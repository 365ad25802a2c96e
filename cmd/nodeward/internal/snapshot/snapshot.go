// Package snapshot reads all that a verdict depends on, from a cluster or from manifests.
package snapshot

import (
	"maps"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
)

// Snapshot is what runs under which account, with which rights, under which policies.
type Snapshot struct {
	// Live is set for a whole cluster. Manifests may lack what that has.
	Live     bool
	Uses     map[cluster.Account]*Use
	Roles    rbac.Index
	Releases []installed.Release
	// Secrets are those that have been seen, each with the name of the account whose token it holds, or "".
	// AllTokens is set if no other Secret is a token.
	Secrets   map[types.NamespacedName]string
	AllTokens bool
	// Unread may hold workloads or rights, and Notes are about what was left out at no such risk.
	Unread []Unread
	Notes  []string
	// Chart is this command's own.
	Chart chart.Chart

	kinds kinds
}

// Unread is a part of the input that could not be judged.
type Unread struct {
	What string `json:"what"`
	Why  string `json:"why"`
	Cure string `json:"cure"`
}

func (u Unread) String() string { return u.What + " " + u.Why + ". " + u.Cure }

// Workload is something that runs pods, in its account's namespace.
type Workload struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

func (w Workload) String() string { return w.Kind + " " + w.Name }

// Use is what runs as one account.
type Use struct {
	// DaemonSets are those of the Workloads that run a pod on each node. The other fields are about their pods.
	Workloads, DaemonSets sets.Set[Workload]
	// Secrets are those that they mount or read into a variable, and HostPaths what they mount of the host.
	Images, Secrets, HostPaths sets.Set[string]
	// Fluid is set for Fluid's plugin, and FluidPaths are its fluid.CredentialPaths.
	Fluid      bool
	FluidPaths map[string]bool
}

func newSnapshot() (s Snapshot, err error) {
	s = Snapshot{Uses: map[cluster.Account]*Use{}, Roles: rbac.NewIndex(), Secrets: map[types.NamespacedName]string{}}
	if s.kinds, err = loadKinds(); err != nil {
		return s, err
	}
	s.Chart, err = chart.Load()
	return s, err
}

func (s *Snapshot) addWorkload(namespace string, w Workload, pod corev1.PodSpec) {
	who := cluster.AccountOf(namespace, pod)
	use := s.Uses[who]
	if use == nil {
		use = &Use{
			Workloads: sets.New[Workload](), DaemonSets: sets.New[Workload](),
			Images: sets.New[string](), Secrets: sets.New[string](), HostPaths: sets.New[string](), FluidPaths: map[string]bool{},
		}
		s.Uses[who] = use
	}
	if use.Workloads.Insert(w); !s.kinds.onEveryNode(w.Kind) {
		return
	}
	use.DaemonSets.Insert(w)
	use.Secrets.Insert(secretsOf(pod)...)
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, mount := range container.VolumeMounts {
			if host := fluid.HostPath(pod, mount.Name); host != "" {
				use.HostPaths.Insert(path.Join(host, mount.SubPath))
			}
		}
	}
	for _, container := range pod.Containers {
		use.Images.Insert(container.Image)
	}
	if fluid.IsPlugin(w.Name, pod) {
		use.Fluid = true
		maps.Copy(use.FluidPaths, fluid.CredentialPaths(pod))
	}
}

func secretsOf(pod corev1.PodSpec) (names []string) {
	for _, volume := range pod.Volumes {
		if volume.Secret != nil {
			names = append(names, volume.Secret.SecretName)
		}
		if volume.Projected != nil {
			for _, source := range volume.Projected.Sources {
				if source.Secret != nil {
					names = append(names, source.Secret.Name)
				}
			}
		}
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
				names = append(names, from.SecretKeyRef.Name)
			}
		}
		for _, from := range container.EnvFrom {
			if from.SecretRef != nil {
				names = append(names, from.SecretRef.Name)
			}
		}
	}
	return names
}

// workloadOf names what runs the pod, as its owner's own object would be named.
func workloadOf(pod *corev1.Pod) (w Workload, holdsToken bool) {
	w = Workload{"Pod", pod.Name}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		w = Workload{owner.Kind, owner.Name}
	}
	if name, hashed := strings.CutSuffix(w.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); hashed && w.Kind == "ReplicaSet" {
		w = Workload{"Deployment", name}
	}
	if name := pod.Labels["extendeddaemonset.datadoghq.com/name"]; name != "" && w.Kind == "ExtendedDaemonSetReplicaSet" {
		w = Workload{"ExtendedDaemonSet", name}
	}
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return w, !static && !cluster.Finished(pod)
}
