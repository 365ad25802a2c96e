# This file works out what a request changes on a Node, and which of those changes the client may not make. It uses
# the labels and annotations that the file before it in index.yaml finds, and these literals from the chart's values:
#
#   profiles         The changes that each listed service account may make, by username. They come from both its profile
#                    and its `allow`, and look like "label example.com/*".
#   unlistedProfile  The changes that a service account may make if the values do not list it.
#   driverAccounts   The usernames of the CSI driver and of nodeward itself.
#   driverLabels     The value driver.labels, with its prefixes, keys and values.
#   poolKeys         The keys of the labels that restrictions.pools select on.
#   restrictions     The cluster-wide limits on the driver's labels.
#   pools            The limits for each pool.
#   sources          The value that restricts each service account, by username, for messages.
#   agents           Each agent's key, profile and `allow`, by username. Only the auditing policy has this.
#
# The macro list.map(x, condition, result) leaves out the items for which the condition is false.

# These are the annotations that the request adds, changes or removes. The labels are in `changedLabels` already.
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
# For each of metadata, spec and status, the first term finds the fields that are new or changed, and the second term
# finds those that are removed.
- name: changedFields
  expression: |-
    dyn(object.metadata)
      .filter(f, !(f in ['labels', 'annotations', 'finalizers', 'managedFields']))
      .map(f, dyn(object.metadata)[?f] != dyn(oldObject.metadata)[?f], 'metadata.' + f) +
    dyn(oldObject.metadata)
      .filter(f, !(f in ['labels', 'annotations', 'finalizers', 'managedFields']))
      .map(f, !(f in dyn(object.metadata)), 'metadata.' + f) +
    dyn(object.spec)
      .map(f, f != 'taints' && dyn(object.spec)[?f] != dyn(oldObject.spec)[?f], 'spec.' + f) +
    dyn(oldObject.spec)
      .map(f, f != 'taints' && !(f in dyn(object.spec)), 'spec.' + f) +
    dyn(object.status)
      .map(f, f != 'conditions' && dyn(object.status)[?f] != dyn(oldObject.status)[?f], 'status.' + f) +
    dyn(oldObject.status)
      .map(f, f != 'conditions' && !(f in dyn(object.status)), 'status.' + f)

# This lists every change as a word and a key, such as "label example.com/a". ../allow.yaml defines the words, and says
# how to add a kind of change.
- name: changes
  expression: |-
    variables.changedLabels.map(k, 'label ' + k) +
    variables.changedAnnotations.map(k, 'annotation ' + k) +
    variables.addedTaints.map(k, 'add taint ' + k) +
    variables.removedTaints.map(k, 'remove taint ' + k) +
    variables.changedConditions.map(t, 'condition ' + t) +
    variables.changedFinalizers.map(f, 'finalizer ' + f) +
    variables.changedFields.map(f, 'field ' + f)

# These identify the client. `tokenNodes` has one name if the token is bound to a pod on a node, and is empty otherwise.
- name: tokenNodes
  expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
- name: isDriver
  expression: request.userInfo.username in variables.driverAccounts
# This is everything that the client may change, whether its profile or its `allow` lists it.
- name: profile
  expression: variables.profiles[?request.userInfo.username].orValue(variables.unlistedProfile)
# `source` and `advice` go into the message of a denial.
- name: source
  expression: variables.sources[?request.userInfo.username].orValue('unlisted')
- name: advice
  expression: |-
    variables.isDriver ? 'A CSI driver may change only the labels that are listed there.' :
    variables.source == 'unlisted' ? 'If the change is expected, allow it in a new entry under agents.' :
    "If the change is expected, add it to the agent's allow list."
# These are the entries that end in *, without the *.
- name: prefixes
  expression: variables.profile.map(p, p.endsWith('*'), p.substring(0, size(p) - 1))

# A client that was built with older Kubernetes types drops the status fields that it does not know when it updates a
# Node. The agent's `dropFields` can allow that, for three kinds of field.
- name: oldInfo
  expression: dyn(oldObject.status.nodeInfo)
- name: newInfo
  expression: dyn(object.status.nodeInfo)
- name: oldHandlers
  expression: dyn(oldObject.status).?runtimeHandlers.orValue([])
- name: newHandlers
  expression: dyn(object.status).?runtimeHandlers.orValue([])
# This lists the status fields whose only change is such a loss. Its three terms are for:
#
#   - a whole field of the status that is gone;
#   - status.nodeInfo, if it has lost some fields and kept the values of the others;
#   - status.runtimeHandlers, if each handler has kept its name and recursiveReadOnlyMounts, and has nothing else.
- name: onlyDropped
  expression: |-
    dyn(oldObject.status).map(f,
      !(f in dyn(object.status)) && 'drop status.' + f in variables.profile,
      'field status.' + f) +
    (
      variables.newInfo.all(f, variables.newInfo[?f] == variables.oldInfo[?f]) &&
      variables.oldInfo.all(f, f in variables.newInfo || 'drop status.nodeInfo.' + f in variables.profile)
      ? ['field status.nodeInfo'] : []
    ) +
    (
      'drop status.runtimeHandlers.features.userNamespaces' in variables.profile &&
      variables.newHandlers.all(h,
        h.all(f, f in ['name', 'features']) &&
        h.?features.orValue({}).all(f, f == 'recursiveReadOnlyMounts')) &&
      variables.newHandlers.map(h, [h.?name, h.?features.?recursiveReadOnlyMounts]) ==
        variables.oldHandlers.map(h, [h.?name, h.?features.?recursiveReadOnlyMounts])
      ? ['field status.runtimeHandlers'] : []
    )

# These are the changes that no exact entry allows. Only a prefix can still allow them.
- name: notNamed
  expression: |-
    variables.changes.filter(c,
      !(c in variables.profile) &&
      !(c.startsWith('field status.') && c in variables.onlyDropped))
# Kubernetes itself acts on these conditions, so a prefix never allows them. They must be listed by name.
- name: reservedConditions
  expression: |-
    ['Ready', 'MemoryPressure', 'DiskPressure', 'PIDPressure', 'NetworkUnavailable'].map(t, 'condition ' + t)
# nodeward acts on the driver's labels, and on the labels that select a Node's pool. So an agent's prefix never allows
# those either.
- name: reservedLabels
  expression: |-
    variables.isDriver ? [] : variables.changedLabels.map(k,
      k in variables.poolKeys ||
      k in variables.driverLabels.keys ||
      variables.driverLabels.prefixes.exists(p, k.startsWith(p)),
      'label ' + k)
# These are the changes that the client may not make. A prefix allows a key in a reserved domain, such as kubernetes.io,
# only if the prefix is long enough to contain the key's whole domain.
#
# The Go package internal/keymatch repeats this logic for `nodeward learn`. A property test keeps the two equal.
- name: refused
  expression: |-
    variables.notNamed.filter(c,
      c in variables.reservedConditions ||
      c in variables.reservedLabels ||
      !variables.prefixes.exists(p,
        c.startsWith(p) &&
        (size(p) >= c.indexOf('/') || !c.matches('(?i)[ .](kubernetes|k8s|nodeward)[.]io/'))))
# For each refused change, this has the name of the rule in account-rules.yaml that denies it. Each change gets exactly
# one name, so that one mistake fails only one rule. The last of those rules denies a change that matches no pattern.
- name: refusingRules
  expression: |-
    variables.refused.map(c,
      c.startsWith('label ') ? 'label-key' :
      c.startsWith('annotation ') ? 'annotations' :
      c.matches('^(add taint|remove taint|field spec)') ? 'spec' :
      c.matches('^(finalizer|field metadata)') ? 'metadata' :
      c.matches('^(condition|field status)') ? 'status' :
      'none')

# These are the driver's labels that the request sets, and those among them that are new. They leave out a label that an
# earlier rule denies, so that one mistake fails only one rule. The API server's metric counts failed rules, and the
# alert NodewardWritesDenied subtracts one for each denied request of the policy self-test.
- name: setLabels
  expression: |-
    variables.isDriver
      ? variables.changedLabels.filter(k, k in variables.newLabels && !('label ' + k in variables.refused))
      : []
- name: addedLabels
  expression: |-
    variables.setLabels.filter(k,
      !(k in variables.oldLabels) && variables.newLabels[k] in variables.driverLabels.values)

# These find what the request does to managedFields, for the rules in manager-rules.yaml. In the loops, n is an entry
# after the request, and o is an entry before it.
- name: changedAppliers
  expression: variables.newManagers.filter(n, n.operation == 'Apply' && !(n in variables.oldManagers))
# The API server removes a field from an Apply entry when another client changes that field, so an entry may shrink. It
# counts as forged if it is new, if it has grown, or if it lists a field that it did not list before. The loops over a,
# b and c compare three levels of fields, which reaches as far as the key of a label.
- name: forgedAppliers
  expression: |-
    variables.changedAppliers.filter(n, !variables.oldManagers.exists(o,
      o.operation == 'Apply' &&
      o.?manager == n.?manager &&
      o.?subresource == n.?subresource &&
      size('%s'.format([n])) <= size('%s'.format([o])) &&
      n.fieldsV1.all(a, a in o.fieldsV1 &&
        n.fieldsV1[a].all(b, b in o.fieldsV1[a] &&
          n.fieldsV1[a][b].all(c, c in o.fieldsV1[a][b])))))
# These measure the entries with the operation Update, as the length of their text.
- name: oldUpdatersSize
  expression: size('%s'.format([variables.oldUpdaters]))
- name: newUpdatersSize
  expression: size('%s'.format([variables.newManagers.filter(n, n.operation != 'Apply')]))
