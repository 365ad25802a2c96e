# These requests are modelled on the agent's pkg/node/labeler/label_manager.go.
user: kube-system/kube-vip
cases:
  - name: leads the control plane
    node: {metadata: {labels: {zone: a}}}
    jsonPatch: [{op: add, path: /metadata/labels/kube-vip.io~1has-ip, value: 192.0.2.1}]
  - name: gives up a Service
    node: {metadata: {labels: {service-provided.kube-vip.io/web.default: 192.0.2.2}}}
    jsonPatch: [{op: remove, path: /metadata/labels/service-provided.kube-vip.io~1web.default, value: 192.0.2.2}]
