# A list that cannot be read allows nothing. Restrictions bind additions only, so none blocks a removal.
- expression: |-
    size(variables.addedLabels) == 0 ||
    size(variables.allowed) <= 100 && variables.allowed.all(p, p.matches('^([A-Za-z0-9][-A-Za-z0-9_./]*[*]?|[*])$'))
  reason: Forbidden
  message: "nodeward/allowed-labels-syntax: Node annotation nodeward.io/allowed-labels cannot be read; list at most 100 label keys, or prefixes that end in *"

# Each label starts a privileged pod, so the administrator says which may start here.
- expression: size(variables.notAllowed) == 0
  reason: Forbidden
  message: "nodeward/allowed-labels: nodeward.io/allowed-labels on this Node does not list the label; add it to that annotation or, if the Node has none, to the restrictions in the chart"
  messageExpression: "'nodeward/allowed-labels: nodeward.io/allowed-labels on this Node does not list ' + variables.notAllowed[0] + '; add it to that annotation or, if the Node has none, to the restrictions in the chart'"

# A quota that cannot be read leaves no room.
- expression: size(variables.addedLabels) == 0 || size(variables.quota) == 1 && variables.quota[0].matches('^[0-9]{1,6}$')
  reason: Forbidden
  message: "nodeward/max-labels-syntax: Node annotation nodeward.io/max-labels cannot be read; make it one number of up to six digits"

# The administrator also says how many of those pods may start.
- expression: |-
    size(variables.addedLabels) == 0 || size(variables.notAllowed) > 0 ||
    size(variables.newLabels) <= int(variables.quota[0]) || size(variables.ownedLabels) <= int(variables.quota[0])
  reason: Forbidden
  message: "nodeward/max-labels: nodeward.io/max-labels on this Node leaves no room for the label; raise that annotation, or have idle labels removed by the cleanPolicy OnDemand in Fluid"
  messageExpression: "'nodeward/max-labels: nodeward.io/max-labels on this Node leaves no room for ' + variables.addedLabels[0] + '; raise that annotation, or have idle labels removed by the cleanPolicy OnDemand in Fluid'"
