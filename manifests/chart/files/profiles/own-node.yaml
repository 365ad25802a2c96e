# For an agent that has no profile. As with any prefix, * does not reach the reserved
# domains, the conditions of Kubernetes' own, the driver's labels or those of its pools.
allow:
  labels: ["*"]
  annotations: ["*"]
  conditions: ["*"]
