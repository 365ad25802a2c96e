user: kube-system/azure-cns
objects:
  - name: asks for addresses
    resource: nodenetworkconfigs.acn.azure.com
    object: {metadata: {name: $NODE}}
    apply: {spec: {requestedIPCount: 16}}
  - name: describes its node
    resource: nodeinfo.multitenancy.acn.azure.com
    object: {metadata: {name: $NODE}}
    verb: create
