user: openebs/openebs-lvm-node-sa
objects:
  - name: reports its volume groups
    resource: lvmnodes.local.openebs.io
    object: {metadata: {name: $NODE}}
    verb: create
  - name: reports a volume
    resource: lvmvolumes.local.openebs.io
    object: &owned {spec: {ownerNodeID: $NODE}}
    update: &ready {metadata: {finalizers: [lvm.openebs.io/finalizer]}}
  - {name: reports a snapshot, resource: lvmsnapshots.local.openebs.io, object: *owned, update: *ready}
