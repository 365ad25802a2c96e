# These are the CSI driver's labels that the kubelet changes. A prefix matches a key in a reserved domain, such as
# kubernetes.io, only if the prefix is long enough to contain the key's whole domain.
- name: changedDriverLabels
  expression: |-
    variables.changedLabels.filter(k,
      k in variables.driverLabels.keys ||
      variables.driverLabels.prefixes.exists(p,
        k.startsWith(p) &&
        (size(p) >= k.indexOf('/') || !k.matches('(^|[.])(kubernetes|k8s|nodeward)[.]io/'))))
# The rules in restriction-rules.yaml check these labels against the Node's limits.
- name: addedLabels
  expression: variables.changedDriverLabels.filter(k, !(k in variables.oldLabels))

# These annotations set the limits on the driver's labels for one Node.
- name: restrictionKeys
  expression: "['nodeward.io/allowed-labels', 'nodeward.io/max-labels']"
- name: changedRestrictions
  expression: variables.restrictionKeys.filter(k, variables.newAnnotations[?k] != variables.oldAnnotations[?k])
# A kubelet may choose its pool when it registers its Node, but not later.
- name: changedPoolLabels
  expression: "oldObject == null ? [] : variables.changedLabels.filter(k, k in variables.poolKeys)"

# These are the labels that pools select on, and that the Node has now.
- name: heldPoolKeys
  expression: variables.poolKeys.filter(k, k in variables.oldLabels)
# These are the keys that a kubelet must not get removed, by their section of managedFields.
- name: guarded
  expression: "{'f:annotations': dyn(variables.restrictionKeys), 'f:labels': dyn(variables.heldPoolKeys)}"
# These are the Apply entries of managedFields to which the request adds one of those keys. In the loops, n is an entry
# after the request, and o is an entry before it.
- name: forgedAppliers
  expression: |-
    variables.newManagers.filter(n,
      n.operation == 'Apply' &&
      variables.guarded.exists(f, variables.guarded[f].exists(k,
        n.?fieldsV1[?'f:metadata'][?f][?('f:' + k)].hasValue() &&
        !variables.oldManagers.exists(o,
          o.operation == 'Apply' &&
          o.?manager == n.?manager &&
          o.?fieldsV1[?'f:metadata'][?f][?('f:' + k)].hasValue()))))
