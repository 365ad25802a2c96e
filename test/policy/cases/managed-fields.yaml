# These cases edit the Node's managedFields. An "applier" is an entry with the operation Apply, and an "updater" is one
# with Update. Entry 0 is the applier gitops, and entry 1 is the updater kubelet. Most cases also make an allowed
# change, as an attacker would.
users: [sidecar]
node: {metadata: {labels: {zone: a, fluid.io/f-earlier: "true"}}}
history:
  - {manager: gitops, apply: {metadata: {labels: {team: a}}}}
cases:
  - name: leaves managedFields alone
    jsonPatch:
      - &allowed {op: add, path: /metadata/labels/fluid.io~1f-ml-data, value: "true"}
    rule: pass
  - name: applies its own label
    manager: anyone
    apply: {metadata: {labels: {fluid.io/f-ml-data: "true"}}}
    rule: managed-fields
  - name: bloats the top level of an entry
    jsonPatch:
      - *allowed
      - op: add
        path: /metadata/managedFields/-
        value:
          <<: &entry {apiVersion: v1, fieldsType: FieldsV1, time: "2100-01-01T00:00:00Z"}
          manager: x
          operation: Update
          fieldsV1: {"f:$BLOAT": {}}
    rule: managed-fields
  - name: bloats the labels
    jsonPatch:
      - *allowed
      - op: add
        path: /metadata/managedFields/-
        value: {<<: *entry, manager: x, operation: Update, fieldsV1: {"f:metadata": {"f:labels": {"f:$BLOAT": {}}}}}
    rule: managed-fields
  - name: bloats below its own label
    jsonPatch:
      - *allowed
      - op: add
        path: /metadata/managedFields/-
        value:
          <<: *entry
          manager: x
          operation: Update
          fieldsV1: {"f:metadata": {"f:labels": {"f:fluid.io/f-earlier": {"f:$BLOAT": {}}}}}
    rule: managed-fields
  - name: bloats below an applier's path
    jsonPatch:
      - *allowed
      - op: replace
        path: /metadata/managedFields/0/fieldsV1
        value: {"f:metadata": {"f:labels": {"f:team": {"f:$BLOAT": {}}}}}
    rule: managed-fields
  - name: bloats the merged entry
    jsonPatch:
      - *allowed
      - op: add
        path: /metadata/managedFields/-
        value: {<<: *entry, manager: ancient-changes, operation: Update, fieldsV1: {"f:status": {"f:$BLOAT": {}}}}
    rule: managed-fields
  - name: forges an applier
    jsonPatch:
      - *allowed
      - op: add
        path: /metadata/managedFields/-
        value: {<<: *entry, manager: victim, operation: Apply, fieldsV1: {"f:metadata": {"f:labels": {"f:zone": {}}}}}
    rule: managed-fields
  - name: forges an applier of its own label
    jsonPatch:
      - *allowed
      - op: add
        path: /metadata/managedFields/-
        value:
          <<: *entry
          manager: victim
          operation: Apply
          fieldsV1: {"f:metadata": {"f:labels": {"f:fluid.io/f-earlier": {}}}}
    rule: managed-fields
  - name: gives an applier a label
    jsonPatch:
      - *allowed
      - op: replace
        path: /metadata/managedFields/0/fieldsV1
        value: {"f:metadata": {"f:labels": {"f:team": {}, "f:zone": {}}}}
    rule: managed-fields
  - name: swaps an applier's label
    jsonPatch:
      - *allowed
      - {op: replace, path: /metadata/managedFields/0/fieldsV1, value: {"f:metadata": {"f:labels": {"f:zone": {}}}}}
    rule: managed-fields
  - name: gives an applier all labels
    jsonPatch:
      - *allowed
      - op: replace
        path: /metadata/managedFields/0/fieldsV1
        value: {"f:metadata": {"f:labels": {".": {}, "f:team": {}}}}
    rule: managed-fields
  - name: gives an applier the taints
    jsonPatch:
      - *allowed
      - op: replace
        path: /metadata/managedFields/0/fieldsV1
        value: {"f:metadata": {"f:labels": {"f:team": {}}}, "f:spec": {"f:taints": {}}}
    rule: managed-fields
  - name: turns an updater into an applier
    jsonPatch: [*allowed, {op: replace, path: /metadata/managedFields/1/operation, value: Apply}]
    rule: managed-fields
  - name: renames an applier
    jsonPatch: [*allowed, {op: replace, path: /metadata/managedFields/0/manager, value: other}]
    rule: managed-fields
  - name: grows what is too large
    history:
      - jsonPatch:
          - &large
            op: add
            path: /metadata/managedFields/-
            value: {<<: *entry, manager: x, operation: Update, fieldsV1: {"f:$BLOAT": {}}}
    jsonPatch:
      - op: add
        path: /metadata/managedFields/-
        value: {<<: *entry, manager: more, operation: Update, fieldsV1: {"f:more": {}}}
    rule: managed-fields
  - name: shrinks what is too large
    history: [{jsonPatch: [*large]}]
    merge: {metadata: {labels: {fluid.io/f-earlier: null}}}
    rule: pass

  - name: sets the first label where labels were applied empty
    node: {}
    history: [{manager: gitops, apply: {metadata: {labels: {}}}}]
    strategic: &first {metadata: {labels: {fluid.io/f-ml-data: "true"}}}
    rule: pass
  - name: sets its first label beside ten updaters, two of one name
    node: {metadata: {labels: {kubernetes.io/os: linux}}}
    history:
      - {manager: Go-http-client, merge: {metadata: {annotations: {a: a}}}}
      - {manager: Go-http-client, subresource: status, strategic: {status: {conditions: [{type: A, status: "True"}]}}}
      # If the merged entry ancient-changes has the same time as others, the API server may drop it with all its fields.
      - jsonPatch:
          - {op: replace, path: /metadata/managedFields/0/time, value: "2001-01-01T00:00:00Z"}
          - {op: replace, path: /metadata/managedFields/1/time, value: "2001-01-01T00:00:00Z"}
          - {op: replace, path: /metadata/managedFields/2/time, value: "2001-01-01T00:00:00Z"}
          - {op: replace, path: /metadata/managedFields/2/manager, value: ancient-changes}
      - {manager: m1, merge: {metadata: {annotations: {m1: a}}}}
      - {manager: m2, merge: {metadata: {annotations: {m2: a}}}}
      - {manager: m3, merge: {metadata: {annotations: {m3: a}}}}
      - {manager: m4, merge: {metadata: {annotations: {m4: a}}}}
      - {manager: m5, merge: {metadata: {annotations: {m5: a}}}}
      - {manager: m6, merge: {metadata: {annotations: {m6: a}}}}
      - {manager: m7, merge: {metadata: {annotations: {m7: a}}}}
      - {manager: m8, merge: {metadata: {annotations: {m8: a}}}}
    strategic: *first
    rule: pass
  - name: drops the merged entry where the server would not
    node: {metadata: {labels: {kubernetes.io/os: linux}}}
    history:
      - {manager: m0, merge: {metadata: {annotations: {m0: a}}}}
      - {manager: m1, merge: {metadata: {annotations: {m1: a}}}}
      - {manager: m2, merge: {metadata: {annotations: {m2: a}}}}
      - {manager: m3, merge: {metadata: {annotations: {m3: a}}}}
      - {manager: m4, merge: {metadata: {annotations: {m4: a}}}}
      - {manager: m5, merge: {metadata: {annotations: {m5: a}}}}
      - {manager: m6, merge: {metadata: {annotations: {m6: a}}}}
      - {manager: m7, merge: {metadata: {annotations: {m7: a}}}}
      - {manager: m8, merge: {metadata: {annotations: {m8: a}}}}
      - {manager: m9, merge: {metadata: {annotations: {m9: a}}}}
      # The API server ignores a write that changes only a time.
      - jsonPatch:
          - {op: replace, path: /metadata/managedFields/0/time, value: "2001-01-01T00:00:00Z"}
          - {op: replace, path: /metadata/managedFields/9/manager, value: m10}
    jsonPatch:
      - {op: test, path: /metadata/managedFields/0/manager, value: ancient-changes}
      - {op: remove, path: /metadata/managedFields/0}
    rule: managed-fields

  # When an applier drops its last label, the API server erases all the labels, unless another entry lists one of them.
  # The same goes for annotations.
  - name: drops the manager of the Node's own labels
    node: &withOwnKeys {metadata: {labels: {kubernetes.io/os: linux}, annotations: {nodeward.io/max-labels: "9"}}}
    jsonPatch: [*allowed, {op: remove, path: /metadata/managedFields/1}]
    rule: managed-fields
  - name: removes those labels from their entry
    node: *withOwnKeys
    jsonPatch: [{op: remove, path: "/metadata/managedFields/1/fieldsV1/f:metadata/f:labels"}]
    rule: managed-fields
  - name: removes the annotations from their entry
    node: *withOwnKeys
    jsonPatch: [{op: remove, path: "/metadata/managedFields/1/fieldsV1/f:metadata/f:annotations"}]
    rule: managed-fields
  - name: clears all entries of a Node with Kubernetes' keys
    node: *withOwnKeys
    merge: {metadata: {managedFields: [{}]}}
    rule: managed-fields
  - {name: sets a label on a Node with Kubernetes' keys, node: *withOwnKeys, strategic: *first, rule: pass}

  # The policy deliberately admits these changes to managedFields.
  - name: claims a foreign label as an updater
    jsonPatch:
      - *allowed
      - op: add
        path: /metadata/managedFields/-
        value: {<<: *entry, manager: x, operation: Update, fieldsV1: {"f:metadata": {"f:labels": {"f:zone": {}}}}}
    rule: pass
  - name: changes a time
    jsonPatch: [*allowed, {op: replace, path: /metadata/managedFields/0/time, value: "2001-01-01T00:00:00Z"}]
    rule: pass
  - name: takes a label from its manager
    jsonPatch:
      - *allowed
      - {op: replace, path: /metadata/managedFields/1/fieldsV1, value: {"f:metadata": {"f:labels": {".": {}}}}}
    rule: pass
  - name: drops a manager
    jsonPatch: [*allowed, {op: remove, path: /metadata/managedFields/0}]
    rule: pass
  - {name: clears managedFields, merge: {metadata: {managedFields: [{}]}}, rule: pass}
  - name: drops the merged entry where the server might
    node: *withOwnKeys
    history:
      - {manager: m0, merge: {metadata: {annotations: {m0: a}}}}
      - {manager: m1, merge: {metadata: {annotations: {m1: a}}}}
      - {manager: m2, merge: {metadata: {annotations: {m2: a}}}}
      - {manager: m3, merge: {metadata: {annotations: {m3: a}}}}
      - {manager: m4, merge: {metadata: {annotations: {m4: a}}}}
      - {manager: m5, merge: {metadata: {annotations: {m5: a}}}}
      - {manager: m6, merge: {metadata: {annotations: {m6: a}}}}
      - {manager: m7, merge: {metadata: {annotations: {m7: a}}}}
      - {manager: m8, merge: {metadata: {annotations: {m8: a}}}}
      - {manager: m9, merge: {metadata: {annotations: {m9: a}}}}
      - jsonPatch:
          - {op: replace, path: /metadata/managedFields/9/time, value: "2001-01-01T00:00:00Z"}
          - {op: replace, path: /metadata/managedFields/9/manager, value: older}
    jsonPatch:
      - {op: test, path: /metadata/managedFields/1/manager, value: ancient-changes}
      - {op: remove, path: /metadata/managedFields/1}
    rule: pass
