# Removes its startup taint, by a JSON patch that tests and replaces the whole list.
# With no startup taint, its chart's disableMutation gives up Node writes altogether.
source: {repository: kubernetes-sigs/aws-ebs-csi-driver, release: v1.64.0, commit: 6689789f}
tested: run
images:
  - aws-ebs-csi-driver
serviceAccount: {namespace: kube-system, name: ebs-csi-node-sa}
allow:
  removeTaints: [ebs.csi.aws.com/agent-not-ready]
