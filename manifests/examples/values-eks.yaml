# Amazon EKS. UNTESTED on a real cluster: it is only rendered by the tests.
# For plugin-age, `nodeward check` needs the control plane to reach port 9742 on the nodes.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
