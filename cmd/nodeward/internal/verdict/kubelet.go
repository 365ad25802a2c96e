package verdict

import (
	"slices"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/internal/settings"
)

// kubeletCredentials are where the common distributions keep the kubelet's kubeconfig and keys.
func kubeletCredentials() []string {
	return []string{
		"/var/lib/kubelet/pki", "/var/lib/kubelet/kubeconfig", "/var/lib/kubelet/bootstrap-kubeconfig",
		"/etc/kubernetes/kubelet.conf",       // kubeadm
		"/etc/kubernetes/kubelet/kubeconfig", // Bottlerocket
		"/etc/kubernetes/kubeconfig-kubelet", // Talos
		"/etc/kubernetes/certs/client.key",   // AKS
		"/var/lib/rancher/k3s/agent/kubelet.kubeconfig", "/var/lib/rancher/k3s/agent/client-kubelet.key",
		"/var/lib/rancher/rke2/agent/kubelet.kubeconfig", "/var/lib/rancher/rke2/agent/client-kubelet.key",
		"/var/snap/microk8s/current/credentials/kubelet.config", "/var/snap/microk8s/current/certs/kubelet.key",
	}
}

// kubeletMounts returns a note if the DaemonSets can read the kubelet's credential. That gives no more than the kubelet has.
func (j judge) kubeletMounts(use *snapshot.Use) string {
	var paths []string
	for path := range use.HostPaths {
		if slices.ContainsFunc(kubeletCredentials(), func(file string) bool { return fluid.Within(file, path) || fluid.Within(path, file) }) {
			paths = append(paths, path)
		}
	}
	// Fluid names the paths itself, wherever they are.
	borrows := false
	for path, isKubeconfig := range use.FluidPaths {
		if !fluid.Within(path, settings.DefaultStateDir) && !slices.ContainsFunc(j.Releases, func(r installed.Release) bool { return fluid.Within(path, r.StateDir) }) {
			paths, borrows = append(paths, path), borrows || isKubeconfig
		}
	}
	note := "Its pods mount " + console.All(paths) + " from the host, so they can read the kubelet's kubeconfig or keys. "
	switch {
	case len(paths) == 0:
		return ""
	case borrows:
		return note + "Move Fluid to nodeward, so that it stops using them. nodeward's sidecar mode also removes the mount."
	case use.Fluid:
		return note + "To remove that mount, use nodeward's sidecar mode."
	}
	return note + "Nothing is needed: that gives an attacker only what the node's own kubelet may do."
}
