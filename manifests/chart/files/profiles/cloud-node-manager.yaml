# Azure's cloud-node-manager initializes its Node with an update of the whole object. It then keeps the Node's addresses
# up to date with patches of the status.
source: {repository: kubernetes-sigs/cloud-provider-azure, release: master, commit: 7b31c76c}
tested: read
reach: {before: others, after: node}
images:
  - azure-cloud-node-manager
serviceAccount: {namespace: kube-system, name: cloud-node-manager}
allow:
  fields: [spec.providerID, status.addresses]
  labels:
    - node.kubernetes.io/instance-type
    - topology.kubernetes.io/region
    - topology.kubernetes.io/zone
    - topology.kubernetes.azure.com/interconnect-group
    - topology.kubernetes.azure.com/sub-fault-domain
    # It sets the next three only with --enable-deprecated-beta-topology-labels.
    - beta.kubernetes.io/instance-type
    - failure-domain.beta.kubernetes.io/region
    - failure-domain.beta.kubernetes.io/zone
  removeTaints: [node.cloudprovider.kubernetes.io/uninitialized]
  conditions: [NetworkUnavailable]
