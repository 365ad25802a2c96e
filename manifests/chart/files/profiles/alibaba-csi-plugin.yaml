# The node plugin keeps the credentials for OSS volumes in a Secret that all nodes share.
source: {repository: kubernetes-sigs/alibaba-cloud-csi-driver, release: 1.36.2, commit: "8aacf9009"}
tested: read
reach: {before: cluster, after: cluster}
images:
  - acs/csi-plugin
serviceAccount: {namespace: kube-system, name: alicloud-csi-node}
needs:
  - resources: [secrets]
    because: Alibaba's node plugin keeps the credentials for OSS volumes in a Secret that all nodes share.
