# Without a driver, no label is reserved for one, and only nodeward's own service account stays restricted.
values:
  driver: {enabled: false}
  agents:
    unknown: {profile: own-node, serviceAccount: {namespace: tools, name: unknown}, action: enforce}
cases:
  - name: sets a label that would be the driver's
    users: [tools/unknown]
    merge: &label {metadata: {labels: {fluid.io/f-a: "true"}}}
    rule: pass
  - {name: is still restricted to its own Node, users: [tools/unknown], target: other, merge: *label, rule: own-node}
  - {name: may set no label, users: [sidecar], merge: *label, rule: label-key}
  - {name: is not restricted, users: [driver], target: other, merge: *label, rule: pass}
