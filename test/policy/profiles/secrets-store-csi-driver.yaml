user: kube-system/secrets-store-csi-driver
objects:
  - name: records a mount
    resource: &resource secretproviderclasspodstatuses.secrets-store.csi.x-k8s.io
    object: &own {metadata: {labels: {internal.secrets-store.csi.k8s.io/node-name: $NODE}}}
    verb: create
  - {name: records a rotation, resource: *resource, object: *own, update: {spec: {mounted: true}}}
