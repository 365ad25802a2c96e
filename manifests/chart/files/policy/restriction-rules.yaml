# A list that cannot be parsed allows nothing. The rules in this file apply only to added labels, so they never block a
# removal.
- expression: |-
    size(variables.addedLabels) == 0 ||
    size(variables.allowed) <= 100 && variables.allowed.all(p, p.matches('^([A-Za-z0-9][-A-Za-z0-9_./]*[*]?|[*])$'))
  reason: Forbidden
  message: >-
    nodeward/allowed-labels-syntax: the CSI driver's labels cannot be added to this Node, because its annotation
    nodeward.io/allowed-labels is malformed. Set the annotation to at most 100 label keys or prefixes that end in *,
    separated by commas.

# Each label starts a privileged pod, so the administrator decides which labels a Node may get.
- expression: size(variables.notAllowed) == 0
  reason: Forbidden
  message: >-
    nodeward/allowed-labels: the label is not allowed on this Node. To allow it, add it to the Node's annotation
    nodeward.io/allowed-labels. If the Node has no such annotation, add it to allowedLabels under restrictions in
    nodeward's Helm values.
  messageExpression: |-
    'nodeward/allowed-labels: the label ' + variables.notAllowed[0] + ' is not allowed on this Node. ' +
    "To allow it, add it to the Node's annotation nodeward.io/allowed-labels. " +
    "If the Node has no such annotation, add it to allowedLabels under restrictions in nodeward's Helm values."

# A limit that cannot be parsed allows no new label.
- expression: |-
    size(variables.addedLabels) == 0 || size(variables.quota) == 1 && variables.quota[0].matches('^[0-9]{1,6}$')
  reason: Forbidden
  message: >-
    nodeward/max-labels-syntax: the CSI driver's labels cannot be added to this Node, because its annotation
    nodeward.io/max-labels is malformed. Set the annotation to one number of up to six digits.

# The administrator also decides how many of those privileged pods may run on a Node. A label that is not allowed has
# failed an earlier rule, and must not fail this one too. Comparing the number of all labels first is only a shortcut.
- expression: |-
    size(variables.addedLabels) == 0 || size(variables.notAllowed) > 0 ||
    size(variables.newLabels) <= int(variables.quota[0]) || size(variables.ownedLabels) <= int(variables.quota[0])
  reason: Forbidden
  message: >-
    nodeward/max-labels: adding the label would put this Node over its limit for the CSI driver's labels. Raise the
    Node's annotation nodeward.io/max-labels or, if it has none, maxLabels under restrictions in nodeward's Helm values.
    With Fluid, cleanPolicy OnDemand removes the labels that are not in use.
  messageExpression: |-
    'nodeward/max-labels: adding ' + variables.addedLabels[0] + ' would put this Node over its limit for the CSI ' +
    "driver's labels. " +
    "Raise the Node's annotation nodeward.io/max-labels or, if it has none, maxLabels under restrictions in " +
    "nodeward's Helm values. " +
    'With Fluid, cleanPolicy OnDemand removes the labels that are not in use.'
