# The chart grants nodes/proxy only with rbac.nodeAccess=true. Turning that value off is no fix, because whoever turned
# it on wants Fluent Bit to ask its kubelet for the list of pods.
source: {repository: fluent/fluent-bit, release: v5.1.1, commit: "6315162a8"}
tested: run
reach: {before: cluster, after: node}
images:
  - fluent/fluent-bit
serviceAccount: {namespace: logging, name: fluent-bit}
fixes:
  - resources: [nodes/proxy]
    patch: {replaceWith: [nodes/pods]}
    cost: >-
      Nothing stops with the chart's defaults, and the Kubernetes filter's option Use_Kubelet keeps working. If you
      have added an input that reaches a kubelet through the API server's proxy, that input stops.
    checkedWith: the chart fluent-bit 0.58.1
    kubernetes: "1.33"
