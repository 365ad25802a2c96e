# Only the agent's RBAC roles were read. Its source code was not.
source: {repository: juicedata/juicefs-csi-driver, release: 0.32.4, commit: "cd1c75d"}
tested: read
reach: {before: cluster, after: cluster}
images:
  - juicedata/juicefs-csi-driver
serviceAccount: {namespace: kube-system, name: juicefs-csi-node-sa}
needs:
  - resources: [pods, pods/exec, pods/log, jobs.batch, secrets, configmaps]
    because: JuiceFS runs each mount as a pod with a Secret of its own, which the node plugin creates and manages.
