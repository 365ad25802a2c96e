# With annotateK8sNode, the Cilium agent publishes its addresses with a patch of its Node's status. It needs no taints,
# because Cilium's operator manages them. This profile is based on individual source files from several commits, so it
# may lack a change that the agent makes.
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
needs:
  - resources: ["*.cilium.io"]
    because: Cilium shares its security identities and endpoints among nodes by design.
