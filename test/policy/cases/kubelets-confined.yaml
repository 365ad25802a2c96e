# With confineKubelets, a kubelet may not change the driver's labels at all.
values:
  restrictions: {confineKubelets: true}
users: [kubelet]
node: {metadata: {labels: {fluid.io/f-a: "true"}}}
cases:
  - name: adds a label
    merge: &add {metadata: {labels: {fluid.io/f-b: "true"}}}
    rule: kubelet-labels
    message: fluid.io/f-b
  - {name: adds it through the status, subresource: status, merge: *add, rule: kubelet-labels}
  - {name: removes one, merge: {metadata: {labels: {fluid.io/f-a: null}}}, rule: kubelet-labels}
  - {name: changes one, merge: {metadata: {labels: {fluid.io/f-a: "no"}}}, rule: kubelet-labels}
  - {name: registers with one, target: absent, create: *add, rule: kubelet-labels}
  - name: sets its own limit on labels
    merge: {metadata: {annotations: {nodeward.io/max-labels: "9"}}}
    rule: kubelet-annotations
  - {name: sets another label, merge: {metadata: {labels: {a: b}}}, rule: pass}
