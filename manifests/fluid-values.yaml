# Values for Fluid's chart, to go with nodeward's daemonset mode.
csi:
  # Fluid's account gets no rights on Nodes, and the plugin loads the file below.
  useNodeAuthorization: true
  kubelet:
    # Both point into nodeward's stateDir, in place of the kubelet's credential.
    kubeConfigFile: /run/nodeward/kubeconfig
    certDir: /run/nodeward
