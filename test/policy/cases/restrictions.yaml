# The limits on the driver's labels come from the Node's annotations, its pool, or the cluster-wide values.
values:
  restrictions:
    maxLabels: 2
    pools:
      - {nodeSelector: {pool: ml, spot: "true"}, allowedLabels: [fluid.io/f-ml-*, fluid.io/efc-sessmgr]}
      - {nodeSelector: {pool: ml}, maxLabels: 1}
      - {nodeSelector: {pool: closed}, allowedLabels: []}
users: [sidecar]
cases:
  - name: reaches the cluster-wide limit
    merge: &two {metadata: {labels: {fluid.io/f-ml-a: "true", fluid.io/f-ml-b: "true"}}}
    rule: pass
  - name: exceeds the cluster-wide limit
    node: {metadata: {labels: {fluid.io/f-c: "true"}}}
    merge: *two
    rule: max-labels
  - {name: counts only its own labels, node: {metadata: {labels: {a: a, b: b, c: c}}}, merge: *two, rule: pass}
  - {name: exceeds a pool's limit, node: {metadata: {labels: {pool: ml}}}, merge: *two, rule: max-labels}
  - name: has only the limits of the first pool
    node: {metadata: {labels: {pool: ml, spot: "true"}}}
    merge: *two
    rule: pass
  - name: adds a label that its pool forbids
    node: {metadata: {labels: {pool: ml, spot: "true"}}}
    merge: &web {metadata: {labels: {fluid.io/f-web-a: "true"}}}
    rule: allowed-labels
    message: fluid.io/f-web-a
  - name: is in a pool that allows no label
    node: {metadata: {labels: {pool: closed}}}
    merge: *web
    rule: allowed-labels

  - name: has an annotation that replaces the pool's list
    node: {metadata: {labels: {pool: closed}, annotations: {nodeward.io/allowed-labels: "a,\r\n fluid.io/f-web-* ,\n"}}}
    merge: *web
    rule: pass
  - name: has an annotation that allows no label
    node: {metadata: {annotations: {nodeward.io/allowed-labels: ""}}}
    merge: *web
    rule: allowed-labels
  - name: has a malformed list of labels
    node: {metadata: {annotations: {nodeward.io/allowed-labels: "*, a*b"}}}
    merge: *web
    rule: allowed-labels-syntax
  - name: has a limit of zero
    node: {metadata: {annotations: {nodeward.io/max-labels: "0"}}}
    merge: *web
    rule: max-labels
    message: fluid.io/f-web-a
  - name: has a malformed limit
    node: {metadata: {annotations: {nodeward.io/max-labels: 1k}}}
    merge: *web
    rule: max-labels-syntax
  - name: adds an allowed label that is not the driver's
    node: {metadata: {annotations: {nodeward.io/allowed-labels: gpu}}}
    merge: {metadata: {labels: {gpu: "true"}}}
    rule: label-key

  - name: removes a label whatever the restrictions
    node: &unreadable
      metadata:
        labels: {fluid.io/f-web-a: stale}
        annotations: {nodeward.io/max-labels: 1k, nodeward.io/allowed-labels: "a;b"}
    merge: {metadata: {labels: {fluid.io/f-web-a: null}}}
    rule: pass
  - {name: sets a label that is there, node: *unreadable, merge: *web, rule: pass}
