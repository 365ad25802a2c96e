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
# Not Fluid's: label through nodeward's socket, with no kubeconfig and no rights.
grpc: false
