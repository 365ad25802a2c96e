user: node-feature-discovery/node-feature-discovery-worker
objects:
  - name: publishes
    resource: nodefeatures.nfd.k8s-sigs.io
    object: &own {metadata: {name: $NODE, labels: {nfd.node.kubernetes.io/node-name: $NODE}}}
    verb: create
  - {name: publishes anew, resource: nodefeatures.nfd.k8s-sigs.io, object: *own, update: {spec: {labels: {a: b}}}}
  - name: has another Node labelled
    resource: nodefeatures.nfd.k8s-sigs.io
    object: *own
    update: {metadata: {labels: {nfd.node.kubernetes.io/node-name: $OTHER}}}
    rule: own-node
