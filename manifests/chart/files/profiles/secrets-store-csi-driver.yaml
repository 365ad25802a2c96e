# Records each mount. It would take over the record of a pod of the same name on another node,
# so such a pod's mount waits until the garbage collector has deleted that. A node can also
# block a mount elsewhere by making its record first, until an administrator deletes it.
source: {repository: kubernetes-sigs/secrets-store-csi-driver, release: v1.6.0, commit: 4960f963}
tested: read
images:
  - csi-secrets-store/driver
  - secrets-store/driver
serviceAccount: {namespace: kube-system, name: secrets-store-csi-driver}
objects:
  resources:
    secretproviderclasspodstatuses.secrets-store.csi.x-k8s.io: {nodeLabel: internal.secrets-store.csi.k8s.io/node-name}
