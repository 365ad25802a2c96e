- name: changedDriverLabels
  expression: |-
    variables.changedLabels.filter(k, k in variables.driverLabels.keys ||
      variables.driverLabels.prefixes.exists(p, k.startsWith(p) &&
      (size(p) >= k.indexOf('/') || !k.matches('(^|[.])(kubernetes|k8s|nodeward)[.]io/'))))
- name: addedLabels
  expression: variables.changedDriverLabels.filter(k, !(k in variables.oldLabels))
- name: restrictionKeys
  expression: "['nodeward.io/allowed-labels', 'nodeward.io/max-labels']"
- name: changedRestrictions
  expression: variables.restrictionKeys.filter(k, variables.newAnnotations[?k] != variables.oldAnnotations[?k])
- name: changedPoolLabels
  expression: "oldObject == null ? [] : variables.changedLabels.filter(k, k in variables.poolKeys)"
# `forgedAppliers` lists the Apply entries of managedFields to which the request adds one of those annotations or
# labels.
- name: heldPoolKeys
  expression: variables.poolKeys.filter(k, k in variables.oldLabels)
- name: guarded
  expression: "{'f:annotations': dyn(variables.restrictionKeys), 'f:labels': dyn(variables.heldPoolKeys)}"
- name: forgedAppliers
  expression: |-
    variables.newManagers.filter(n, n.operation == 'Apply' && variables.guarded.exists(f, variables.guarded[f].exists(k,
      n.?fieldsV1[?'f:metadata'][?f][?('f:' + k)].hasValue() && !variables.oldManagers.exists(o,
        o.operation == 'Apply' && o.?manager == n.?manager && o.?fieldsV1[?'f:metadata'][?f][?('f:' + k)].hasValue()))))
