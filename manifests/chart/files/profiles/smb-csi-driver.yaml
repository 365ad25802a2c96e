# The node plugin reads a Secret only for an inline volume. For a PersistentVolume, the kubelet passes it the Secret.
source: {repository: kubernetes-csi/csi-driver-smb, release: v1.20.3, commit: "59dce96e1"}
tested: read
reach: {before: cluster, after: node}
images:
  - smbplugin
serviceAccount: {namespace: kube-system, name: csi-smb-node-sa}
fixes:
  - resources: [secrets]
    helm: [feature.enableInlineVolume=false]
    cost: >-
      Inline volumes stop working. PersistentVolumes are not affected. The value also changes an immutable field of the
      CSIDriver, so if the chart is installed, run `kubectl delete csidriver smb.csi.k8s.io` just before you upgrade it.
      The upgrade creates that object again.
    checkedWith: the chart csi-driver-smb 1.20.3
