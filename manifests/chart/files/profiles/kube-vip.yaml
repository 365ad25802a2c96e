# With enable_node_labeling, kube-vip labels its Node with the virtual IP addresses that it has. It uses a JSON patch.
source: {repository: kube-vip/kube-vip, release: v1.2.3, commit: bee5cfe}
tested: read
reach: {before: cluster, after: cluster}
images:
  - kube-vip
  - kube-vip-iptables
serviceAccount: {namespace: kube-system, name: kube-vip}
allow:
  # The second entry is a prefix, because each of those keys ends in SERVICE.NAMESPACE.
  labels: [kube-vip.io/has-ip, service-provided.kube-vip.io/*]
