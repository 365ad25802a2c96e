# With annotateK8sNode, publishes its addresses by a patch of status. Taints are its operator's work.
# Read from single files of several commits, so another write may have been missed.
source: {repository: cilium/cilium, release: main, commit: 16a27ccc}
tested: read
images:
  - cilium
  - cilium-distroless
serviceAccount: {namespace: kube-system, name: cilium}
allow:
  annotations:
    - network.cilium.io/encryption-key
    - network.cilium.io/ipv4-cilium-host
    - network.cilium.io/ipv6-cilium-host
    - network.cilium.io/ipv4-health-ip
    - network.cilium.io/ipv6-health-ip
    - network.cilium.io/ipv4-Ingress-ip
    - network.cilium.io/ipv6-Ingress-ip
    - network.cilium.io/ipv4-pod-cidr
    - network.cilium.io/ipv6-pod-cidr
