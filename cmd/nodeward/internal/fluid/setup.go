package fluid

import (
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/hostpath"
)

// Source is where a CSI plugin's pod gets the credential with which it labels its Node.
type Source int

// The sources of a credential.
const (
	// ServiceAccountToken is the token of the pod's own service account.
	ServiceAccountToken Source = iota
	// KubeletKubeconfig is the kubelet's kubeconfig, mounted from the host.
	KubeletKubeconfig
	// GeneratedKubeconfig is the kubeconfig that nodeward's DaemonSet writes into its state directory on the host.
	GeneratedKubeconfig
	// Socket is the gRPC socket in the state directory of nodeward's DaemonSet. It needs no kubeconfig.
	Socket
	// InjectedKubeconfig is the kubeconfig of the sidecar that `nodeward inject` has added to the pod.
	InjectedKubeconfig
)

// Setup describes which credentials a CSI plugin's pod has, and so how far it has come in the migration to nodeward.
type Setup struct {
	Source Source
	// UsesKubeletCredential is true if the pod mounts the kubelet's kubeconfig or certificates in order to use them.
	UsesKubeletCredential bool
	// MountsKubeletKey is true if the pod mounts a directory that contains the kubelet's private key.
	MountsKubeletKey bool
	// NeedsNodeward is true if the pod has the sidecar, or mounts anything from the state directory.
	NeedsNodeward bool
}

// SetupOf describes the pod. stateDir is the state directory of nodeward's DaemonSet on the host.
func SetupOf(pod corev1.PodSpec, stateDir string) Setup {
	source := sourceOf(pod, stateDir)
	certDir := hostpath.Of(pod, CertDirVolume)
	mountsKubeletCerts := certDir != "" && certDir != stateDir
	mountsStateDir := slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool {
		return v.HostPath != nil && hostpath.Within(v.HostPath.Path, stateDir)
	})
	containerWithKey, _ := KeyExposure(pod)
	return Setup{
		Source:                source,
		UsesKubeletCredential: source == KubeletKubeconfig || mountsKubeletCerts,
		MountsKubeletKey:      containerWithKey != "",
		NeedsNodeward:         HasSidecar(pod) || mountsStateDir,
	}
}

// sourceOf finds the mount that provides the kubeconfig which a container loads. If there is no such mount, a pod that
// mounts the whole state directory is taken to use the socket there.
func sourceOf(pod corev1.PodSpec, stateDir string) Source {
	withoutKubeconfig := ServiceAccountToken
	for _, container := range pod.Containers {
		kubeconfig, _ := CutKubeconfigFlag(container.Args)
		for _, mount := range container.VolumeMounts {
			hostPath := hostpath.Of(pod, mount.Name)
			providesKubeconfig := hostpath.Within(kubeconfig, mount.MountPath)
			isInStateDir := hostPath != "" && hostpath.Within(hostPath, stateDir)
			// The mount may be of the generated file itself, or of the directory that contains the file.
			hasGeneratedName := path.Base(hostPath) == "kubeconfig" ||
				kubeconfig == path.Join(mount.MountPath, "kubeconfig")
			switch {
			case providesKubeconfig && mount.Name == StateVolume && HasSidecar(pod):
				return InjectedKubeconfig
			case providesKubeconfig && isInStateDir && hasGeneratedName:
				return GeneratedKubeconfig
			case providesKubeconfig && hostPath != "":
				return KubeletKubeconfig
			case isInStateDir && hostPath == stateDir && mount.Name != CertDirVolume:
				withoutKubeconfig = Socket
			}
		}
	}
	return withoutKubeconfig
}

// HasSidecar reports whether `nodeward inject` has added its container to the pod.
func HasSidecar(pod corev1.PodSpec) bool {
	return slices.ContainsFunc(pod.InitContainers, func(c corev1.Container) bool { return c.Name == SidecarContainer })
}
