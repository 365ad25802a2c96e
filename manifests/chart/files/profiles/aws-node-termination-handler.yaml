# Cordons and labels by patch and, by flag, taints by an update of the whole Node.
# Not for its queue mode: that is a Deployment, under the same account, which serves every Node.
# A denied label or taint stops its drain.
source: {repository: aws/aws-node-termination-handler, release: v1.25.6, commit: 62a8761}
tested: read
images:
  - aws-node-termination-handler
serviceAccount: {namespace: kube-system, name: aws-node-termination-handler}
allow:
  cordon: true
  labels:
    - aws-node-termination-handler/action
    - aws-node-termination-handler/action-time
    - aws-node-termination-handler/event-id
    - node.kubernetes.io/exclude-from-external-load-balancers
  addTaints:
    - aws-node-termination-handler/asg-lifecycle-termination
    - aws-node-termination-handler/rebalance-recommendation
    - aws-node-termination-handler/scheduled-maintenance
    - aws-node-termination-handler/spot-itn
    - node.kubernetes.io/out-of-service
  removeTaints:
    - aws-node-termination-handler/asg-lifecycle-termination
    - aws-node-termination-handler/rebalance-recommendation
    - aws-node-termination-handler/scheduled-maintenance
    - aws-node-termination-handler/spot-itn
