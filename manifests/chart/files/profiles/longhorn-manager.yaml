# Only the agent's RBAC roles were read. Its source code was not.
source: {repository: longhorn/longhorn, release: 1.6.1-rc3, commit: "ca9f71c"}
tested: read
reach: {before: cluster, after: cluster}
images:
  - longhornio/longhorn-manager
serviceAccount: {namespace: longhorn-system, name: longhorn-service-account}
needs:
  - resources: ["*.*"]
    because: This DaemonSet is Longhorn's control plane, and manages volumes, pods and Secrets on all nodes by design.
