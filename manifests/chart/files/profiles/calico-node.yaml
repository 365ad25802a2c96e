# Publishes its addresses by an update of the whole Node's status, and sets a condition by patch.
# Under the Tigera operator, its namespace is calico-system.
source: {repository: projectcalico/calico, release: v3.32.1, commit: 0ca9d1b9}
tested: run
images:
  - calico/node
  - projectcalico-org/node
  - hardened-calico
serviceAccount: {namespace: kube-system, name: calico-node}
allow:
  # Exact keys, since RouteReflectorClusterID, labels and annotations are the administrator's.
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
  # What its releases that are built on older types leave out of that update.
  dropFields:
    - status.declaredFeatures
    - status.features
    - status.nodeInfo.runningInUserNamespace
    - status.nodeInfo.swap
    - status.runtimeHandlers
    - status.runtimeHandlers.features.userNamespaces
objects:
  # Pods are not tied: its CNI plugin writes them with a token that names no node.
  resources:
    serviceaccounts/token: {onlyUnbound: true}
