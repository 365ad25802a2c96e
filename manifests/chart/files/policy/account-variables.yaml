# These find what the request changes, apart from labels, which are in `changedLabels` already.
- name: changedAnnotations
  expression: |-
    variables.newAnnotations.filter(k, variables.newAnnotations[?k] != variables.oldAnnotations[?k]) +
    variables.oldAnnotations.filter(k, !(k in variables.newAnnotations))

# A taint whose value, effect or time changes counts as removed and added.
- name: oldTaints
  expression: oldObject.spec.?taints.orValue([])
- name: newTaints
  expression: object.spec.?taints.orValue([])
- name: addedTaints
  expression: variables.newTaints.map(t, !(t in variables.oldTaints), t.key)
- name: removedTaints
  expression: variables.oldTaints.map(t, !(t in variables.newTaints), t.key)

# Conditions and finalizers may contain duplicates, so adding a second copy of an entry also counts as a change.
- name: oldConditions
  expression: oldObject.status.?conditions.orValue([])
- name: newConditions
  expression: object.status.?conditions.orValue([])
- name: changedConditions
  expression: |-
    variables.newConditions == variables.oldConditions ? [] :
    variables.newConditions.map(c, c.type).filter(t,
      variables.newConditions.filter(c, c.type == t) != variables.oldConditions.filter(c, c.type == t)) +
    variables.oldConditions.map(c, c.type).filter(t, !variables.newConditions.exists(c, c.type == t))

- name: oldFinalizers
  expression: oldObject.metadata.?finalizers.orValue([])
- name: newFinalizers
  expression: object.metadata.?finalizers.orValue([])
- name: changedFinalizers
  expression: |-
    variables.newFinalizers.filter(f,
      variables.newFinalizers.filter(g, g == f) != variables.oldFinalizers.filter(g, g == f)) +
    variables.oldFinalizers.filter(f, !(f in variables.newFinalizers))

# All other fields are compared without being named, so that the fields of later Kubernetes releases are covered too.
- name: changedFields
  expression: |-
    dyn(object.metadata).filter(f, !(f in ['labels', 'annotations', 'finalizers', 'managedFields']))
      .map(f, dyn(object.metadata)[?f] != dyn(oldObject.metadata)[?f], 'metadata.' + f) +
    dyn(oldObject.metadata).filter(f, !(f in ['labels', 'annotations', 'finalizers', 'managedFields']))
      .map(f, !(f in dyn(object.metadata)), 'metadata.' + f) +
    dyn(object.spec).map(f, f != 'taints' && dyn(object.spec)[?f] != dyn(oldObject.spec)[?f], 'spec.' + f) +
    dyn(oldObject.spec).map(f, f != 'taints' && !(f in dyn(object.spec)), 'spec.' + f) +
    dyn(object.status).map(f, f != 'conditions' && dyn(object.status)[?f] != dyn(oldObject.status)[?f], 'status.' + f) +
    dyn(oldObject.status).map(f, f != 'conditions' && !(f in dyn(object.status)), 'status.' + f)

# This lists every change in the form in which the chart renders an allow list, such as "label example.com/a".
- name: changes
  expression: |-
    variables.changedLabels.map(k, 'label ' + k) +
    variables.changedAnnotations.map(k, 'annotation ' + k) +
    variables.addedTaints.map(k, 'add taint ' + k) +
    variables.removedTaints.map(k, 'remove taint ' + k) +
    variables.changedConditions.map(t, 'condition ' + t) +
    variables.changedFinalizers.map(f, 'finalizer ' + f) +
    variables.changedFields.map(f, 'field ' + f)

# These identify the client, and find the changes that its profile and its allow list do not cover.
- name: tokenNodes
  expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
- name: isDriver
  expression: request.userInfo.username in variables.driverAccounts
- name: profile
  expression: variables.profiles[?request.userInfo.username].orValue(variables.unlistedProfile)
- name: source
  expression: variables.sources[?request.userInfo.username].orValue('unlisted')
- name: advice
  expression: |-
    variables.isDriver ? 'A CSI driver may change only the labels that are listed there.' :
    variables.source == 'unlisted' ? 'If the change is expected, allow it in a new entry under agents.' :
    "If the change is expected, add it to the agent's allow list."
- name: prefixes
  expression: variables.profile.map(p, p.endsWith('*'), p.substring(0, size(p) - 1))
# A client that was built with older Kubernetes types drops the status fields that it does not know when it updates a
# Node. `onlyDropped` lists the fields whose only change is a loss that `dropFields` allows.
- name: oldInfo
  expression: dyn(oldObject.status.nodeInfo)
- name: newInfo
  expression: dyn(object.status.nodeInfo)
- name: oldHandlers
  expression: dyn(oldObject.status).?runtimeHandlers.orValue([])
- name: newHandlers
  expression: dyn(object.status).?runtimeHandlers.orValue([])
- name: onlyDropped
  expression: |-
    dyn(oldObject.status).map(f, !(f in dyn(object.status)) &&
      'drop status.' + f in variables.profile, 'field status.' + f) +
    (variables.newInfo.all(f, variables.newInfo[?f] == variables.oldInfo[?f]) &&
      variables.oldInfo.all(f, f in variables.newInfo || 'drop status.nodeInfo.' + f in variables.profile)
      ? ['field status.nodeInfo'] : []) +
    ('drop status.runtimeHandlers.features.userNamespaces' in variables.profile &&
      variables.newHandlers.all(h, h.all(f, f in ['name', 'features']) &&
        h.?features.orValue({}).all(f, f == 'recursiveReadOnlyMounts')) &&
      variables.newHandlers.map(h, [h.?name, h.?features.?recursiveReadOnlyMounts]) ==
      variables.oldHandlers.map(h, [h.?name, h.?features.?recursiveReadOnlyMounts])
      ? ['field status.runtimeHandlers'] : [])
- name: notNamed
  expression: |-
    variables.changes.filter(c, !(c in variables.profile) &&
      !(c.startsWith('field status.') && c in variables.onlyDropped))
# Kubernetes itself acts on these conditions, so a prefix never allows them. They must be listed by name.
- name: reservedConditions
  expression: |-
    ['Ready', 'MemoryPressure', 'DiskPressure', 'PIDPressure', 'NetworkUnavailable'].map(t, 'condition ' + t)
# For the same reason, an agent's prefix never allows the driver's labels, or the labels that select a Node's pool.
- name: reservedLabels
  expression: |-
    variables.isDriver ? [] : variables.changedLabels.map(k,
      k in variables.poolKeys || k in variables.driverLabels.keys ||
        variables.driverLabels.prefixes.exists(p, k.startsWith(p)),
      'label ' + k)
# A prefix allows a key in a reserved domain, such as kubernetes.io, only if it contains that whole domain.
- name: refused
  expression: |-
    variables.notNamed.filter(c, c in variables.reservedConditions || c in variables.reservedLabels ||
      !variables.prefixes.exists(p, c.startsWith(p) &&
        (size(p) >= c.indexOf('/') || !c.matches('(?i)[ .](kubernetes|k8s|nodeward)[.]io/'))))

# These are the driver's labels that the request sets, and those among them that are new. They leave out a label that an
# earlier rule denies, so that one mistake fails only one rule. The API server's metric counts failed rules, and the
# alert NodewardWritesDenied subtracts one for each denied request of the policy self-test.
- name: setLabels
  expression: |-
    variables.isDriver ? variables.changedLabels.filter(k, k in variables.newLabels &&
      !('label ' + k in variables.refused)) : []
- name: addedLabels
  expression: |-
    variables.setLabels.filter(k, !(k in variables.oldLabels) &&
      variables.newLabels[k] in variables.driverLabels.values)

# These find what the request does to managedFields, for the rules in manager-rules.yaml.
- name: changedAppliers
  expression: variables.newManagers.filter(n, n.operation == 'Apply' && !(n in variables.oldManagers))
- name: forgedAppliers
  expression: |-
    variables.changedAppliers.filter(n, !variables.oldManagers.exists(o,
      o.operation == 'Apply' && o.?manager == n.?manager && o.?subresource == n.?subresource &&
      size('%s'.format([n])) <= size('%s'.format([o])) &&
      n.fieldsV1.all(a, a in o.fieldsV1 &&
        n.fieldsV1[a].all(b, b in o.fieldsV1[a] &&
          n.fieldsV1[a][b].all(c, c in o.fieldsV1[a][b])))))
- name: oldUpdatersSize
  expression: size('%s'.format([variables.oldUpdaters]))
- name: newUpdatersSize
  expression: size('%s'.format([variables.newManagers.filter(n, n.operation != 'Apply')]))
