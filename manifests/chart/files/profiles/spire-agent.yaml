# To identify a workload, the agent asks its own kubelet for the list of pods. It calls no other path there.
source: {repository: spiffe/spire, release: v1.15.3, commit: "2f7861ae3"}
tested: read
reach: {before: cluster, after: node}
images:
  - spiffe/spire-agent
serviceAccount: {namespace: spire-server, name: spire-agent}
fixes:
  - resources: [nodes/proxy]
    patch: {replaceWith: [nodes/pods]}
    cost: Nothing stops. On a node whose kubelet is older than 1.33, pods would no longer get an identity.
    checkedWith: the chart spire 0.30.0
    kubernetes: "1.33"
