# Values for Amazon EKS. They are UNTESTED on a real cluster: the tests only render the chart with them.
# The plugin-age check of `nodeward check` works only if the control plane can reach port 9742 on the nodes.
# Fargate nodes cannot run DaemonSets.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
