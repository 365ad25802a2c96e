# The node plugin removes its startup taint. It uses a JSON patch that tests and replaces the whole list of taints. If
# you use no startup taint, you can set disableMutation in the driver's chart, and it will not write Nodes at all.
source: {repository: kubernetes-sigs/aws-efs-csi-driver, release: v3.4.1, commit: a4fc6760}
tested: read
reach: {before: others, after: node}
images:
  - aws-efs-csi-driver
serviceAccount: {namespace: kube-system, name: efs-csi-node-sa}
allow:
  removeTaints: [efs.csi.aws.com/agent-not-ready]
