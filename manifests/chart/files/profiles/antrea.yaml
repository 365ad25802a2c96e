# Only the agent's RBAC roles were read. Its source code was not.
source: {repository: antrea-io/antrea, release: main, commit: "fc70f2bb7"}
tested: read
reach: {before: cluster, after: cluster}
images:
  - antrea/antrea-agent-ubuntu
serviceAccount: {namespace: kube-system, name: antrea-agent}
needs:
  - resources: ["*.crd.antrea.io", pods/status]
    because: Antrea shares address pools, egress addresses and traces among nodes by design.
