# The driver records each mount in a SecretProviderClassPodStatus. Restricting those to its own node has two costs.
# First, when a pod is recreated with the same name on another node, the driver there cannot take over the old record.
# The mount waits until the garbage collector has deleted that record. Second, a compromised node can block a mount on
# another node by creating its record first. An administrator must then delete the record.
source: {repository: kubernetes-sigs/secrets-store-csi-driver, release: v1.6.0, commit: 4960f963}
tested: read
reach: {before: others, after: node}
images:
  - csi-secrets-store/driver
  - secrets-store/driver
serviceAccount: {namespace: kube-system, name: secrets-store-csi-driver}
objects:
  resources:
    secretproviderclasspodstatuses.secrets-store.csi.x-k8s.io: {nodeLabel: internal.secrets-store.csi.k8s.io/node-name}
