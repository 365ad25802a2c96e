# Apart from grpc, these values have the same names and meanings as in Fluid's chart.
namespace: fluid-system
csi:
  useNodeAuthorization: true
  config:
    hostNetwork: false
  kubelet:
    kubeConfigFile: /etc/kubernetes/kubelet.conf
    certDir: /var/lib/kubelet/pki
    rootDir: /var/lib/kubelet
runtime:
  mountRoot: /runtime-mnt
# If true, the plugin changes its labels through nodeward's gRPC socket. It then needs no kubeconfig, and no RBAC
# permission on Nodes.
grpc: false
