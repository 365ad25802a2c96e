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
    other: {serviceAccount: {namespace: tools, name: other}, action: audit, objects: {action: enforce, resources: {configmaps: {deny: true}}}}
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

  - {name: creates another's, stolen: true, verb: create, rule: own-node, names: "tools:tuner is bound to"}
  - {name: patches another's, stolen: true, merge: *change, rule: own-node, names: widgets.example.com that have its node's name in spec.node}
  - {name: updates another's, stolen: true, update: *change, rule: own-node}
  - {name: writes another's status, stolen: true, subresource: status, merge: *status, rule: own-node}
  - {name: writes another's in another version, stolen: true, version: v2, merge: *change, rule: own-node}
  - {name: scales another's, stolen: true, subresource: scale, merge: {spec: {replicas: 0}}, rule: own-node}
  - {name: deletes another's, stolen: true, verb: delete, rule: own-node}
  - {name: deletes another's as a collection, stolen: true, verb: deletecollection, rule: own-node}
  - {name: takes another's, stolen: true, merge: &move {spec: {node: $OTHER}}, rule: own-node}
  - {name: gives its own away, merge: *move, rule: own-node}
  - {name: unties its own, merge: {spec: {node: null}}, rule: own-node}
  - {name: ties a loose one, object: {spec: {}}, merge: {spec: {node: $NODE}}, rule: own-node}
  - {name: has no node, unbound: true, merge: *change, rule: node-claim}
  - {name: has no node and no tie, unbound: true, object: {}, verb: create, rule: node-claim}
  - {name: has no spec, object: {}, verb: create, rule: own-node}
  - {name: has a list for a tie, object: {spec: {node: [$NODE]}}, verb: create, rule: own-node}
  - {name: has a number for a tie, object: {spec: {node: 1}}, verb: create, rule: own-node}
  - {name: has a null for a tie, merge: {spec: {node: {}}}, rule: own-node}
  - {name: has the node on the way to the tie, resource: deep.example.com, object: {spec: {a: $NODE}}, verb: create, rule: own-node}
  - {name: has a deep tie, resource: deep.example.com, object: &deep {spec: {a: {b: {node: $NODE}}}}, verb: create, rule: pass}
  - {name: has another's deep tie, resource: deep.example.com, object: *deep, stolen: true, verb: create, rule: own-node}

  - {name: has its name, resource: named.example.com, object: &named {metadata: {name: $NODE}}, verb: create, rule: pass}
  - {name: takes another's name, resource: named.example.com, object: *named, stolen: true, verb: create, rule: own-node}
  - {name: deletes another's name as a collection, resource: named.example.com, object: *named, stolen: true, verb: deletecollection, rule: own-node}
  - {name: has its label, resource: labelled.example.com, object: &labelled {metadata: {labels: {example.com/node: $NODE}}}, merge: *change, rule: pass}
  - {name: relabels another's, resource: labelled.example.com, object: *labelled, stolen: true, merge: {metadata: {labels: {example.com/node: $OTHER}}}, rule: own-node}
  - {name: has no label, resource: labelled.example.com, verb: create, rule: own-node}
  - {name: has both ties, resource: both.example.com, object: {metadata: {name: $NODE, labels: {example.com/node: $NODE}}}, verb: create, rule: pass}
  - {name: has only the label, resource: both.example.com, object: {metadata: {name: $OTHER, labels: {example.com/node: $NODE}}}, verb: create, rule: own-node}
  - {name: has only the name, resource: both.example.com, object: {metadata: {name: $NODE, labels: {example.com/node: $OTHER}}}, verb: create, rule: own-node}

  - {name: writes what is denied, resource: parts.example.com, merge: *change, rule: resource, names: parts.example.com}
  - {name: deletes what is denied, resource: parts.example.com, verb: deletecollection, rule: resource}
  - {name: scales what is denied, resource: parts.example.com, subresource: scale, merge: {spec: {replicas: 0}}, rule: resource}
  - {name: has a closer entry, resource: parts.example.com, subresource: status, merge: *status, rule: pass}
  - {name: writes in a denied group, resource: things.denied.example.com, subresource: status, merge: *status, rule: resource}

  - {name: makes an unbound token, resource: serviceaccounts, object: {}, subresource: token, post: {}, rule: pass}
  - {name: makes a token for a pod, resource: serviceaccounts, object: {}, subresource: token, post: {spec: {boundObjectRef: {apiVersion: v1, kind: Pod, name: a}}}, rule: bound-token}
  - {name: makes a token for a Node, resource: serviceaccounts, object: {}, subresource: token, post: {spec: {boundObjectRef: {apiVersion: v1, kind: Node, name: $OTHER}}}, rule: bound-token}

  - {name: writes what only another's entry names, resource: configmaps, object: {}, verb: create, rule: pass}
  - {name: has its objects enforced before its Node, user: tools/other, resource: configmaps, object: {}, verb: create, rule: resource}
  - {name: is no agent, user: tools/bystander, stolen: true, verb: delete, rule: pass}
  - {name: has had its profile's entry taken away, user: topolvm-system/topolvm-node, resource: logicalvolumes.topolvm.io, verb: create, rule: pass}
