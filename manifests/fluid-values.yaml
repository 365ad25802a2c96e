# Pass these values to Fluid's chart when nodeward runs in daemonset mode.
csi:
  # With this setting, Fluid's chart grants the CSI plugin's service account no permissions on Nodes. The plugin uses
  # the kubeconfig below instead.
  useNodeAuthorization: true
  kubelet:
    # Both paths are in nodeward's stateDir, so the plugin gets nodeward's kubeconfig instead of the kubelet's.
    kubeConfigFile: /run/nodeward/kubeconfig
    certDir: /run/nodeward
