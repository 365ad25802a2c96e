// Package fluid reads the pod spec of the CSI plugin in Fluid's chart, v1.0.0 or later, to tell which credentials the
// plugin has and whether it uses nodeward.
package fluid

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/hostpath"
)

// The names that Fluid's chart and plugin use.
const (
	DaemonSet          = "csi-nodeplugin-fluid"
	PluginContainer    = "plugins"
	RegistrarContainer = "node-driver-registrar"

	KubeletDirVolume = "kubelet-dir"
	KubeconfigVolume = "kubelet-kube-config"
	CertDirVolume    = "kubelet-cert-dir"

	// KubeconfigFlag sets the kubeconfig that the plugin loads. Without the flag, it loads DefaultKubeconfig.
	KubeconfigFlag    = "--kubelet-kube-config"
	DefaultKubeconfig = hostpath.KubeadmKubeconfig
)

// The names that `nodeward inject` adds.
const (
	SidecarContainer = "nodeward"
	StateVolume      = "nodeward-state"
	PodsVolume       = "kubelet-pods"
)

// IsPlugin recognizes Fluid's CSI DaemonSet, by its name or by its image.
func IsPlugin(daemonSet string, pod corev1.PodSpec) bool {
	return daemonSet == DaemonSet || slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool {
		return strings.HasPrefix(path.Base(c.Image), "fluid-csi")
	})
}

// CredentialPaths returns the host paths through which the plugin can read a kubeconfig or keys. A path maps to true
// if the plugin uses it, and to false if it is only exposed.
func CredentialPaths(pod corev1.PodSpec) map[string]bool {
	_, exposingVolume := KeyExposure(pod)
	paths := map[string]bool{
		hostpath.Of(pod, exposingVolume):   false,
		hostpath.Of(pod, KubeconfigVolume): true,
		hostpath.Of(pod, CertDirVolume):    true,
	}
	delete(paths, "") // The empty path stands for the volumes that the pod does not have.
	return paths
}

// KubeletDir returns the kubelet's directory on the host, or "" if the pod does not mount it. Fluid's chart mounts the
// whole directory, and `nodeward inject` replaces that with mounts of subdirectories.
func KubeletDir(pod corev1.PodSpec) string {
	if pods := hostpath.Of(pod, PodsVolume); pods != "" {
		return path.Dir(pods)
	}
	return hostpath.Of(pod, KubeletDirVolume)
}

// KeyExposure returns a container that can read the kubelet's pki directory, and the volume through which it can. It
// returns two empty strings if there is no such container.
func KeyExposure(pod corev1.PodSpec) (container, volume string) {
	kubeletDir := KubeletDir(pod)
	if kubeletDir == "" {
		return "", ""
	}
	pki := hostpath.KubeletKeyDir(kubeletDir)
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, mount := range c.VolumeMounts {
			hostPath := hostpath.Of(pod, mount.Name)
			if hostPath != "" && hostpath.Overlap(pki, path.Join(hostPath, mount.SubPath)) {
				return c.Name, mount.Name
			}
		}
	}
	return "", ""
}

// CutKubeconfigFlag returns the kubeconfig that the arguments set, and the other arguments.
func CutKubeconfigFlag(args []string) (file string, rest []string) {
	file = DefaultKubeconfig
	for i := 0; i < len(args); i++ {
		if value, hasValue := strings.CutPrefix(args[i], KubeconfigFlag+"="); hasValue {
			file = value
		} else if args[i] == KubeconfigFlag && i+1 < len(args) {
			i++
			file = args[i]
		} else {
			rest = append(rest, args[i])
		}
	}
	return file, rest
}

// PublishesBySymlink reports whether pods get their volumes as symlinks, which leave no mount for nodeward to see.
func PublishesBySymlink(pod corev1.PodSpec) bool {
	return slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool {
		return slices.Contains(c.Env, corev1.EnvVar{Name: "NODEPUBLISH_METHOD", Value: "symlink"})
	})
}
