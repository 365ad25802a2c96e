# The handler cordons and labels its Node with patches. If its flags ask for taints, it adds them with an update of the
# whole Node. If a label or a taint is denied, the handler does not drain the node.
#
# Do not use this profile for the handler's queue mode. That mode runs a Deployment with the same service account, which
# must change every Node.
source: {repository: aws/aws-node-termination-handler, release: v1.25.6, commit: 62a8761}
tested: read
reach: {before: others, after: others}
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
needs:
  - resources: [pods/eviction]
    because: >-
      The handler must evict the pods of its node to drain it, and an eviction does not say which node a pod is on.
