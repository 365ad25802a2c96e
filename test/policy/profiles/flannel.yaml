# These requests are modelled on the agent's pkg/subnet/kube/kube.go.
user: kube-flannel/flannel
cases:
  - name: publishes its lease
    subresource: status
    strategic:
      metadata:
        annotations:
          flannel.alpha.coreos.com/backend-data: '{"VNI":1,"VtepMAC":"02:00:00:00:00:01"}'
          flannel.alpha.coreos.com/backend-v6-data: '{"VNI":1,"VtepMAC":"02:00:00:00:00:02"}'
          flannel.alpha.coreos.com/backend-type: vxlan
          flannel.alpha.coreos.com/kube-subnet-manager: "true"
          flannel.alpha.coreos.com/public-ip: 192.0.2.1
          flannel.alpha.coreos.com/public-ipv6: 2001:db8::1
  - name: reports the network
    subresource: status
    strategic:
      status:
        conditions:
          - type: NetworkUnavailable
            status: "False"
            reason: FlannelIsUp
            lastHeartbeatTime: &now "2026-08-22T00:00:00Z"
            lastTransitionTime: *now
    alsoBy: [calico-node, cloud-node-manager]
  - name: overrides the administrator
    subresource: status
    strategic: {metadata: {annotations: {flannel.alpha.coreos.com/public-ip-overwrite: 192.0.2.2}}}
    rule: annotations
