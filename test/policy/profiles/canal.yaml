user: kube-system/canal
cases:
  - name: writes as both agents
    subresource: status
    update:
      metadata:
        annotations: {projectcalico.org/IPv4Address: 192.0.2.1/24, flannel.alpha.coreos.com/backend-type: vxlan}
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
