# These requests are modelled on the agent's pkg/nodediscovery/k8s_node_annotate.go.
user: kube-system/cilium
cases:
  - name: publishes its addresses
    subresource: status
    strategic:
      metadata:
        annotations:
          network.cilium.io/encryption-key: "3"
          network.cilium.io/ipv4-cilium-host: 192.0.2.1
          network.cilium.io/ipv6-cilium-host: 2001:db8::1
          network.cilium.io/ipv4-health-ip: 192.0.2.2
          network.cilium.io/ipv6-health-ip: 2001:db8::2
          network.cilium.io/ipv4-Ingress-ip: 192.0.2.3
          network.cilium.io/ipv6-Ingress-ip: 2001:db8::3
          network.cilium.io/ipv4-pod-cidr: 192.0.2.0/24
          network.cilium.io/ipv6-pod-cidr: 2001:db8::/64
  - name: removes a taint as its operator would
    history: [{merge: {spec: {taints: [{key: node.cilium.io/agent-not-ready, effect: NoSchedule}]}}}]
    merge: {spec: {taints: null}}
    rule: spec
