# The node plugin removes its startup taint. It uses a JSON patch that tests and replaces the whole list of taints.
source: {repository: kubernetes-sigs/azuredisk-csi-driver, release: v1.34.5, commit: d983d613b}
tested: read
images:
  - azuredisk-csi
serviceAccount: {namespace: kube-system, name: csi-azuredisk-node-sa}
allow:
  # The key starts with the driver's name. If you change --drivername, add the new key to the agent's `allow`.
  removeTaints: [disk.csi.azure.com/agent-not-ready]
