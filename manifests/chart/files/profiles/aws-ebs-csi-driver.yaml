# The node plugin removes its startup taint. It uses a JSON patch that tests and replaces the whole list of taints. If
# you use no startup taint, you can set disableMutation in the driver's chart, and it will not write Nodes at all.
source: {repository: kubernetes-sigs/aws-ebs-csi-driver, release: v1.64.0, commit: 6689789f}
tested: run
reach: {before: others, after: node}
images:
  - aws-ebs-csi-driver
serviceAccount: {namespace: kube-system, name: ebs-csi-node-sa}
allow:
  removeTaints: [ebs.csi.aws.com/agent-not-ready]
