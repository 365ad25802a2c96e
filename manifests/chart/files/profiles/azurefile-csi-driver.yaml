# The node plugin reads the key of a volume's storage account from a Secret, which can be in any namespace.
source: {repository: kubernetes-sigs/azurefile-csi-driver, release: master, commit: "7b5ae18e7"}
tested: read
reach: {before: cluster, after: cluster}
images:
  - azurefile-csi
serviceAccount: {namespace: kube-system, name: csi-azurefile-node-sa}
needs:
  - resources: [secrets]
    because: Azure File's node plugin reads the keys of storage accounts from Secrets in order to mount volumes.
