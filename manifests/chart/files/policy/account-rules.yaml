# The API server reports the first rule that fails. It falls back on `message`
# where a name would not fit into one line.

# A new Node could carry anything, and a deleted one sheds its restrictions.
- expression: request.operation == 'UPDATE' || request.?subResource.orValue('') != ''
  reason: Forbidden
  message: "nodeward/operation: this account may not create or delete Nodes"
  messageExpression: "'nodeward/operation: ' + request.userInfo.username + ' may not create or delete Nodes'"

# Status can change metadata too, so the same rules judge it. Proxy leads to the kubelet.
- expression: "request.?subResource.orValue('') in (variables.isDriver ? [''] : ['', 'status'])"
  reason: Forbidden
  message: "nodeward/subresource: this account may not use that subresource of a Node"
  messageExpression: "'nodeward/subresource: ' + request.userInfo.username + ' may not use nodes/' + request.?subResource.orValue('')"

# Only a token that is bound to a pod says which node it lies on.
- expression: size(variables.tokenNodes) == 1
  reason: Forbidden
  message: "nodeward/node-claim: the token names no node; use a projected token of a running pod"
  messageExpression: "'nodeward/node-claim: the token of ' + request.userInfo.username + ' names no node; use a projected token of a running pod'"

# One compromised node must not reach the others. The Node's UID is not compared, which would
# lock the sidecar out just when a Node that has registered anew needs its labels back.
- expression: variables.tokenNodes == [request.name]
  reason: Forbidden
  message: "nodeward/own-node: the token may change only the Node that it is bound to"
  messageExpression: "'nodeward/own-node: the token of ' + request.userInfo.username + ' is bound to ' + variables.tokenNodes.join(', ') + ', and may change no other Node'"

# Taints and cordons decide which pods come to a node, and which leave it.
- expression: "!variables.refused.exists(c, c.matches('^(add taint|remove taint|field spec)'))"
  reason: Forbidden
  message: "nodeward/spec: this account may not make that change to a Node's spec"
  messageExpression: "'nodeward/spec: ' + variables.refusal"

# Other agents test the list of taints as a whole, or remove from it by index.
- expression: variables.newTaints.filter(t, t in variables.oldTaints) == variables.oldTaints.filter(t, t in variables.newTaints)
  reason: Forbidden
  message: "nodeward/spec: this account may not reorder spec.taints"
  messageExpression: "'nodeward/spec: ' + request.userInfo.username + ' may not reorder spec.taints'"

# Controllers and peers take annotations as orders, and nodeward's restrictions are among them.
- expression: "!variables.refused.exists(c, c.startsWith('annotation '))"
  reason: Forbidden
  message: "nodeward/annotations: this account may not change that annotation"
  messageExpression: "'nodeward/annotations: ' + variables.refusal"

# A finalizer keeps a Node from going, and a dangling owner has it deleted.
- expression: "!variables.refused.exists(c, c.matches('^(finalizer|field metadata)'))"
  reason: Forbidden
  message: "nodeward/metadata: this account may not make that change to a Node's metadata"
  messageExpression: "'nodeward/metadata: ' + variables.refusal"

# Labels draw pods to a node, and their Secrets with them.
- expression: "!variables.refused.exists(c, c.startsWith('label '))"
  reason: Forbidden
  message: "nodeward/label-key: this account may not change that label"
  messageExpression: "'nodeward/label-key: ' + variables.refusal"

# Conditions, capacity and addresses steer the scheduler, and traffic to the kubelet.
- expression: "!variables.refused.exists(c, c.matches('^(condition|field status)'))"
  reason: Forbidden
  message: "nodeward/status: this account may not make that change to a Node's status"
  messageExpression: "'nodeward/status: ' + variables.refusal"

# The driver's labels are switches, and carry no data.
- expression: variables.setLabels.all(k, variables.newLabels[k] in variables.driverLabels.values)
  reason: Forbidden
  message: "nodeward/label-value: the label's value is not an allowed one; see the chart's driver.labels.values"
  messageExpression: |-
    'nodeward/label-value: ' + request.userInfo.username + ' may not give label ' +
    variables.setLabels.filter(k, !(variables.newLabels[k] in variables.driverLabels.values))[0] +
    " that value; see the chart's driver.labels.values"
