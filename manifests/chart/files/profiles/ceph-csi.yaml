# This profile is for the node plugins of both CephFS and RBD, which have the same image. For an ordinary volume, the
# kubelet passes them the Secret. CephFS's service account is ceph-csi-cephfs/ceph-csi-cephfs-nodeplugin.
source: {repository: ceph/ceph-csi, release: v3.12.2, commit: "dcf14882d"}
tested: read
reach: {before: cluster, after: node}
images:
  - cephcsi/cephcsi
serviceAccount: {namespace: ceph-csi-rbd, name: ceph-csi-rbd-nodeplugin}
fixes:
  - resources: [secrets]
    patch: {replaceWith: []}
    cost: >-
      Encrypted volumes stop working if their key management service takes its credentials from a Secret. RBD volumes
      with the mounter rbd-nbd are no longer attached again after the plugin restarts. Other volumes are not affected.
    checkedWith: the charts ceph-csi-cephfs and ceph-csi-rbd 3.12.2
  - resources: [serviceaccounts/token]
    objects: {deny: true}
    cost: Encrypted volumes stop working if they get their key from Vault with a tenant's service account.
    checkedWith: the chart ceph-csi-rbd 3.12.2
