# With onlyAnnotations, an agent may change the listed annotations and nothing else.
values:
  agents:
    tuner:
      serviceAccount: {namespace: tools, name: tuner}
      action: enforce
      objects:
        resources:
          daemonsets.apps: {onlyAnnotations: [example.com/lock, example.com/more]}
          widgets.example.com: {onlyAnnotations: [example.com/lock], nodeField: spec.node}
user: tools/tuner
resource: daemonsets.apps
object:
  metadata: {labels: {app: a}, annotations: {other: a, example.com/more: a}}
  spec:
    selector: {matchLabels: {app: a}}
    template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: a}]}}
cases:
  - {name: locks, merge: &lock {metadata: {annotations: {example.com/lock: a}}}, rule: pass}
  - {name: locks by an update, update: *lock, rule: pass}
  - {name: locks with a token without a node, unbound: true, merge: *lock, rule: pass}
  - {name: takes an applier's annotation, merge: {metadata: {annotations: {example.com/more: b}}}, rule: pass}
  - {name: removes its annotation, merge: {metadata: {annotations: {example.com/more: null}}}, rule: pass}

  - name: changes the pods
    merge: {spec: {template: {spec: {hostPID: true}}}}
    rule: fields
    message: "tools:tuner may not change: field spec"
  - name: changes another annotation
    merge: {metadata: {annotations: {other: b}}}
    rule: fields
    message: annotation other
  - name: removes another annotation
    merge: {metadata: {annotations: {other: null}}}
    rule: fields
    message: annotation other
  - {name: adds part of its key, merge: {metadata: {annotations: {lock: a}}}, rule: fields, message: annotation lock}
  - {name: relabels, merge: {metadata: {labels: null}}, rule: fields, message: metadata.labels}
  - name: adds an owner
    merge: {metadata: {ownerReferences: [{apiVersion: v1, kind: Pod, name: a, uid: "1"}]}}
    rule: fields
    message: metadata.ownerReferences
  - name: writes the status
    subresource: status
    merge: {status: {numberReady: 9}}
    rule: fields
    message: field status
  - {name: creates, verb: create, rule: operation}
  - {name: deletes, verb: delete, rule: operation}
  - {name: applies, apply: *lock, rule: managed-fields}
  - {name: clears the managers, merge: {metadata: {managedFields: [{}]}}, rule: managed-fields}
  - name: forges an applier's spec
    jsonPatch: [{op: add, path: "/metadata/managedFields/0/fieldsV1/f:spec/f:template/f:spec/f:hostPID", value: {}}]
    rule: managed-fields
  - name: forges an applier's annotation
    jsonPatch: [{op: add, path: "/metadata/managedFields/0/fieldsV1/f:metadata/f:annotations/f:a", value: {}}]
    rule: managed-fields

  - name: locks its own
    resource: widgets.example.com
    object: &widget {spec: {node: $NODE}, data: a}
    merge: *lock
    rule: pass
  - name: locks another's
    resource: widgets.example.com
    object: *widget
    fromOtherNode: true
    merge: *lock
    rule: own-node
  - name: removes a field of its own
    resource: widgets.example.com
    object: *widget
    merge: {data: null}
    rule: fields
    message: field data
