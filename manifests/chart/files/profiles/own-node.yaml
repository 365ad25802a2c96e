# This profile is for an agent that has no profile of its own. It allows ordinary labels, annotations and conditions on
# the agent's own Node. Like any prefix, * does not cover keys in the reserved domains (kubernetes.io, k8s.io and
# nodeward.io), Kubernetes' own conditions, the CSI driver's labels, or the labels that pools select on.
allow:
  labels: ["*"]
  annotations: ["*"]
  conditions: ["*"]
