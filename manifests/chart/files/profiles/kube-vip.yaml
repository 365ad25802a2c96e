# With enable_node_labeling, labels its Node with the addresses that it holds, by JSON patch.
source: {repository: kube-vip/kube-vip, release: v1.2.3, commit: bee5cfe}
tested: read
images:
  - kube-vip
  - kube-vip-iptables
serviceAccount: {namespace: kube-system, name: kube-vip}
allow:
  # The prefix is followed by SERVICE.NAMESPACE.
  labels: [kube-vip.io/has-ip, service-provided.kube-vip.io/*]
