# These rules restrict an agent's requests for objects other than Nodes. The note on messages in account-rules.yaml
# applies here too.

# `deny` is for an RBAC permission that the agent's chart grants, but that the agent does not use.
- expression: "!('deny' in variables.limits)"
  reason: Forbidden
  message: >-
    nodeward/resource: this service account may not create, change or delete this resource. If the request is expected,
    change the agent's objects.resources in nodeward's Helm values.
  messageExpression: |-
    'nodeward/resource: ' + request.userInfo.username + ' may not create, change or delete ' + variables.written +
    '. ' +
    "If the request is expected, change the agent's objects.resources in nodeward's Helm values."

# A token that is bound to a pod or a Node contains a node's name. An agent that could request such a token could act as
# the agent of any other node.
- expression: "!('onlyUnbound' in variables.limits) || dyn(object).?spec.?boundObjectRef.orValue(null) == null"
  reason: Forbidden
  message: >-
    nodeward/bound-token: this service account may not request a token that is bound to an object, because that token
    could act for another node. Leave spec.boundObjectRef out of the TokenRequest.
  messageExpression: |-
    'nodeward/bound-token: ' + request.userInfo.username + ' may not request a token that is bound to an object, ' +
    'because that token could act for another node. ' +
    'Leave spec.boundObjectRef out of the TokenRequest.'

# For a binding, an exec or a token request, admission sees only what the client has sent. It does not see the object
# that the request acts on, so it cannot check that object.
- expression: |-
    !(variables.isTied || variables.onlyAnnotations) || variables.subresource == '' || request.operation == 'UPDATE'
  reason: Forbidden
  message: >-
    nodeward/subresource: this service account may not use this subresource, because the policy cannot check the object
    behind it. If the request is expected, change the agent's objects.resources in nodeward's Helm values.
  messageExpression: |-
    'nodeward/subresource: ' + request.userInfo.username + ' may not use ' + variables.written + ', because the ' +
    'policy cannot check the object behind this subresource. ' +
    "If the request is expected, change the agent's objects.resources in nodeward's Helm values."

# A new pod can run as any service account of its namespace, even if the pod is on the agent's own node. An agent that
# may change only annotations has no reason to create or delete the object.
- expression: |-
    !(variables.isTiedPod && request.operation == 'CREATE' ||
      variables.onlyAnnotations && request.operation != 'UPDATE')
  reason: Forbidden
  message: >-
    nodeward/operation: this service account may not create or delete this object. If the request is expected, change
    the agent's objects.resources in nodeward's Helm values.
  messageExpression: |-
    'nodeward/operation: ' + request.userInfo.username + ' may not ' + request.operation.lowerAscii() + ' ' +
    variables.written + '. ' +
    "If the request is expected, change the agent's objects.resources in nodeward's Helm values."

# Only a token that is bound to a pod says which node it was issued for.
- expression: "!variables.isTied || size(variables.tokenNodes) == 1"
  reason: Forbidden
  message: >-
    nodeward/node-claim: the token of this service account does not say which node it belongs to. Use the projected
    service account token of a running pod, instead of a token from a Secret or from kubectl create token.
  messageExpression: |-
    'nodeward/node-claim: the token of ' + request.userInfo.username + ' does not say which node it belongs to. ' +
    'Use the projected service account token of a running pod, instead of a token from a Secret or from kubectl ' +
    'create token.'

# The rule checks both the old and the new object. An agent can thus neither take over another node's object nor assign
# its own object to another node.
- expression: |-
    !variables.isTied || size(variables.versions) > 0 &&
    (variables.fieldNodes + variables.labelNodes).all(n, dyn(n) in variables.tokenNodes)
  reason: Forbidden
  message: >-
    nodeward/own-node: this token may write only the objects that belong to the node that its pod runs on. If the agent
    must write other objects, change its objects.resources in nodeward's Helm values. Otherwise, check whether the token
    was stolen.
  messageExpression: |-
    'nodeward/own-node: the token of ' + request.userInfo.username + ' is bound to ' +
    (size(variables.tokenNodes) == 0 ? 'no node' : 'node ' + variables.tokenNodes.join(', ')) + ', so it may write ' +
    'only ' + variables.resource + " that have its node's name in " +
    ['nodeField', 'nodeLabel'].map(k, k in variables.limits, variables.limits[k]).join(' and ') + '. ' +
    "If the agent must write other objects, change its objects.resources in nodeward's Helm values. " +
    'Otherwise, check whether the token was stolen.'

# With a new image, an attacker could read a pod's Secrets. With a new label, the pod could receive a Service's traffic.
- expression: size(variables.refused) == 0
  reason: Forbidden
  message: >-
    nodeward/fields: this service account may not make this change to the object. If the request is expected, change the
    agent's objects.resources in nodeward's Helm values.
  messageExpression: |-
    'nodeward/fields: ' + variables.refusal

# Server-side apply removes the fields that a manager's entry lists and its manifest lacks. With a forged entry, a
# client could make a more privileged manager remove fields on its behalf.
- expression: "!variables.onlyAnnotations || request.operation != 'UPDATE' || size(variables.forgedAppliers) == 0"
  reason: Forbidden
  message: >-
    nodeward/managed-fields: this service account may not change an Apply entry in the object's managedFields. Use a
    patch or an update instead of server-side apply.
  messageExpression: |-
    'nodeward/managed-fields: ' + request.userInfo.username + " may not change an Apply entry in the object's " +
    'managedFields. ' +
    'Use a patch or an update instead of server-side apply.'
