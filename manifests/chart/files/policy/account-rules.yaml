# These rules restrict what a service account may do to Nodes. A denial reports the first rule that fails. The API
# server falls back on `message` if the result of `messageExpression` has a newline or is over 5 KiB. Sidecars read the
# prefix `nodeward/RULE: `, and `nodeward learn` reads the username, so never put a period right after the username.

# A new Node could have any labels, and deleting a Node removes the annotations that restrict it. The next rule judges
# the requests to subresources.
- expression: request.operation == 'UPDATE' || request.?subResource.orValue('') != ''
  reason: Forbidden
  message: >-
    nodeward/operation: this service account may not create or delete Nodes. If it is a controller that must do so, list
    it under unlisted.except, and not under agents, in nodeward's Helm values.
  messageExpression: |-
    'nodeward/operation: ' + request.userInfo.username + ' may not create or delete Nodes. ' +
    (variables.isDriver ? 'A CSI driver needs only to label its own Node. Check whether its token was stolen.' :
      'If this is a controller that needs to, list it under unlisted.except, and not under agents, ' +
      "in nodeward's Helm values.")

# A request to nodes/status can change metadata too, so the rules below also apply to it. nodes/proxy gives access to
# the kubelet's API.
- expression: "request.?subResource.orValue('') in (variables.isDriver ? [''] : ['', 'status'])"
  reason: Forbidden
  message: >-
    nodeward/subresource: this service account may not use this subresource of a Node. If it is a controller that needs
    to, list it under unlisted.except, and not under agents, in nodeward's Helm values.
  messageExpression: |-
    'nodeward/subresource: ' + request.userInfo.username +
    ' may not use nodes/' + request.?subResource.orValue('') + '. ' +
    (variables.isDriver ? 'A CSI driver needs only to label its own Node. Check whether its token was stolen.' :
      'If this is a controller that needs to, list it under unlisted.except, and not under agents, ' +
      "in nodeward's Helm values.")

# Only a token that is bound to a pod says which node it was issued for.
- expression: size(variables.tokenNodes) == 1
  reason: Forbidden
  message: >-
    nodeward/node-claim: the token of this service account does not say which node it belongs to. Use the projected
    service account token of a running pod, instead of a token from a Secret or from kubectl create token.
  messageExpression: |-
    'nodeward/node-claim: the token of ' + request.userInfo.username + ' does not say which node it belongs to. ' +
    'Use the projected service account token of a running pod, instead of a token from a Secret or from kubectl ' +
    'create token.'

# A compromised node must not affect other nodes. The rule compares the Node's name and not its UID. A Node that
# registers again gets a new UID, and that is exactly when the sidecar must put its labels back.
- expression: variables.tokenNodes == [request.name]
  reason: Forbidden
  message: >-
    nodeward/own-node: this token may change only the Node that its pod runs on. If this is a controller that must
    change other Nodes, list it under unlisted.except, and not under agents, in nodeward's Helm values. Otherwise, check
    whether the token was stolen.
  messageExpression: |-
    'nodeward/own-node: the token of ' + request.userInfo.username + ' is bound to ' +
    (size(variables.tokenNodes) == 0 ? 'no node' : 'node ' + variables.tokenNodes.join(', ')) +
    ', so it may not change Node ' + request.name + '. ' +
    (variables.isDriver ? 'A CSI driver needs only to label its own Node. Check whether its token was stolen.' :
      'If this is a controller that needs to, list it under unlisted.except, and not under agents, ' +
      "in nodeward's Helm values. Otherwise, check whether the token was stolen.")

# Taints and cordons decide which pods are scheduled on a node, and which are evicted from it.
- expression: "!('spec' in variables.refusingRules)"
  reason: Forbidden
  message: >-
    nodeward/spec: this service account may not make this change to the Node's spec. If the change is expected, allow it
    in nodeward's Helm values.
  messageExpression: |-
    'nodeward/spec: ' + variables.refusal

# Other agents compare the list of taints as a whole, or remove a taint by its index. `nodeward learn` looks for the
# words "may not reorder spec.taints".
- expression: |-
    variables.newTaints.filter(t, t in variables.oldTaints) == variables.oldTaints.filter(t, t in variables.newTaints)
  reason: Forbidden
  message: >-
    nodeward/spec: this service account may not reorder spec.taints, because other clients remove taints by their
    position. Change the client so that it keeps the existing taints in order.
  messageExpression: |-
    'nodeward/spec: ' + request.userInfo.username + ' may not reorder spec.taints, because other clients remove ' +
    'taints by their position. ' +
    'Change the client so that it keeps the existing taints in order.'

# Controllers and agents on other nodes act on annotations. nodeward's own limits for a Node are annotations too.
- expression: "!('annotations' in variables.refusingRules)"
  reason: Forbidden
  message: >-
    nodeward/annotations: this service account may not make this change to the Node's annotations. If the change is
    expected, allow it in nodeward's Helm values.
  messageExpression: |-
    'nodeward/annotations: ' + variables.refusal

# A finalizer blocks the deletion of a Node. An owner that does not exist makes the garbage collector delete the Node.
- expression: "!('metadata' in variables.refusingRules)"
  reason: Forbidden
  message: >-
    nodeward/metadata: this service account may not make this change to the Node's metadata. If the change is expected,
    allow it in nodeward's Helm values.
  messageExpression: |-
    'nodeward/metadata: ' + variables.refusal

# Labels attract pods to a node, and the node can then read the Secrets of those pods.
- expression: "!('label-key' in variables.refusingRules)"
  reason: Forbidden
  message: >-
    nodeward/label-key: this service account may not make this change to the Node's labels. If the change is expected,
    allow it in nodeward's Helm values.
  messageExpression: |-
    'nodeward/label-key: ' + variables.refusal

# The scheduler acts on conditions and capacity, and the addresses decide where traffic for the kubelet goes.
- expression: "!('status' in variables.refusingRules)"
  reason: Forbidden
  message: >-
    nodeward/status: this service account may not make this change to the Node's status. If the change is expected,
    allow it in nodeward's Helm values.
  messageExpression: |-
    'nodeward/status: ' + variables.refusal

# This rule denies every refused change that the rules above do not, so a new kind of change is denied even if nobody
# has given it a rule. It must not match the others too, because one mistake would then fail two rules. It shares the
# name of the rule before it, because released sidecars know only the existing names and rely on their order.
- expression: variables.refusingRules.all(r, r in ['spec', 'annotations', 'metadata', 'label-key', 'status'])
  reason: Forbidden
  message: >-
    nodeward/status: this service account may not make this change to the Node. If the change is expected, allow it in
    nodeward's Helm values.
  messageExpression: |-
    'nodeward/status: ' + variables.refusal

# The CSI driver's labels only turn something on, so the driver has no need for arbitrary values.
- expression: variables.setLabels.all(k, variables.newLabels[k] in variables.driverLabels.values)
  reason: Forbidden
  message: >-
    nodeward/label-value: this service account may not set the label to this value. Use a value that
    driver.labels.values lists in nodeward's Helm values, or add the value there.
  messageExpression: |-
    'nodeward/label-value: ' + request.userInfo.username + ' may not set the label ' +
    variables.setLabels.filter(k, !(variables.newLabels[k] in variables.driverLabels.values))[0] + ' to this value. ' +
    "Use a value that driver.labels.values lists in nodeward's Helm values, or add the value there."
