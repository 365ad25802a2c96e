# These are the Node's labels before and after the request. When a Node registers, there is no old object.
- name: oldLabels
  expression: "oldObject == null ? {} : oldObject.metadata.?labels.orValue({})"
- name: newLabels
  expression: object.metadata.?labels.orValue({})
# Iterating over the labels is most of the policy's cost. So the smaller set is iterated only if the counts show that it
# has keys that the larger set lacks. The loop reads the Node directly, which is faster than reading a variable.
- name: moreLabels
  expression: "size(variables.newLabels) >= size(variables.oldLabels) ? variables.newLabels : variables.oldLabels"
- name: fewerLabels
  expression: "size(variables.newLabels) >= size(variables.oldLabels) ? variables.oldLabels : variables.newLabels"
- name: changedOfMore
  expression: |-
    variables.newLabels == variables.oldLabels ? [] :
    variables.moreLabels.filter(k, oldObject == null || object.metadata.?labels[?k] != oldObject.metadata.?labels[?k])
- name: changedLabels
  expression: |-
    variables.changedOfMore + (
      size(variables.moreLabels) - size(variables.changedOfMore.filter(k, !(k in variables.fewerLabels))) ==
        size(variables.fewerLabels) ? [] :
      variables.fewerLabels.filter(k, !(k in variables.moreLabels)))

- name: oldAnnotations
  expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
- name: newAnnotations
  expression: object.metadata.?annotations.orValue({})

# A client can write managedFields, but the API server also rewrites it during ordinary requests. The rules must tell
# the two apart. An "updater" is an entry with the operation Update, and an "applier" is one with Apply.
- name: oldManagers
  expression: "oldObject == null ? [] : dyn(oldObject.metadata).?managedFields.orValue([])"
- name: newManagers
  expression: dyn(object.metadata).?managedFields.orValue([])
# When there are more than ten updaters, the API server merges the oldest into the entry ancient-changes. If another
# entry is equally old, it may drop ancient-changes instead, and the client must not be blamed for that.
- name: oldUpdaters
  expression: variables.oldManagers.filter(m, m.operation != 'Apply')
- name: lastingUpdaters
  expression: |-
    variables.oldUpdaters.filter(m, size(variables.oldUpdaters) < 10 || m.?manager.orValue('') != 'ancient-changes' ||
      m == variables.oldUpdaters[0] && m.?time != variables.oldUpdaters[9].?time)
# The rest supports the rule in metadata-rules.yaml. An "anchor" is a key of Kubernetes' or nodeward's own that an
# updater lists. These variables say, for labels and for annotations, whether the request leaves none.
- name: hadAnchor
  expression: |-
    ['f:labels', 'f:annotations'].filter(f, variables.lastingUpdaters.exists(m, !(m in variables.newManagers) &&
      m.?fieldsV1[?'f:metadata'][?f].orValue({}).exists(k, k.contains('kubernetes.io/') || k.contains('nodeward.io/'))))
- name: changesAnApplier
  expression: variables.oldManagers.exists(m, m.operation == 'Apply' && !(m in variables.newManagers))
- name: withoutAnchor
  expression: |-
    ['f:labels', 'f:annotations'].filter(f, (f in variables.hadAnchor || variables.changesAnApplier) &&
      !variables.newManagers.exists(m, m.operation == 'Update' &&
        m.?fieldsV1[?'f:metadata'][?f].orValue({}).exists(k, k.contains('kubernetes.io/') ||
          k.contains('nodeward.io/'))))
- name: importantKeys
  expression: |-
    {
      'f:labels': dyn(variables.newLabels.filter(k,
        k in variables.poolKeys || k.contains('kubernetes.io/') || k.contains('nodeward.io/'))),
      'f:annotations': dyn(variables.newAnnotations.filter(k, k.contains('kubernetes.io/') ||
        k.contains('nodeward.io/')))
    }
# True if an important key had an anchor or an applier, and now has neither.
- name: exposesAKey
  expression: |-
    variables.withoutAnchor.exists(f, variables.importantKeys[f].exists(k,
      !variables.newManagers.exists(m, m.operation == 'Apply' &&
        m.?fieldsV1[?'f:metadata'][?f][?('f:' + k)].hasValue()) &&
      (f in variables.hadAnchor || !(k in variables.changedLabels) &&
        variables.oldManagers.exists(m, m.operation == 'Apply' &&
          m.?fieldsV1[?'f:metadata'][?f][?('f:' + k)].hasValue()))))
