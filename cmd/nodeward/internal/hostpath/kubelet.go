package hostpath

import "path"

// KubeadmKubeconfig is where kubeadm puts the kubelet's kubeconfig.
const KubeadmKubeconfig = "/etc/kubernetes/kubelet.conf"

// KubeletKeyDir returns the directory in which a kubelet with that root directory keeps its private keys.
func KubeletKeyDir(kubeletDir string) string {
	return path.Join(kubeletDir, "pki")
}

// KubeletCredentials returns the places where the common distributions keep the kubelet's kubeconfig and keys.
func KubeletCredentials() []string {
	return []string{
		KubeletKeyDir("/var/lib/kubelet"),
		"/var/lib/kubelet/kubeconfig",
		"/var/lib/kubelet/bootstrap-kubeconfig",
		KubeadmKubeconfig,
		"/etc/kubernetes/kubelet/kubeconfig", // Bottlerocket
		"/etc/kubernetes/kubeconfig-kubelet", // Talos
		"/etc/kubernetes/certs/client.key",   // AKS
		"/var/lib/k0s/kubelet.conf",
		"/var/lib/k0s/kubelet-bootstrap.conf",
		KubeletKeyDir("/var/lib/k0s/kubelet"),
		"/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
		"/var/lib/rancher/k3s/agent/client-kubelet.key",
		"/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
		"/var/lib/rancher/rke2/agent/client-kubelet.key",
		"/var/snap/microk8s/current/credentials/kubelet.config",
		"/var/snap/microk8s/current/certs/kubelet.key",
	}
}
