# kured cordons its Node before a reboot. If you use --pre-reboot-node-labels or --post-reboot-node-labels, add their
# keys to the agent's `allow`.
source: {repository: kubereboot/kured, release: 1.23.0, commit: ef3c90b2}
tested: run
reach: {before: cluster, after: others}
images:
  - kured
serviceAccount: {namespace: kube-system, name: kured}
allow:
  cordon: true
  # kured sets these only with --annotate-nodes.
  annotations: [weave.works/kured-reboot-in-progress, weave.works/kured-most-recent-reboot-needed]
  # kured sets a taint only with --prefer-no-schedule-taint. This is the key that kured suggests for that flag.
  addTaints: [weave.works/kured-node-reboot]
  removeTaints: [weave.works/kured-node-reboot]
objects:
  resources:
    daemonsets.apps: {onlyAnnotations: [weave.works/kured-node-lock]}
    pods: {nodeField: spec.nodeName}
needs:
  - resources: [pods/eviction]
    because: kured must evict the pods of its node to drain it, and an eviction does not say which node a pod is on.
  - resources: [daemonsets.apps]
    because: kured keeps the lock that all nodes share in an annotation of its own DaemonSet.
