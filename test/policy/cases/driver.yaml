# With the chart's default values, the driver may change Fluid's labels and nothing else.
users: [sidecar, driver]
node:
  metadata:
    labels: {zone: a, fluid.io/s-ml-data: "true", fluid.io/f-ml-data: "true"}
    annotations: {nodeward.io/max-labels: "5"}
cases:
  - {name: sets a label, strategic: {metadata: {labels: {fluid.io/f-x: "true"}}}, rule: pass}
  - {name: sets an exact key, merge: {metadata: {labels: {fluid.io/efc-sessmgr: "true"}}}, rule: pass}
  - {name: removes a label, strategic: {metadata: {labels: {fluid.io/f-ml-data: null}}}, rule: pass}
  - {name: sets a label by update, update: {metadata: {labels: {fluid.io/f-x: "true"}}}, rule: pass}
  - name: sets a label by JSON patch
    jsonPatch: [{op: add, path: /metadata/labels/fluid.io~1f-x, value: "true"}]
    rule: pass
  - {name: changes nothing, merge: {}, rule: pass}
  - {name: sets the first label of all, node: {}, merge: {metadata: {labels: {fluid.io/f-x: "true"}}}, rule: pass}

  - {name: creates a Node, target: absent, create: {}, rule: operation}
  - {name: creates a Node by apply, target: absent, apply: {}, manager: x, rule: operation}
  - {name: deletes its Node, verb: delete, rule: operation}
  - {name: deletes a collection, verb: deletecollection, rule: operation}
  - name: writes status
    subresource: status
    merge: {metadata: {labels: {fluid.io/f-x: "true"}}}
    rule: subresource
    message: nodes/status
  - {name: uses nodes/proxy, verb: proxy, rule: subresource, message: nodes/proxy}
  - name: has a token without a node
    unbound: true
    merge: {metadata: {labels: {fluid.io/f-x: "true"}}}
    rule: node-claim
  - {name: labels another Node, target: other, merge: {metadata: {labels: {fluid.io/f-x: "true"}}}, rule: own-node}
  - {name: changes nothing on another Node, target: other, merge: {}, rule: own-node}

  - {name: cordons, merge: {spec: {unschedulable: true}}, rule: spec, message: spec.unschedulable}
  - {name: cordons by update, update: {spec: {unschedulable: true}}, rule: spec}
  - {name: drops the taints, merge: {spec: {taints: null}}, rule: spec, message: node.kubernetes.io/not-ready}
  - {name: sets a providerID, merge: {spec: {providerID: "x://y"}}, rule: spec, message: spec.providerID}

  - {name: annotates, merge: {metadata: {annotations: {a: b}}}, rule: annotations, message: annotation a}
  - name: raises its limit on labels
    merge: {metadata: {annotations: {nodeward.io/max-labels: "99999"}}}
    rule: annotations
    message: nodeward.io/max-labels
  - {name: drops the annotations, merge: {metadata: {annotations: null}}, rule: annotations}

  - name: adds a finalizer
    merge: {metadata: {finalizers: [example.com/keep]}}
    rule: metadata
    message: example.com/keep
  - {name: sets generateName, merge: {metadata: {generateName: x}}, rule: metadata, message: metadata.generateName}
  - name: adds an owner
    merge: {metadata: {ownerReferences: [{apiVersion: v1, kind: Namespace, name: gone, uid: "1"}]}}
    rule: metadata
    message: metadata.ownerReferences

  - {name: adds a foreign label, merge: {metadata: {labels: {gpu: "true"}}}, rule: label-key, message: gpu}
  - {name: changes a foreign label, merge: {metadata: {labels: {zone: b}}}, rule: label-key}
  - {name: removes a foreign label, merge: {metadata: {labels: {zone: null}}}, rule: label-key, message: zone}
  - {name: drops the labels, merge: {metadata: {labels: null}}, rule: label-key}
  - name: swaps a foreign label for its own
    merge: {metadata: {labels: {zone: null, fluid.io/f-swap: "true"}}}
    rule: label-key
    message: zone
  - {name: removes a controller's label, merge: {metadata: {labels: {fluid.io/s-ml-data: null}}}, rule: label-key}
  - name: sets a key that lacks the prefix's dash
    merge: {metadata: {labels: {fluid.io/fuse-balloon: "true"}}}
    rule: label-key
  - {name: extends an exact key, merge: {metadata: {labels: {fluid.io/efc-sessmgr2: "true"}}}, rule: label-key}
  - {name: uses a subdomain, merge: {metadata: {labels: {data.fluid.io/f-x: "true"}}}, rule: label-key}
  - name: sets the label of the policy self-test
    strategic: {metadata: {labels: {nodeward.io/policy-probe: x}}}
    rule: label-key

  - name: sets another value
    merge: {metadata: {labels: {fluid.io/f-x: "false"}}}
    rule: label-value
    message: fluid.io/f-x
  - {name: empties a value, merge: {metadata: {labels: {fluid.io/f-ml-data: ""}}}, rule: label-value}

  - name: has the same name in another namespace
    users: [elsewhere/fluid-csi]
    unbound: true
    merge: {spec: {unschedulable: true}}
    rule: pass
