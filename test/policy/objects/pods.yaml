# An agent that is restricted to the pods of its own node may delete them, and write their annotations and status.
values:
  agents:
    tuner:
      serviceAccount: {namespace: tools, name: tuner}
      action: enforce
      objects: {resources: {pods: {nodeField: spec.nodeName}}}
    none: {serviceAccount: {namespace: tools, name: none}, action: enforce, objects: {resources: {pods: {deny: true}}}}
user: tools/tuner
resource: pods
object:
  metadata: {labels: {app: a}}
  spec: {nodeName: $NODE, containers: [{name: c, image: a}]}
cases:
  - {name: annotates, merge: &note {metadata: {annotations: {a: b}}}, rule: pass}
  - {name: annotates by an update of status, subresource: status, update: *note, rule: pass}
  - {name: writes the status, subresource: status, merge: &status {status: {podIP: 192.0.2.1}}, rule: pass}
  - {name: deletes, verb: delete, rule: pass}
  - name: evicts from any node
    fromOtherNode: true
    subresource: eviction
    post: &eviction {apiVersion: policy/v1, kind: Eviction, metadata: {name: $NAME}}
    rule: pass

  - {name: annotates another's, fromOtherNode: true, merge: *note, rule: own-node}
  - {name: writes another's status, fromOtherNode: true, subresource: status, merge: *status, rule: own-node}
  - {name: deletes another's, fromOtherNode: true, verb: delete, rule: own-node}
  - {name: deletes another's as a collection, fromOtherNode: true, verb: deletecollection, rule: own-node}
  - name: annotates a pending one
    object: &pending {spec: {containers: [{name: c, image: a}]}}
    merge: *note
    rule: own-node
  - {name: creates a pod on its node, verb: create, rule: operation, message: may not create pods}
  - name: binds
    object: *pending
    subresource: binding
    post: &binding {metadata: {name: $NAME}, target: {name: $NODE}}
    rule: subresource
    message: pods/binding
  - name: binds the older way
    object: *pending
    postTo: bindings
    post: *binding
    rule: subresource
    message: pods/binding
  - {name: execs, subresource: exec, post: {}, rule: subresource, message: pods/exec}
  - {name: execs by a WebSocket's verb, subresource: exec, verb: get, rule: subresource}
  - {name: attaches, subresource: attach, post: {}, rule: subresource}
  - {name: forwards a port, subresource: portforward, post: {}, rule: subresource}
  - {name: uses the proxy, subresource: proxy, verb: get, rule: subresource}
  - name: changes the image
    jsonPatch: [{op: replace, path: /spec/containers/0/image, value: b}]
    rule: fields
    message: field spec
  - name: adds a container
    subresource: ephemeralcontainers
    merge: {spec: {ephemeralContainers: [{name: e, image: b}]}}
    rule: fields
    message: field spec
  - {name: relabels, merge: &label {metadata: {labels: {app: b}}}, rule: fields, message: field metadata.labels}
  - {name: relabels through status, subresource: status, merge: *label, rule: fields, message: field metadata.labels}
  - name: removes the labels
    subresource: status
    merge: {metadata: {labels: null}}
    rule: fields
    message: field metadata.labels
  - name: adds a finalizer
    merge: {metadata: {finalizers: [example.com/a]}}
    rule: fields
    message: metadata.finalizers
  - name: takes a claim
    since: "1.34"
    object:
      spec:
        nodeName: $NODE
        containers: [{name: c, image: a}]
        resourceClaims: [{name: c, resourceClaimTemplateName: c}]
    subresource: status
    merge: {status: {resourceClaimStatuses: [{name: c, resourceClaimName: another}]}}
    rule: fields
    message: status.resourceClaimStatuses

  - {name: evicts under deny, user: tools/none, subresource: eviction, post: *eviction, rule: resource}
  - name: binds the older way under deny
    user: tools/none
    object: *pending
    postTo: bindings
    post: *binding
    rule: resource
