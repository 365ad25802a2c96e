# These name the requested resource as kubectl does. The older resource `bindings` also binds a pod to a node, so it
# counts as pods/binding.
- name: group
  expression: "request.resource.group == '' ? '' : '.' + request.resource.group"
- name: isBinding
  expression: request.resource.resource + variables.group == 'bindings'
- name: resource
  expression: "variables.isBinding ? 'pods' : request.resource.resource + variables.group"
- name: subresource
  expression: "variables.isBinding ? 'binding' : request.?subResource.orValue('')"
# This is the resource with any subresource, such as daemonsets.apps/status.
- name: written
  expression: "variables.resource + (variables.subresource == '' ? '' : '/' + variables.subresource)"

# The literal `resources` has each agent's objects.resources, by username. The most specific entry applies: the one for
# the subresource, or else for the resource, or else for the whole API group.
- name: entries
  expression: variables.resources[request.userInfo.username]
- name: entry
  expression: |-
    variables.entries[?variables.written].or(variables.entries[?variables.resource])
      .or(variables.entries[?('*' + variables.group)]).orValue({})
# An Eviction does not say which node the pod is on, so `deny` is the only limit that applies to evictions.
- name: limits
  expression: "variables.written == 'pods/eviction' && !('deny' in variables.entry) ? {} : variables.entry"
# This is true if the agent is restricted to the objects of its own node, by a field or a label.
- name: isTied
  expression: "'nodeField' in variables.limits || 'nodeLabel' in variables.limits"
- name: onlyAnnotations
  expression: "'onlyAnnotations' in variables.limits"
# This is true if the agent is restricted to the pods of its own node, and the request is for a pod.
- name: isTiedPod
  expression: variables.isTied && variables.resource == 'pods'

# These find the node that the object belongs to, before and after the request. A missing field or label gives null,
# which matches no node.
- name: tokenNodes
  expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
# A create request has no old object, and a delete request has no new one.
- name: versions
  expression: "[oldObject, object].filter(o, o != null)"
- name: path
  expression: variables.limits.?nodeField.orValue('').split('.')
# CEL cannot follow a path of any length, so this takes one step for each of the four names that nodeField may have.
- name: fieldNodes
  expression: |-
    !('nodeField' in variables.limits) ? [] : variables.versions.map(o, o[?variables.path[0]])
      .map(o, size(variables.path) > 1 ? o[?variables.path[1]] : o)
      .map(o, size(variables.path) > 2 ? o[?variables.path[2]] : o)
      .map(o, size(variables.path) > 3 ? o[?variables.path[3]] : o)
      .map(o, o.orValue(null))
- name: labelNodes
  expression: |-
    !('nodeLabel' in variables.limits) ? [] :
    variables.versions.map(o, o.metadata.?labels[?variables.limits.nodeLabel].orValue(null))

# These find what an update changes, apart from annotations and the fields that the API server maintains. An agent may
# change a pod's status, but not the resource claims in it, because the pod's kubelet could then read those claims.
- name: freeFields
  expression: "['apiVersion', 'kind', 'metadata'] + (variables.onlyAnnotations ? [] : ['status'])"
# The terms find, in this order: new or changed fields, removed fields, the same two for metadata, and resource claims.
- name: changedFields
  expression: |-
    dyn(object).filter(f, !(f in variables.freeFields) && dyn(object)[?f] != dyn(oldObject)[?f]) +
    dyn(oldObject).filter(f, !(f in variables.freeFields) && !(f in dyn(object))) +
    dyn(object.metadata).filter(f, !(f in ['annotations', 'generation', 'managedFields']))
      .map(f, dyn(object.metadata)[?f] != dyn(oldObject.metadata)[?f], 'metadata.' + f) +
    dyn(oldObject.metadata).filter(f, !(f in ['annotations', 'generation', 'managedFields']))
      .map(f, !(f in dyn(object.metadata)), 'metadata.' + f) +
    ['resourceClaimStatuses', 'extendedResourceClaimStatus', 'nodeAllocatableResourceClaimStatuses']
      .map(f, variables.isTiedPod && dyn(object).?status[?f].hasValue() &&
        dyn(object).?status[?f] != dyn(oldObject).?status[?f], 'status.' + f)
- name: oldAnnotations
  expression: oldObject.metadata.?annotations.orValue({})
- name: newAnnotations
  expression: object.metadata.?annotations.orValue({})
# An agent that is restricted to its own pods, or to some annotations, may change none of those fields. With
# onlyAnnotations, it also may not change an annotation that is not listed.
- name: refused
  expression: |-
    request.operation != 'UPDATE' || !(variables.isTiedPod || variables.onlyAnnotations) ? [] :
    variables.changedFields.map(f, 'field ' + f) +
    (
      !variables.onlyAnnotations ? [] :
      (
        variables.newAnnotations.filter(k, variables.newAnnotations[?k] != variables.oldAnnotations[?k]) +
        variables.oldAnnotations.filter(k, !(k in variables.newAnnotations))
      ).map(k, !(k in variables.limits.onlyAnnotations.split(',')), 'annotation ' + k)
    )
# The variable `refusal`, which the policies for Nodes also use, builds its message from the next three.
- name: reservedLabels
  expression: "[]"
- name: source
  expression: |-
    "its agent's objects.resources"
- name: advice
  expression: "'If the change is expected, change the entry for ' + variables.resource + ' there.'"

- name: oldManagers
  expression: dyn(oldObject.metadata).?managedFields.orValue([])
- name: newManagers
  expression: dyn(object.metadata).?managedFields.orValue([])
# These are the Apply entries of managedFields that the request removes, followed by those that it adds or changes. An
# entry may lose annotations, because that happens whenever the agent changes an annotation that the entry listed. In
# the loops, n is an entry after the request, o is an entry before it, and a, b and c are three levels of fields.
- name: forgedAppliers
  expression: |-
    variables.oldManagers.filter(o,
      o.operation == 'Apply' &&
      !variables.newManagers.exists(n, n.operation == 'Apply' && n.?manager == o.?manager)) +
    variables.newManagers.filter(n,
      n.operation == 'Apply' &&
      !(n in variables.oldManagers) &&
      !variables.oldManagers.exists(o,
        o.operation == 'Apply' &&
        o.?manager == n.?manager &&
        o.?subresource == n.?subresource &&
        o.?apiVersion == n.?apiVersion &&
        n.fieldsV1.all(a, n.fieldsV1[?a] == o.fieldsV1[?a] ||
          a == 'f:metadata' && n.fieldsV1[a].all(b, n.fieldsV1[a][?b] == o.fieldsV1[?a][?b] ||
            b == 'f:annotations' && n.fieldsV1[a][b].all(c, o.fieldsV1[?a][?b][?c].hasValue())))))
