# These are the Node's labels before and after the request. When a Node registers, there is no old object.
- name: oldLabels
  expression: "oldObject == null ? {} : oldObject.metadata.?labels.orValue({})"
- name: newLabels
  expression: object.metadata.?labels.orValue({})
# Iterating over the labels is most of the policy's cost. So the smaller set is iterated only if the counts show that it
# has keys that the larger set lacks. `moreLabels` is the larger of the two sets, and `fewerLabels` is the smaller.
- name: moreLabels
  expression: "size(variables.newLabels) >= size(variables.oldLabels) ? variables.newLabels : variables.oldLabels"
- name: fewerLabels
  expression: "size(variables.newLabels) >= size(variables.oldLabels) ? variables.oldLabels : variables.newLabels"
# These are the keys of the larger set that the request changes. The loop reads the Node directly, which is faster than
# reading a variable.
- name: changedOfMore
  expression: |-
    variables.newLabels == variables.oldLabels ? [] :
    variables.moreLabels.filter(k, oldObject == null || object.metadata.?labels[?k] != oldObject.metadata.?labels[?k])
# This adds the keys that only the smaller set has. The subtraction counts the keys that both sets have. If that is the
# size of the smaller set, there is nothing to add.
- name: changedLabels
  expression: |-
    variables.changedOfMore + (
      size(variables.moreLabels) - size(variables.changedOfMore.filter(k, !(k in variables.fewerLabels))) ==
        size(variables.fewerLabels)
      ? []
      : variables.fewerLabels.filter(k, !(k in variables.moreLabels)))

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
- name: oldUpdaters
  expression: variables.oldManagers.filter(m, m.operation != 'Apply')
# These are the updaters that the API server is sure to keep. When there are more than ten, it merges the oldest into
# the entry ancient-changes. If another entry is equally old, it may drop ancient-changes instead, and the client must
# not be blamed for that.
- name: lastingUpdaters
  expression: |-
    variables.oldUpdaters.filter(m,
      size(variables.oldUpdaters) < 10 ||
      m.?manager.orValue('') != 'ancient-changes' ||
      m == variables.oldUpdaters[0] && m.?time != variables.oldUpdaters[9].?time)

# The rest supports the rule in metadata-rules.yaml, which explains the danger. An "anchor" is a key under kubernetes.io
# or nodeward.io that an updater lists. While the labels have an anchor, no server-side apply can erase them all. The
# same goes for the annotations. In managedFields, those two sections are called f:labels and f:annotations.
#
# This lists the sections that had an anchor in an entry that the request changes or removes.
- name: hadAnchor
  expression: |-
    ['f:labels', 'f:annotations'].filter(f, variables.lastingUpdaters.exists(m,
      !(m in variables.newManagers) &&
      m.?fieldsV1[?'f:metadata'][?f].orValue({}).exists(k, k.contains('kubernetes.io/') || k.contains('nodeward.io/'))))
- name: changesAnApplier
  expression: variables.oldManagers.exists(m, m.operation == 'Apply' && !(m in variables.newManagers))
# This lists the sections that the request may have weakened, and that have no anchor afterwards.
- name: withoutAnchor
  expression: |-
    ['f:labels', 'f:annotations'].filter(f,
      (f in variables.hadAnchor || variables.changesAnApplier) &&
      !variables.newManagers.exists(m,
        m.operation == 'Update' &&
        m.?fieldsV1[?'f:metadata'][?f].orValue({})
          .exists(k, k.contains('kubernetes.io/') || k.contains('nodeward.io/'))))
# These are the keys that must not be erased, by section.
- name: importantKeys
  expression: |-
    {
      'f:labels': dyn(variables.newLabels.filter(k,
        k in variables.poolKeys || k.contains('kubernetes.io/') || k.contains('nodeward.io/'))),
      'f:annotations': dyn(variables.newAnnotations.filter(k,
        k.contains('kubernetes.io/') || k.contains('nodeward.io/')))
    }
# This is true if an anchor or an applier protected an important key before the request, and neither does afterwards.
- name: exposesAKey
  expression: |-
    variables.withoutAnchor.exists(f, variables.importantKeys[f].exists(k,
      !variables.newManagers.exists(m,
        m.operation == 'Apply' && m.?fieldsV1[?'f:metadata'][?f][?('f:' + k)].hasValue()) &&
      (
        f in variables.hadAnchor ||
        !(k in variables.changedLabels) && variables.oldManagers.exists(m,
          m.operation == 'Apply' && m.?fieldsV1[?'f:metadata'][?f][?('f:' + k)].hasValue())
      )))
