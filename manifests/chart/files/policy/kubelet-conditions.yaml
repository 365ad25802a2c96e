# A kubelet's usual write changes only the status, and is spared the rules.
- name: kubelet
  expression: |-
    'system:nodes' in request.userInfo.?groups.orValue([]) && (
      oldObject == null ||
      ['labels', 'annotations', 'ownerReferences'].exists(f, dyn(object.metadata)[?f] != dyn(oldObject.metadata)[?f]) ||
      dyn(object.metadata).?managedFields.orValue([]).map(m, [m.operation, m.?manager.orValue(dyn('')), m.?fieldsV1[?'f:metadata'].orValue(dyn({}))]) !=
      dyn(oldObject.metadata).?managedFields.orValue([]).map(m, [m.operation, m.?manager.orValue(dyn('')), m.?fieldsV1[?'f:metadata'].orValue(dyn({}))]))
