# The node plugin removes its startup taint. It uses a JSON patch that tests and replaces the whole list of taints.
source: {repository: kubernetes-sigs/azuredisk-csi-driver, release: v1.34.5, commit: fb4981e37}
tested: read
reach: {before: cluster, after: node}
images:
  - azuredisk-csi
serviceAccount: {namespace: kube-system, name: csi-azuredisk-node-sa}
allow:
  # The key starts with the driver's name. If you change --drivername, add the new key to the agent's `allow`.
  removeTaints: [disk.csi.azure.com/agent-not-ready]
fixes:
  - resources: [secrets]
    patch: {replaceWith: []}
    cost: >-
      The node plugin can no longer read its cloud configuration from the Secret azure-cloud-provider. It uses the
      node's azure.json instead, or else the Node's labels. If you have Windows nodes without azure.json, first set the
      chart's windows.getNodeInfoFromLabels=true.
    checkedWith: the chart azuredisk-csi-driver 1.34.5
