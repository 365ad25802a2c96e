# Removes its startup taint, by a JSON patch that tests and replaces the whole list.
source: {repository: kubernetes-sigs/azuredisk-csi-driver, release: v1.34.5, commit: d983d613b}
tested: read
images:
  - azuredisk-csi
serviceAccount: {namespace: kube-system, name: csi-azuredisk-node-sa}
allow:
  # The key follows --drivername.
  removeTaints: [disk.csi.azure.com/agent-not-ready]
