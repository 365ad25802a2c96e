package fluid

import (
	"cmp"
	"net"
	"net/url"
	"path"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/hostpath"
)

// Source is where a CSI plugin's pod gets the credential with which it labels its Node.
type Source int

// The sources.
const (
	// OwnAccount is the pod's service account.
	OwnAccount Source = iota
	// Borrowed is the kubelet's kubeconfig, mounted from the host.
	Borrowed
	// Generated is the kubeconfig of nodeward's DaemonSet.
	Generated
	// Socket is the gRPC socket in the state directory of nodeward's DaemonSet. It needs no kubeconfig.
	Socket
	// Injected is the kubeconfig of a sidecar in the pod.
	Injected
)

// Shape describes how far a CSI plugin's pod has come in the migration to nodeward.
type Shape struct {
	Source Source
	// BorrowsCredential is true if the pod mounts the kubelet's kubeconfig or certificates in order to use them.
	BorrowsCredential bool
	// SeesKey is true if the pod mounts a directory that contains the kubelet's private key.
	SeesKey bool
	// NeedsNodeward is true if the pod has the sidecar, or mounts anything from the state directory.
	NeedsNodeward bool
}

// ShapeOf describes the pod. stateDir is the state directory of nodeward's DaemonSet on the host.
func ShapeOf(pod corev1.PodSpec, stateDir string) Shape {
	source := sourceOf(pod, stateDir)
	certDir := hostpath.Of(pod, CertDirVolume)
	mountsKubeletCerts := certDir != "" && certDir != stateDir
	exposed, _ := KeyExposure(pod)
	return Shape{
		Source:            source,
		BorrowsCredential: source == Borrowed || mountsKubeletCerts,
		SeesKey:           exposed != "",
		NeedsNodeward: hasSidecar(pod) || slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool {
			return v.HostPath != nil && hostpath.Within(v.HostPath.Path, stateDir)
		}),
	}
}

func sourceOf(pod corev1.PodSpec, stateDir string) Source {
	found := OwnAccount
	for _, container := range pod.Containers {
		file, _ := CutKubeconfigFlag(container.Args)
		for _, mount := range container.VolumeMounts {
			host := hostpath.Of(pod, mount.Name)
			containsFile := hostpath.Within(file, mount.MountPath)
			isInStateDir := host != "" && hostpath.Within(host, stateDir)
			isNamedKubeconfig := path.Base(host) == "kubeconfig" || file == path.Join(mount.MountPath, "kubeconfig")
			switch {
			case containsFile && mount.Name == StateVolume && hasSidecar(pod):
				return Injected
			case containsFile && isInStateDir && isNamedKubeconfig:
				return Generated
			case containsFile && host != "":
				return Borrowed
			case isInStateDir && host == stateDir && mount.Name != CertDirVolume:
				found = Socket
			}
		}
	}
	return found
}

func hasSidecar(pod corev1.PodSpec) bool {
	return slices.ContainsFunc(pod.InitContainers, func(c corev1.Container) bool { return c.Name == SidecarContainer })
}

// UsesProxy reports whether the container's environment sends HTTPS for its node's address to a proxy.
func UsesProxy(container corev1.Container, hostIP string) bool {
	env := map[string]string{}
	for _, variable := range container.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
			env[variable.Name] = variable.Value
			for name, value := range env {
				env[variable.Name] = strings.ReplaceAll(env[variable.Name], "$("+name+")", value)
			}
		case from.FieldRef != nil && from.FieldRef.FieldPath == "status.hostIP":
			env[variable.Name] = hostIP
		default:
			env[variable.Name] = "unknown"
		}
	}
	config := httpproxy.Config{
		HTTPSProxy: cmp.Or(env["HTTPS_PROXY"], env["https_proxy"]),
		NoProxy:    cmp.Or(env["NO_PROXY"], env["no_proxy"]),
	}
	proxy, err := config.ProxyFunc()(&url.URL{Scheme: "https", Host: net.JoinHostPort(hostIP, "443")})
	return proxy != nil || err != nil
}
