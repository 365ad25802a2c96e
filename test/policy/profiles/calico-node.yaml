# These requests are modelled on the agent's libcalico-go/lib/backend/k8s/resources/node.go and
# node/pkg/lifecycle/utils/utils.go.
user: kube-system/calico-node
cases:
  - name: publishes its addresses
    node: {metadata: {annotations: {projectcalico.org/RouteReflectorClusterID: 192.0.2.9}}}
    subresource: status
    update:
      metadata:
        annotations:
          projectcalico.org/ASNumber: "64512"
          projectcalico.org/Interfaces: '[{"name":"eth0"}]'
          projectcalico.org/IPv4Address: 192.0.2.1/24
          projectcalico.org/IPv6Address: 2001:db8::1/64
          projectcalico.org/IPv4IPIPTunnelAddr: 192.0.2.2
          projectcalico.org/IPv4VXLANTunnelAddr: 192.0.2.3
          projectcalico.org/IPv6VXLANTunnelAddr: 2001:db8::3
          projectcalico.org/VXLANTunnelMACAddr: "02:00:00:00:00:01"
          projectcalico.org/VXLANTunnelMACAddrV6: "02:00:00:00:00:02"
          projectcalico.org/IPv4WireguardInterfaceAddr: 192.0.2.4
          projectcalico.org/IPv6WireguardInterfaceAddr: 2001:db8::4
          projectcalico.org/WireguardPublicKey: a2V5
          projectcalico.org/WireguardPublicKeyV6: a2V5
  - name: clears an address
    node: {metadata: {annotations: {projectcalico.org/IPv4Address: 192.0.2.1/24}}}
    subresource: status
    update: {metadata: {annotations: {projectcalico.org/IPv4Address: null}}}
  - name: reports the network
    subresource: status
    strategic:
      status:
        conditions:
          - type: NetworkUnavailable
            status: "False"
            reason: CalicoIsUp
            lastHeartbeatTime: &now "2026-08-22T00:00:00Z"
            lastTransitionTime: *now
    alsoBy: [flannel, cloud-node-manager]
  - name: makes itself a route reflector
    subresource: status
    update: {metadata: {annotations: {projectcalico.org/RouteReflectorClusterID: 192.0.2.9}}}
    rule: annotations
  - name: drops the fields that Kubernetes 1.29 lacks
    since: "1.34"
    node: &new
      status:
        features: {supplementalGroupsPolicy: true}
        nodeInfo: {kubeletVersion: v1.34.3, swap: {capacity: 1024}}
        runtimeHandlers: [{name: runc, features: {recursiveReadOnlyMounts: true, userNamespaces: true}}]
        volumesInUse: [a]
    subresource: status
    update: {status: {features: null, runtimeHandlers: null, nodeInfo: {swap: null}}}
  - name: drops the fields that Kubernetes 1.30 lacks
    since: "1.34"
    node: *new
    subresource: status
    update: {status: {runtimeHandlers: [{name: runc, features: {recursiveReadOnlyMounts: true}}]}}
  - name: changes the swap
    since: "1.34"
    node: *new
    subresource: status
    update: {status: {nodeInfo: {swap: {capacity: 1}}}}
    rule: status
  - name: changes more beside the swap
    since: "1.34"
    node: *new
    subresource: status
    update: {status: {nodeInfo: {swap: null, kubeletVersion: v1}}}
    rule: status
  - name: changes a feature
    since: "1.34"
    node: *new
    subresource: status
    update: {status: {features: {supplementalGroupsPolicy: false}}}
    rule: status
  - name: renames a handler
    since: "1.34"
    node: *new
    subresource: status
    update: {status: {runtimeHandlers: [{name: a, features: {recursiveReadOnlyMounts: true}}]}}
    rule: status
  - name: changes a handler's feature
    since: "1.34"
    node: *new
    subresource: status
    update:
      status: {runtimeHandlers: [{name: runc, features: {recursiveReadOnlyMounts: true, userNamespaces: false}}]}
    rule: status
  - name: drops a field that it knows
    node: *new
    subresource: status
    update: {status: {volumesInUse: null}}
    rule: status
objects:
  - name: makes its CNI plugin's token
    resource: serviceaccounts
    object: {}
    subresource: token
    post: {spec: {expirationSeconds: 86400}}
    shared: true
  - name: makes a bound token
    resource: serviceaccounts
    object: {}
    subresource: token
    post: {spec: {boundObjectRef: {apiVersion: v1, kind: Pod, name: a}}}
    rule: bound-token
