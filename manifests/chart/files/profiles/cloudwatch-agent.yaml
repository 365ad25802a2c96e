# Only the agent's RBAC roles were read. Its source code was not.
source: {repository: aws/eks-charts, release: 0.0.11, commit: "5239609"}
tested: read
reach: {before: cluster, after: cluster}
images:
  - cloudwatch-agent
serviceAccount: {namespace: amazon-cloudwatch, name: aws-cloudwatch-metrics}
needs:
  - resources: [configmaps]
    because: CloudWatch's agents elect a leader through a ConfigMap that all nodes share.
