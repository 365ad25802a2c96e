# Most requests of a kubelet change only its Node's status. They are frequent, so the policy skips them. It matches a
# request only if that registers a Node, changes its labels, annotations or owners, or changes which metadata the
# entries of managedFields list.
#
# Do not reformat the expression. The commands compare its exact text with the policies of earlier releases.
- name: kubelet
  expression: |-
    'system:nodes' in request.userInfo.?groups.orValue([]) && (
      oldObject == null ||
      ['labels', 'annotations', 'ownerReferences'].exists(f, dyn(object.metadata)[?f] != dyn(oldObject.metadata)[?f]) ||
      dyn(object.metadata).?managedFields.orValue([]).map(m, [m.operation, m.?manager.orValue(dyn('')), m.?fieldsV1[?'f:metadata'].orValue(dyn({}))]) !=
      dyn(oldObject.metadata).?managedFields.orValue([]).map(m, [m.operation, m.?manager.orValue(dyn('')), m.?fieldsV1[?'f:metadata'].orValue(dyn({}))]))
