# Cordons before a reboot. Add the keys of --pre-reboot-node-labels and --post-reboot-node-labels with allow.
source: {repository: kubereboot/kured, release: 1.23.0, commit: ef3c90b2}
tested: run
images:
  - kured
serviceAccount: {namespace: kube-system, name: kured}
allow:
  cordon: true
  # With --annotate-nodes.
  annotations: [weave.works/kured-reboot-in-progress, weave.works/kured-most-recent-reboot-needed]
  # With --prefer-no-schedule-taint, under the name that kured suggests.
  addTaints: [weave.works/kured-node-reboot]
  removeTaints: [weave.works/kured-node-reboot]
objects:
  resources:
    daemonsets.apps: {onlyAnnotations: [weave.works/kured-node-lock]}
    pods: {nodeField: spec.nodeName}
