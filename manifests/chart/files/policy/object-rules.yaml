# For a right that the agent has and does not use.
- expression: "!('deny' in variables.limits)"
  reason: Forbidden
  message: "nodeward/resource: this account may not write that resource"
  messageExpression: "'nodeward/resource: ' + request.userInfo.username + ' may not write ' + variables.written"

# A token that is bound to a pod or a Node names a node, and would pass for one that lies there.
- expression: "!('onlyUnbound' in variables.limits) || dyn(object).?spec.?boundObjectRef.orValue(null) == null"
  reason: Forbidden
  message: "nodeward/bound-token: this account may make only tokens that are bound to no object"
  messageExpression: "'nodeward/bound-token: ' + request.userInfo.username + ' may make only tokens that are bound to no object'"

# A binding, an exec or a token request shows admission only what the client has sent, and not the object that it acts on.
- expression: "!(variables.isTied || variables.onlyAnnotations) || variables.subresource == '' || request.operation == 'UPDATE'"
  reason: Forbidden
  message: "nodeward/subresource: this account may not use that subresource"
  messageExpression: "'nodeward/subresource: ' + request.userInfo.username + ' may not use ' + variables.written"

# A new pod can take any account, on its own node too.
- expression: "!(variables.isTiedPod && request.operation == 'CREATE' || variables.onlyAnnotations && request.operation != 'UPDATE')"
  reason: Forbidden
  message: "nodeward/operation: this account may not create or delete that object"
  messageExpression: "'nodeward/operation: ' + request.userInfo.username + ' may not ' + request.operation.lowerAscii() + ' ' + variables.written"

# Only a token that is bound to a pod says which node it lies on.
- expression: "!variables.isTied || size(variables.tokenNodes) == 1"
  reason: Forbidden
  message: "nodeward/node-claim: the token names no node; use a projected token of a running pod"
  messageExpression: "'nodeward/node-claim: the token of ' + request.userInfo.username + ' names no node; use a projected token of a running pod'"

# So that it can neither take another node's object nor give its own away.
- expression: "!variables.isTied || size(variables.versions) > 0 && (variables.fieldNodes + variables.labelNodes).all(n, dyn(n) in variables.tokenNodes)"
  reason: Forbidden
  message: "nodeward/own-node: the token may write only the objects of the node that it is bound to"
  messageExpression: |-
    'nodeward/own-node: the token of ' + request.userInfo.username + ' is bound to ' + variables.tokenNodes.join(', ') + ', and may write only ' +
    variables.resource + ' that name that node in ' + ['nodeField', 'nodeLabel'].map(k, k in variables.limits, variables.limits[k]).join(' and ')

# A new image takes a pod's Secrets, and a new label puts it behind a Service.
- expression: size(variables.refused) == 0
  reason: Forbidden
  message: "nodeward/fields: this account may not make that change to the object"
  messageExpression: "'nodeward/fields: ' + variables.refusal"

# An applier removes what its entry holds and its manifest lacks, so a forged entry would borrow its rights.
- expression: "!variables.onlyAnnotations || request.operation != 'UPDATE' || size(variables.forgedAppliers) == 0"
  reason: Forbidden
  message: "nodeward/managed-fields: this account may not change an Apply entry of managedFields; use a patch or an update, not server-side apply"
  messageExpression: "'nodeward/managed-fields: ' + request.userInfo.username + ' may not change an Apply entry of managedFields; use a patch or an update, not server-side apply'"
