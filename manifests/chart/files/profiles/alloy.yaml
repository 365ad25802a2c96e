# The chart grants what any of Alloy's components could need. Its value rbac.rules is no fix here, because Helm can only
# replace that whole list.
source: {repository: grafana/alloy, release: v1.18.1, commit: "66ebea856d"}
tested: read
reach: {before: cluster, after: node}
images:
  - grafana/alloy
serviceAccount: {namespace: alloy, name: alloy}
fixes:
  - resources: [secrets]
    patch: {replaceWith: []}
    cost: >-
      The component remote.kubernetes.secret stops. So do the components prometheus.operator.* and
      mimir.alerts.kubernetes, for any object that refers to a Secret.
    checkedWith: the chart alloy 1.11.1
  - resources: [pods/log]
    patch: {replaceWith: []}
    cost: >-
      The components loki.source.kubernetes and loki.source.podlogs stop. loki.source.file, which reads the log files of
      Alloy's own node, keeps working.
    checkedWith: the chart alloy 1.11.1
