# The node plugin removes its startup taint. It uses a JSON patch that tests and replaces the whole list of taints.
source: {repository: awslabs/mountpoint-s3-csi-driver, release: v2.7.0, commit: 57c6bed}
tested: read
reach: {before: others, after: node}
images:
  - aws-mountpoint-s3-csi-driver
  - aws-s3-csi-driver
serviceAccount: {namespace: kube-system, name: s3-csi-driver-sa}
allow:
  removeTaints: [s3.csi.aws.com/agent-not-ready]
