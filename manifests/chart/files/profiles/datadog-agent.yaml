# The agent calls its own kubelet directly, for the list of pods, the metrics and the kubelet's configuration.
source: {repository: DataDog/helm-charts, release: 3.240.0, commit: "dd34a0197"}
tested: read
reach: {before: cluster, after: node}
images:
  - datadog/agent
  - datadoghq/agent
  - registry.datadoghq.com/agent
  - datadoghq.azurecr.io/agent
serviceAccount: {namespace: datadog, name: datadog}
fixes:
  - resources: [nodes/proxy]
    helm: [datadog.kubelet.fineGrainedAuthorization=true]
    cost: >-
      Nothing stops with the chart's defaults. Collecting logs through the kubelet's API
      (logs_config.k8s_container_use_kubelet_api) stops, and so does the mode for EKS Fargate. The chart has had this
      value since 3.135.1.
    checkedWith: the chart datadog 3.240.0
    kubernetes: "1.33"
