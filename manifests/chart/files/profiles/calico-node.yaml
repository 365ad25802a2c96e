# calico-node publishes its addresses with an update of its Node's whole status, and sets a condition with a patch. If
# the Tigera operator installed it, set the agent's serviceAccount.namespace to calico-system.
source: {repository: projectcalico/calico, release: v3.32.1, commit: 0ca9d1b9}
tested: run
reach: {before: others, after: others}
images:
  - calico/node
  - projectcalico-org/node
  - hardened-calico
serviceAccount: {namespace: kube-system, name: calico-node}
allow:
  # These are exact keys and not a prefix, because only an administrator should set the annotations
  # RouteReflectorClusterID, labels and annotations under projectcalico.org.
  annotations:
    - projectcalico.org/ASNumber
    - projectcalico.org/Interfaces
    - projectcalico.org/IPv4Address
    - projectcalico.org/IPv6Address
    - projectcalico.org/IPv4IPIPTunnelAddr
    - projectcalico.org/IPv4VXLANTunnelAddr
    - projectcalico.org/IPv6VXLANTunnelAddr
    - projectcalico.org/VXLANTunnelMACAddr
    - projectcalico.org/VXLANTunnelMACAddrV6
    - projectcalico.org/IPv4WireguardInterfaceAddr
    - projectcalico.org/IPv6WireguardInterfaceAddr
    - projectcalico.org/WireguardPublicKey
    - projectcalico.org/WireguardPublicKeyV6
  conditions: [NetworkUnavailable]
  # Releases of Calico that were built with older Kubernetes types drop these fields when they update the status.
  dropFields:
    - status.declaredFeatures
    - status.features
    - status.nodeInfo.runningInUserNamespace
    - status.nodeInfo.swap
    - status.runtimeHandlers
    - status.runtimeHandlers.features.userNamespaces
objects:
  # Pods are not restricted to the agent's own node, because Calico's CNI plugin writes them with a token that is not
  # bound to any node.
  resources:
    serviceaccounts/token: {onlyUnbound: true}
needs:
  - resources: ["*.crd.projectcalico.org", "*.projectcalico.org"]
    because: Calico shares its IP address state and its settings among nodes by design.
  - resources: [pods/status, serviceaccounts/token]
    because: >-
      Calico's CNI plugin records each pod's addresses, with a token that calico-node creates and that belongs to no
      node.
