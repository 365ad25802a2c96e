# Initializes its Node by an update of the whole, and then keeps the addresses up to date by patches of status.
source: {repository: kubernetes-sigs/cloud-provider-azure, release: master, commit: 7b31c76c}
tested: read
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
    # With --enable-deprecated-beta-topology-labels.
    - beta.kubernetes.io/instance-type
    - failure-domain.beta.kubernetes.io/region
    - failure-domain.beta.kubernetes.io/zone
  removeTaints: [node.cloudprovider.kubernetes.io/uninitialized]
  conditions: [NetworkUnavailable]
