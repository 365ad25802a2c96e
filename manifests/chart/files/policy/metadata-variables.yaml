# The Node before and after. One that registers has no old object.
- name: oldLabels
  expression: "oldObject == null ? {} : oldObject.metadata.?labels.orValue({})"
- name: newLabels
  expression: object.metadata.?labels.orValue({})
- name: changedLabels
  expression: |-
    variables.newLabels == variables.oldLabels ? [] :
    variables.newLabels.filter(k, variables.newLabels[?k] != variables.oldLabels[?k]) +
    variables.oldLabels.filter(k, !(k in variables.newLabels))

- name: oldAnnotations
  expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
- name: newAnnotations
  expression: object.metadata.?annotations.orValue({})

# Clients can write managedFields, and the server rewrites it on honest writes too.
- name: oldManagers
  expression: "oldObject == null ? [] : dyn(oldObject.metadata).?managedFields.orValue([])"
- name: newManagers
  expression: dyn(object.metadata).?managedFields.orValue([])
# Past ten updaters the server merges the oldest into ancient-changes. Where another is as old as that, it may drop it instead.
- name: oldUpdaters
  expression: variables.oldManagers.filter(m, m.operation != 'Apply')
- name: lastingUpdaters
  expression: |-
    variables.oldUpdaters.filter(m, size(variables.oldUpdaters) < 10 || m.?manager.orValue('') != 'ancient-changes' ||
      m == variables.oldUpdaters[0] && m.?time != variables.oldUpdaters[9].?time)
# Labels or annotations, if an updater's entry listed a key of Kubernetes' or nodeward's own there and none does now.
- name: orphaned
  expression: |-
    ['f:labels', 'f:annotations'].filter(f,
      !variables.newManagers.exists(m, m.operation == 'Update' &&
        m.?fieldsV1[?'f:metadata'][?f].orValue({}).exists(k, k.contains('kubernetes.io/') || k.contains('nodeward.io/'))) &&
      variables.lastingUpdaters.exists(m,
        m.?fieldsV1[?'f:metadata'][?f].orValue({}).exists(k, k.contains('kubernetes.io/') || k.contains('nodeward.io/'))))
