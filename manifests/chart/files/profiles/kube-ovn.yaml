# Only the agent's RBAC roles were read. Its source code was not.
source: {repository: kubeovn/kube-ovn, release: master, commit: "1533681d7"}
tested: read
reach: {before: cluster, after: cluster}
images:
  - kubeovn/kube-ovn
serviceAccount: {namespace: kube-system, name: kube-ovn-cni}
needs:
  - resources: ["*.kubeovn.io", pods, services]
    because: Kube-OVN keeps its network state on objects that all nodes share, by design.
