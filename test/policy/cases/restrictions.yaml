values:
  restrictions:
    maxLabels: 2
    pools:
      - {nodeSelector: {pool: ml, spot: "true"}, allowedLabels: [fluid.io/f-ml-*, fluid.io/efc-sessmgr]}
      - {nodeSelector: {pool: ml}, maxLabels: 1}
      - {nodeSelector: {pool: closed}, allowedLabels: []}
users: [sidecar]
cases:
  - name: fills the cluster's quota
    merge: &two {metadata: {labels: {fluid.io/f-ml-a: "true", fluid.io/f-ml-b: "true"}}}
    rule: pass
  - {name: passes the cluster's quota, node: {metadata: {labels: {fluid.io/f-c: "true"}}}, merge: *two, rule: max-labels}
  - {name: counts only its own labels, node: {metadata: {labels: {a: a, b: b, c: c}}}, merge: *two, rule: pass}
  - {name: passes a pool's quota, node: {metadata: {labels: {pool: ml}}}, merge: *two, rule: max-labels}
  - {name: takes the first pool alone, node: {metadata: {labels: {pool: ml, spot: "true"}}}, merge: *two, rule: pass}
  - name: leaves a pool's list
    node: {metadata: {labels: {pool: ml, spot: "true"}}}
    merge: &web {metadata: {labels: {fluid.io/f-web-a: "true"}}}
    rule: allowed-labels
    names: fluid.io/f-web-a
  - {name: meets an empty list, node: {metadata: {labels: {pool: closed}}}, merge: *web, rule: allowed-labels}

  - name: has an annotation in the pool's place
    node: {metadata: {labels: {pool: closed}, annotations: {nodeward.io/allowed-labels: "a,\r\n fluid.io/f-web-* ,\n"}}}
    merge: *web
    rule: pass
  - {name: meets an empty annotation, node: {metadata: {annotations: {nodeward.io/allowed-labels: ""}}}, merge: *web, rule: allowed-labels}
  - {name: meets a bad pattern, node: {metadata: {annotations: {nodeward.io/allowed-labels: "*, a*b"}}}, merge: *web, rule: allowed-labels-syntax}
  - {name: meets a quota of none, node: {metadata: {annotations: {nodeward.io/max-labels: "0"}}}, merge: *web, rule: max-labels, names: fluid.io/f-web-a}
  - {name: meets a bad quota, node: {metadata: {annotations: {nodeward.io/max-labels: 1k}}}, merge: *web, rule: max-labels-syntax}
  - name: is listed but not owned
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
