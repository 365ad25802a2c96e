# A kubelet may change the driver's labels, but must keep to the limits on them, and may not change those limits.
values:
  restrictions:
    maxLabels: 2
    pools:
      - {nodeSelector: {pool: ml}, allowedLabels: [fluid.io/f-ml-*]}
      - {nodeSelector: {topology.kubernetes.io/zone: a, tier: gold}, maxLabels: 0}
users: [kubelet]
node:
  metadata:
    labels: {kubernetes.io/os: linux, pool: ml, fluid.io/f-ml-a: "true"}
    annotations: {volumes.kubernetes.io/controller-managed-attach-detach: "true"}
cases:
  # These are the requests of a Fluid that still uses the kubelet's kubeconfig.
  - {name: labels for a staged volume, strategic: &ml {metadata: {labels: {fluid.io/f-ml-b: "true"}}}, rule: pass}
  - name: removes the label of an unstaged volume
    strategic: {metadata: {labels: {fluid.io/f-ml-a: null}}}
    rule: pass
  - name: adds a label that its pool forbids
    merge: &web {metadata: {labels: {fluid.io/f-web: "true"}}}
    rule: allowed-labels
    message: fluid.io/f-web
  - {name: adds that label through the status, subresource: status, merge: *web, rule: allowed-labels}
  - name: exceeds the limit on labels
    merge: {metadata: {labels: {fluid.io/f-ml-b: "true", fluid.io/f-ml-c: "true"}}}
    rule: max-labels
  - name: adds a label that the Node's annotation forbids
    history: &restricted
      - {manager: admin, merge: {metadata: {annotations: {nodeward.io/allowed-labels: fluid.io/f-ml-a}}}}
    merge: *ml
    rule: allowed-labels
  - name: adds a label under a malformed limit
    history: [{merge: {metadata: {annotations: {nodeward.io/max-labels: 1k}}}}]
    merge: *ml
    rule: max-labels-syntax

  - name: removes a restriction
    history: *restricted
    merge: &remove {metadata: {annotations: {nodeward.io/allowed-labels: null}}}
    rule: kubelet-annotations
  - name: removes it through the status
    history: *restricted
    subresource: status
    merge: *remove
    rule: kubelet-annotations
  - name: removes it and adds a label
    history: *restricted
    merge: {metadata: {annotations: null, labels: {fluid.io/f-web: "true"}}}
    rule: kubelet-annotations
  - name: sets its own limit on labels
    merge: {metadata: {annotations: {nodeward.io/max-labels: "9"}}}
    rule: kubelet-annotations
    message: nodeward.io/max-labels
  - {name: leaves its pool, merge: {metadata: {labels: {pool: null}}}, rule: kubelet-pool}
  - name: joins a pool
    subresource: status
    merge: {metadata: {labels: {tier: gold}}}
    rule: kubelet-pool
    message: tier

  # Talos sends its machine.nodeLabels and its own cordon in one update.
  - name: joins a pool while it cordons itself
    update: {metadata: {labels: {tier: gold}}, spec: {unschedulable: true}}
    rule: kubelet-pool
    message: Set the label when the Node registers
  - name: cordons itself once an administrator has set that label
    history: [{manager: admin, merge: {metadata: {labels: {tier: gold}}}}]
    update: {metadata: {labels: {tier: gold}}, spec: {unschedulable: true}}
    rule: pass

  # In managedFields, entry 0 is the applier gitops. The other two are the updaters admin and kubelet.
  - name: hands a restriction to an applier
    history: &applied
      - {manager: gitops, apply: {metadata: {labels: {team: a}, annotations: {team: a}}}}
      - {manager: admin, merge: {metadata: {annotations: {nodeward.io/max-labels: "1"}}}}
    jsonPatch:
      - op: add
        path: "/metadata/managedFields/0/fieldsV1/f:metadata/f:annotations/f:nodeward.io~1max-labels"
        value: {}
    rule: managed-fields
  - name: hands its pool to an applier
    history: *applied
    jsonPatch: [{op: add, path: "/metadata/managedFields/0/fieldsV1/f:metadata/f:labels/f:pool", value: {}}]
    rule: managed-fields
  - name: leaves an applier the only manager
    history: *applied
    jsonPatch: [{op: remove, path: /metadata/managedFields/2}, {op: remove, path: /metadata/managedFields/1}]
    rule: managed-fields
  - name: removes the last label that protects its pool's label
    history: *applied
    merge: {metadata: {labels: {kubernetes.io/os: null}}}
    rule: managed-fields
  - name: applies a label of its own
    history: *applied
    manager: tool
    apply: {metadata: {labels: {example.com/a: b}}}
    rule: pass

  # A kubelet must be able to send these requests.
  - name: reports its status
    history: *applied
    subresource: status
    strategic: {status: {conditions: [{type: Ready, status: "True"}]}}
    rule: pass
  - name: keeps its labels up to date, also one that a pool selects on
    history: *applied
    subresource: status
    strategic:
      metadata:
        labels: {topology.kubernetes.io/zone: a, node.kubernetes.io/instance-type: big}
        annotations: {csi.volume.kubernetes.io/nodeid: "{}"}
    rule: pass
  - name: registers in a pool
    target: absent
    create: {metadata: {labels: {pool: ml, fluid.io/f-ml-a: "true"}, annotations: {a: b}}}
    rule: pass
  - {name: registers with nothing, target: absent, create: {}, rule: pass}
  - name: registers with a label that its pool forbids
    target: absent
    create: {metadata: {labels: {pool: ml, fluid.io/f-web: "true"}}}
    rule: allowed-labels
  - name: registers with its own limit on labels
    target: absent
    create: {metadata: {annotations: {nodeward.io/max-labels: "9"}}}
    rule: kubelet-annotations
