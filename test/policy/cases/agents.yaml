# An agent may change what its profile and its `allow` list, on its own Node. cases_test.go explains the fields.
values:
  restrictions:
    maxLabels: 0
    pools: [{nodeSelector: {pool: ml}, maxLabels: 5}]
  agents:
    tuner:
      serviceAccount: {namespace: tools, name: tuner}
      action: enforce
      allow:
        labels: [example.com/*]
        annotations: [example.com/note]
        addTaints: [example.com/busy, example.com/both]
        removeTaints: [example.com/new, example.com/both]
        conditions: [Tuned]
        finalizers: [example.com/tuner]
        cordon: true
    cloud:
      serviceAccount: {namespace: tools, name: cloud}
      action: enforce
      allow: {fields: [spec.providerID, status.addresses], dropFields: [status.capacity]}
    idle: {serviceAccount: {namespace: tools, name: idle}, action: enforce}
    unknown: {profile: own-node, serviceAccount: {namespace: tools, name: unknown}, action: enforce}
    named:
      profile: own-node
      serviceAccount: {namespace: tools, name: named}
      action: enforce
      allow:
        labels: [feature.node.kubernetes.io/*, pool, fluid.io/f-one]
        conditions: [Ready]
        addTaints: ["*"]
        removeTaints: ["*"]
        finalizers: ["*"]
    moved: {profile: kured, serviceAccount: {namespace: tools}, action: enforce, allow: {labels: [rebooting]}}
users: [tools/tuner]
node:
  metadata:
    labels: {zone: a, example.com/old: a}
    annotations: {other: a}
    finalizers: [example.com/other]
  spec:
    taints:
      - &unready {key: node.kubernetes.io/not-ready, effect: NoSchedule}
      - &new {key: example.com/new, effect: NoSchedule}
      - &both {key: example.com/both, effect: NoSchedule}
  status:
    capacity: {cpu: "2"}
    addresses: [{type: InternalIP, address: 192.0.2.1}]
    conditions: [&ready {type: Ready, status: "False"}, &other {type: Other, status: "True"}]
cases:
  - name: sets a label regardless of the driver's limits
    merge: &label {metadata: {labels: {example.com/a: any}}}
    rule: pass
  - {name: sets a label through status, subresource: status, merge: *label, rule: pass}
  - {name: sets a label by update, update: *label, rule: pass}
  - {name: sets a label by an update of status, subresource: status, update: *label, rule: pass}
  - {name: removes a label, merge: {metadata: {labels: {example.com/old: null}}}, rule: pass}
  - {name: annotates, merge: {metadata: {annotations: {example.com/note: a}}}, rule: pass}
  - {name: cordons, merge: &cordon {spec: {unschedulable: true}}, rule: pass}
  - {name: uncordons, history: [{merge: *cordon}], merge: {spec: {unschedulable: null}}, rule: pass}
  - name: adds a taint
    merge: {spec: {taints: [&busy {key: example.com/busy, effect: NoExecute}, *unready, *new, *both]}}
    rule: pass
  - {name: removes a taint, merge: {spec: {taints: [*unready, *both]}}, rule: pass}
  - name: changes a taint
    merge: {spec: {taints: [*unready, *new, {key: example.com/both, value: b, effect: NoSchedule}]}}
    rule: pass
  - name: sets a condition
    subresource: status
    strategic: &tuned {status: {conditions: [{type: Tuned, status: "True"}]}}
    rule: pass
  - name: removes a condition
    history: [{subresource: status, strategic: *tuned}]
    subresource: status
    merge: {status: {conditions: [*ready, *other]}}
    rule: pass
  - {name: reorders the conditions, subresource: status, merge: {status: {conditions: [*other, *ready]}}, rule: pass}
  - {name: adds a finalizer, merge: {metadata: {finalizers: [example.com/other, example.com/tuner]}}, rule: pass}

  - {name: creates a Node, target: absent, create: {}, rule: operation}
  - {name: deletes its Node, verb: delete, rule: operation}
  - {name: uses nodes/proxy, verb: proxy, rule: subresource, message: nodes/proxy}
  - {name: has a token without a node, unbound: true, merge: *label, rule: node-claim}
  - {name: labels another Node, target: other, merge: *label, rule: own-node}
  - {name: writes another Node's status, target: other, subresource: status, strategic: *tuned, rule: own-node}
  - {name: applies, manager: tuner, apply: *label, rule: managed-fields}

  - name: adds what it may only remove
    merge: {spec: {taints: [*unready, *new, *both, {key: example.com/new, effect: NoExecute}]}}
    rule: spec
    message: add taint example.com/new
  - name: removes what it may only add
    history: [{merge: {spec: {taints: [*busy]}}}]
    merge: {spec: {taints: null}}
    rule: spec
    message: remove taint example.com/busy
  - {name: reorders the taints, merge: {spec: {taints: [*both, *new, *unready]}}, rule: spec, message: spec.taints}
  - name: sets a pod CIDR
    merge: {spec: {podCIDR: 10.0.0.0/24, podCIDRs: [10.0.0.0/24]}}
    rule: spec
    message: spec.podCIDR
  - name: uncordons without being allowed to
    users: [tools/idle]
    history: [{merge: *cordon}]
    merge: {spec: {unschedulable: null}}
    rule: spec
    message: spec.unschedulable
  - name: extends an exact key
    merge: {metadata: {annotations: {example.com/note2: a}}}
    rule: annotations
    message: example.com/note2
  - name: uses a label's pattern for an annotation
    merge: {metadata: {annotations: {example.com/a: a}}}
    rule: annotations
  - name: removes an annotation through status
    subresource: status
    merge: {metadata: {annotations: {other: null}}}
    rule: annotations
    message: other
  - name: swaps a foreign label for one of its own
    merge: {metadata: {labels: {zone: null, example.com/a: a}}}
    rule: label-key
    message: zone
  - name: swaps a foreign label for two of its own
    merge: {metadata: {labels: {zone: null, example.com/a: a, example.com/b: a}}}
    rule: label-key
    message: zone
  - name: swaps two of its own for a foreign label
    history: [{merge: *label}]
    merge: {metadata: {labels: {example.com/old: null, example.com/a: null, new: a}}}
    rule: label-key
    message: new
  - name: sets a foreign label through status
    subresource: status
    merge: {metadata: {labels: {zone: b}}}
    rule: label-key
    message: zone
  - name: removes another's finalizer
    merge: {metadata: {finalizers: null}}
    rule: metadata
    message: example.com/other
  - name: repeats another's finalizer
    merge: {metadata: {finalizers: [example.com/other, example.com/other]}}
    rule: metadata
    message: example.com/other
  - name: adds an owner through status
    subresource: status
    merge: &owner {metadata: {ownerReferences: [{apiVersion: v1, kind: Namespace, name: a, uid: "1"}]}}
    rule: metadata
  - name: removes an owner
    history: [{merge: *owner}]
    merge: {metadata: {ownerReferences: null}}
    rule: metadata
    message: metadata.ownerReferences
  - name: sets the condition Ready
    subresource: status
    strategic: &up {status: {conditions: [{type: Ready, status: "True"}]}}
    rule: status
    message: condition Ready
  - name: removes a foreign condition
    subresource: status
    merge: {status: {conditions: [*ready]}}
    rule: status
    message: condition Other
  - name: repeats a foreign condition
    subresource: status
    merge: {status: {conditions: [*ready, *other, *ready]}}
    rule: status
    message: condition Ready
  - name: puts a newline into the message
    subresource: status
    strategic: {status: {conditions: [{type: "a\nb", status: "True"}]}}
    rule: status
  - name: claims capacity
    subresource: status
    merge: {status: {capacity: {cpu: "200"}}}
    rule: status
    message: status.capacity
  - name: changes its address
    subresource: status
    merge: {status: {addresses: [{type: InternalIP, address: 192.0.2.2}]}}
    rule: status
    message: status.addresses
  - name: drops the addresses
    subresource: status
    merge: {status: {addresses: null}}
    rule: status
    message: status.addresses
  - name: claims a volume
    subresource: status
    merge: {status: {volumesInUse: [a]}}
    rule: status
    message: status.volumesInUse

  - {name: sets an allowed field, users: &cloud [tools/cloud], merge: {spec: {providerID: a}}, rule: pass}
  - {name: removes an allowed field, users: *cloud, subresource: status, merge: {status: {addresses: null}}, rule: pass}
  - {name: sets another field, users: *cloud, merge: *cordon, rule: spec}
  - name: drops a field
    users: *cloud
    history: [&volumes {subresource: status, merge: {status: {volumesInUse: [a]}}}]
    subresource: status
    merge: {status: {capacity: null}}
    rule: pass
  - name: drops another field
    users: *cloud
    history: [*volumes]
    subresource: status
    merge: {status: {volumesInUse: null}}
    rule: status
  - name: changes what it may drop
    users: *cloud
    subresource: status
    merge: {status: {capacity: {cpu: "9"}}}
    rule: status

  - name: is told every key
    merge: {metadata: {labels: {a: b}, annotations: {c: d}}, spec: {providerID: e}}
    rule: spec
    message: "system:serviceaccount:tools:tuner may not change: label a, annotation c, field spec.providerID (3 in all)"
  - name: is told that there are more
    merge: {metadata: {labels: {a: x, b: x, c: x, d: x, e: x, f: x, g: x, h: x, i: x, j: x, k: x, l: x}}}
    rule: label-key
    message: >-
      , and 2 more (12 in all); this service account is restricted by agents.tuner.allow in nodeward's Helm values

  - {name: has no keys and changes nothing, users: [tools/idle], merge: {}, rule: pass}
  - {name: has no keys, users: [tools/idle], merge: *label, rule: label-key}
  - name: adds to a profile
    users: [tools/kured]
    merge: {metadata: {labels: {rebooting: "true"}}, spec: {unschedulable: true}}
    rule: pass
  - name: is not the service account that the entry lists
    users: [kube-system/kured]
    target: other
    merge: *label
    rule: pass

  - name: own-node writes any ordinary key
    users: &unknown [tools/unknown]
    subresource: status
    strategic:
      metadata: {labels: {zone: b, a.example/b: c}, annotations: {other: null}}
      status: {conditions: [{type: Other, status: "False"}]}
    rule: pass
  - {name: own-node labels another Node, users: *unknown, target: other, merge: *label, rule: own-node}
  - {name: own-node cordons, users: *unknown, merge: *cordon, rule: spec}
  - name: own-node sets a role label
    users: *unknown
    merge: &role {metadata: {labels: {node-role.kubernetes.io/control-plane: ""}}}
    rule: label-key
  - name: own-node annotates under k8s.io
    users: *unknown
    merge: {metadata: {annotations: {k8s.io/a: b}}}
    rule: annotations
  - name: own-node uses capitals
    users: *unknown
    merge: {metadata: {annotations: {Kubernetes.IO/a: b}}}
    rule: annotations
  - name: own-node raises the limit on labels
    users: *unknown
    merge: {metadata: {annotations: {nodeward.io/max-labels: "9"}}}
    rule: annotations
  - name: own-node starts a FUSE pod
    users: *unknown
    merge: {metadata: {labels: {fluid.io/f-one: "true"}}}
    rule: label-key
    message: fluid.io/f-one
  - name: own-node sets the driver's exact key
    users: *unknown
    merge: {metadata: {labels: {fluid.io/efc-sessmgr: "true"}}}
    rule: label-key
  - name: own-node chooses the pool
    users: *unknown
    merge: {metadata: {labels: {pool: ml}}}
    rule: label-key
    message: label pool (reserved)
  - name: own-node sets the condition Ready
    users: *unknown
    subresource: status
    strategic: *up
    rule: status
    message: condition Ready
  - name: own-node sets MemoryPressure
    users: *unknown
    subresource: status
    strategic: {status: {conditions: [{type: MemoryPressure}]}}
    rule: status
  - name: own-node sets DiskPressure
    users: *unknown
    subresource: status
    strategic: {status: {conditions: [{type: DiskPressure}]}}
    rule: status
  - name: own-node sets PIDPressure
    users: *unknown
    subresource: status
    strategic: {status: {conditions: [{type: PIDPressure}]}}
    rule: status
  - name: own-node sets NetworkUnavailable
    users: *unknown
    subresource: status
    strategic: {status: {conditions: [{type: NetworkUnavailable}]}}
    rule: status

  - name: sets reserved keys that it lists by name or by domain
    users: &named [tools/named]
    subresource: status
    strategic:
      metadata: {labels: {feature.node.kubernetes.io/a: b, pool: ml, fluid.io/f-one: "true"}}
      status: {conditions: [{type: Ready, status: "True"}]}
    rule: pass
  - {name: sets a key in a reserved domain that it does not list, users: *named, merge: *role, rule: label-key}
  - {name: removes any ordinary taint, users: *named, merge: {spec: {taints: [*unready]}}, rule: pass}
  - name: removes a reserved taint by *
    users: *named
    merge: {spec: {taints: null}}
    rule: spec
    message: node.kubernetes.io/not-ready
  - name: adds a reserved finalizer by *
    users: *named
    merge: {metadata: {finalizers: [kubernetes.io/a]}}
    rule: metadata
    message: kubernetes.io/a
