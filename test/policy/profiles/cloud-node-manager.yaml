user: kube-system/cloud-node-manager
cases:
  - name: initializes its Node
    history:
      - merge:
          spec: {taints: [{key: node.cloudprovider.kubernetes.io/uninitialized, value: "true", effect: NoSchedule}]}
    update:
      metadata:
        labels:
          node.kubernetes.io/instance-type: Standard_D2s_v5
          topology.kubernetes.io/region: westeurope
          topology.kubernetes.io/zone: westeurope-1
          topology.kubernetes.azure.com/interconnect-group: a
          topology.kubernetes.azure.com/sub-fault-domain: "1"
          beta.kubernetes.io/instance-type: Standard_D2s_v5
          failure-domain.beta.kubernetes.io/region: westeurope
          failure-domain.beta.kubernetes.io/zone: westeurope-1
      spec: {providerID: "azure:///subscriptions/a", taints: null}
  - name: sets the addresses
    subresource: status
    strategic: {status: {addresses: [{type: InternalIP, address: 192.0.2.1}]}}
  - name: waits for routes
    subresource: status
    strategic: {status: {conditions: [{type: NetworkUnavailable, status: "True"}]}}
    alsoBy: [calico-node, flannel]
