# This is AWS's build of Fluent Bit. Its chart always grants nodes/proxy, but only the option Use_Kubelet calls the
# kubelet.
source: {repository: aws/eks-charts, release: 0.2.0, commit: "5239609"}
tested: read
reach: {before: cluster, after: node}
images:
  - aws-for-fluent-bit
serviceAccount: {namespace: kube-system, name: aws-for-fluent-bit}
fixes:
  - resources: [nodes/proxy]
    patch: {replaceWith: [nodes/pods]}
    cost: >-
      Nothing stops with the chart's defaults, and the Kubernetes filter's option Use_Kubelet keeps working. If you
      have added an input that reaches a kubelet through the API server's proxy, that input stops.
    checkedWith: the chart aws-for-fluent-bit 0.2.0
    kubernetes: "1.33"
