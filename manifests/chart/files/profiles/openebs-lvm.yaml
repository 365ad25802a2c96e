# The node plugin reports the state of its node's volumes, snapshots and volume groups. It does not write its Node.
source: {repository: openebs/lvm-localpv, release: develop, commit: f3276f4c}
tested: read
reach: {before: others, after: node}
images:
  - openebs/lvm-driver
serviceAccount: {namespace: openebs, name: openebs-lvm-node-sa}
objects:
  resources:
    lvmnodes.local.openebs.io: {nodeField: metadata.name}
    lvmsnapshots.local.openebs.io: {nodeField: spec.ownerNodeID}
    lvmvolumes.local.openebs.io: {nodeField: spec.ownerNodeID}
