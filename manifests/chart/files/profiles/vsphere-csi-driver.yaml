# When the node plugin registers, it creates or patches one CSINodeTopology, which has the name of its node.
source: {repository: kubernetes-sigs/vsphere-csi-driver, release: v3.7.3, commit: "27ec91d0a"}
tested: read
reach: {before: others, after: node}
images:
  - csi-vsphere/driver
  - cloud-provider-vsphere/csi/release/driver
serviceAccount: {namespace: vmware-system-csi, name: vsphere-csi-node}
fixes:
  - resources: [csinodetopologies.cns.vmware.com]
    objects: {nodeField: metadata.name}
    cost: Nothing stops.
    checkedWith: the manifests of v3.7.3
