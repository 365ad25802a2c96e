user: kube-system/multus
objects:
  - name: reports a pod's networks
    resource: pods
    object: {spec: {nodeName: $NODE, containers: [{name: c, image: a}]}}
    subresource: status
    update: {metadata: {annotations: {k8s.v1.cni.cncf.io/network-status: "[]"}}}
  - name: rewrites a network
    resource: network-attachment-definitions.k8s.cni.cncf.io
    object: {}
    merge: {spec: {config: a}}
    rule: resource
