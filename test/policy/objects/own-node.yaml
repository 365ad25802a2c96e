# With nodeField or nodeLabel, an agent may write only the objects of its own node. The last cases are for `deny` and
# onlyUnbound. objects_test.go explains the fields.
values:
  agents:
    tuner:
      serviceAccount: {namespace: tools, name: tuner}
      action: enforce
      objects:
        resources:
          widgets.example.com: {nodeField: spec.node}
          named.example.com: {nodeField: metadata.name}
          labelled.example.com: {nodeLabel: example.com/node}
          both.example.com: {nodeField: metadata.name, nodeLabel: example.com/node}
          deep.example.com: {nodeField: spec.a.b.node}
          parts.example.com: {deny: true}
          parts.example.com/status: {nodeField: spec.node}
          "*.denied.example.com": {deny: true}
          absent.example.com: {nodeField: spec.node}
          serviceaccounts/token: {onlyUnbound: true}
    other:
      serviceAccount: {namespace: tools, name: other}
      action: audit
      objects: {action: enforce, resources: {configmaps: {deny: true}}}
    volumes: {profile: topolvm, action: enforce, objects: {resources: {logicalvolumes.topolvm.io: false}}}
user: tools/tuner
resource: widgets.example.com
object: {spec: {node: $NODE, replicas: 1}}
cases:
  - {name: creates its own, verb: create, rule: pass}
  - {name: patches its own, merge: &change {spec: {a: b}}, rule: pass}
  - {name: updates its own, update: *change, rule: pass}
  - {name: applies its own, apply: *change, rule: pass}
  - {name: writes its own status, subresource: status, merge: &status {status: {a: b}}, rule: pass}
  - {name: writes its own in another version, version: v2, merge: *change, rule: pass}
  - {name: deletes its own, verb: delete, rule: pass}
  - {name: deletes its own as a collection, verb: deletecollection, rule: pass}

  - {name: creates another's, fromOtherNode: true, verb: create, rule: own-node, message: "tools:tuner is bound to"}
  - name: patches another's
    fromOtherNode: true
    merge: *change
    rule: own-node
    message: widgets.example.com that have its node's name in spec.node
  - {name: updates another's, fromOtherNode: true, update: *change, rule: own-node}
  - {name: writes another's status, fromOtherNode: true, subresource: status, merge: *status, rule: own-node}
  - {name: writes another's in another version, fromOtherNode: true, version: v2, merge: *change, rule: own-node}
  - {name: scales another's, fromOtherNode: true, subresource: scale, merge: {spec: {replicas: 0}}, rule: own-node}
  - {name: deletes another's, fromOtherNode: true, verb: delete, rule: own-node}
  - {name: deletes another's as a collection, fromOtherNode: true, verb: deletecollection, rule: own-node}
  - {name: takes another's, fromOtherNode: true, merge: &move {spec: {node: $OTHER}}, rule: own-node}
  - {name: gives its own away, merge: *move, rule: own-node}
  - {name: removes the nodeField from its own, merge: {spec: {node: null}}, rule: own-node}
  - {name: claims an object that has no node, object: {spec: {}}, merge: {spec: {node: $NODE}}, rule: own-node}
  - {name: has a token without a node, unbound: true, merge: *change, rule: node-claim}
  - name: has a token without a node and an object without one
    unbound: true
    object: {}
    verb: create
    rule: node-claim
  - {name: has no spec, object: {}, verb: create, rule: own-node}
  - {name: has a list in the nodeField, object: {spec: {node: [$NODE]}}, verb: create, rule: own-node}
  - {name: has a number in the nodeField, object: {spec: {node: 1}}, verb: create, rule: own-node}
  - {name: has an empty map in the nodeField, merge: {spec: {node: {}}}, rule: own-node}
  - name: has its node's name in a parent of the nodeField
    resource: deep.example.com
    object: {spec: {a: $NODE}}
    verb: create
    rule: own-node
  - name: has a nodeField of four names
    resource: deep.example.com
    object: &deep {spec: {a: {b: {node: $NODE}}}}
    verb: create
    rule: pass
  - name: has another node in a nodeField of four names
    resource: deep.example.com
    object: *deep
    fromOtherNode: true
    verb: create
    rule: own-node

  - name: has its name
    resource: named.example.com
    object: &named {metadata: {name: $NODE}}
    verb: create
    rule: pass
  - name: takes another's name
    resource: named.example.com
    object: *named
    fromOtherNode: true
    verb: create
    rule: own-node
  - name: deletes another's name as a collection
    resource: named.example.com
    object: *named
    fromOtherNode: true
    verb: deletecollection
    rule: own-node
  - name: has its label
    resource: labelled.example.com
    object: &labelled {metadata: {labels: {example.com/node: $NODE}}}
    merge: *change
    rule: pass
  - name: relabels another's
    resource: labelled.example.com
    object: *labelled
    fromOtherNode: true
    merge: {metadata: {labels: {example.com/node: $OTHER}}}
    rule: own-node
  - {name: has no label, resource: labelled.example.com, verb: create, rule: own-node}
  - name: has both the name and the label
    resource: both.example.com
    object: {metadata: {name: $NODE, labels: {example.com/node: $NODE}}}
    verb: create
    rule: pass
  - name: has only the label
    resource: both.example.com
    object: {metadata: {name: $OTHER, labels: {example.com/node: $NODE}}}
    verb: create
    rule: own-node
  - name: has only the name
    resource: both.example.com
    object: {metadata: {name: $NODE, labels: {example.com/node: $OTHER}}}
    verb: create
    rule: own-node

  - name: writes what is denied
    resource: parts.example.com
    merge: *change
    rule: resource
    message: parts.example.com
  - {name: deletes what is denied, resource: parts.example.com, verb: deletecollection, rule: resource}
  - name: scales what is denied
    resource: parts.example.com
    subresource: scale
    merge: {spec: {replicas: 0}}
    rule: resource
  - {name: has a more specific entry, resource: parts.example.com, subresource: status, merge: *status, rule: pass}
  - name: writes in a denied group
    resource: things.denied.example.com
    subresource: status
    merge: *status
    rule: resource

  - {name: makes an unbound token, resource: serviceaccounts, object: {}, subresource: token, post: {}, rule: pass}
  - name: makes a token for a pod
    resource: serviceaccounts
    object: {}
    subresource: token
    post: {spec: {boundObjectRef: {apiVersion: v1, kind: Pod, name: a}}}
    rule: bound-token
  - name: makes a token for a Node
    resource: serviceaccounts
    object: {}
    subresource: token
    post: {spec: {boundObjectRef: {apiVersion: v1, kind: Node, name: $OTHER}}}
    rule: bound-token

  - {name: writes what only another agent's entry lists, resource: configmaps, object: {}, verb: create, rule: pass}
  - name: has its objects enforced before its Node
    user: tools/other
    resource: configmaps
    object: {}
    verb: create
    rule: resource
  - {name: is no agent, user: tools/bystander, fromOtherNode: true, verb: delete, rule: pass}
  - name: has false in place of its profile's entry
    user: topolvm-system/topolvm-node
    resource: logicalvolumes.topolvm.io
    verb: create
    rule: pass
