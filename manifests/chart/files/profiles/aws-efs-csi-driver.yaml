# Removes its startup taint, by a JSON patch that tests and replaces the whole list.
# With no startup taint, its chart's disableMutation gives up Node writes altogether.
source: {repository: kubernetes-sigs/aws-efs-csi-driver, release: v3.4.1, commit: a4fc6760}
tested: read
images:
  - aws-efs-csi-driver
serviceAccount: {namespace: kube-system, name: efs-csi-node-sa}
allow:
  removeTaints: [efs.csi.aws.com/agent-not-ready]
