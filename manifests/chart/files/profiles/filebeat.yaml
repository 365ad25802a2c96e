# Filebeat uses a Lease only to elect one pod for inputs that must run once in the cluster.
source: {repository: elastic/helm-charts, release: 8.5.1, commit: "2fd64d0a"}
tested: read
reach: {before: others, after: node}
images:
  - beats/filebeat
serviceAccount: {namespace: logging, name: filebeat-filebeat}
fixes:
  - resources: [leases.coordination.k8s.io]
    objects: {deny: true}
    cost: >-
      An autodiscover provider with `unique: true` never starts its inputs. The chart's default configuration has none.
    checkedWith: the chart filebeat 8.5.1
