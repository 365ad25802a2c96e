# Once the driver has stopped borrowing the kubelet's credential, that has no use for the driver's labels.
- expression: "!variables.confineKubelets || size(variables.changedDriverLabels) == 0"
  reason: Forbidden
  message: "nodeward/kubelet-labels: a kubelet may not change the driver's labels"
  messageExpression: |-
    "nodeward/kubelet-labels: a kubelet may not change the driver's label " + variables.changedDriverLabels[0] +
    '; point the driver at nodeward, or unset restrictions.confineKubelets'

# A kubelet may not lift its Node's restrictions.
- expression: size(variables.changedRestrictions) == 0
  reason: Forbidden
  message: "nodeward/kubelet-annotations: a kubelet may not change nodeward's restrictions on its Node"
  messageExpression: "'nodeward/kubelet-annotations: a kubelet may not change annotation ' + variables.changedRestrictions[0]"

# Whoever has taken a node could otherwise move it to a pool with weaker restrictions. This rule deliberately also
# denies Talos, which sets machine.nodeLabels with the kubelet's credential after the Node has registered.
- expression: size(variables.changedPoolLabels) == 0
  reason: Forbidden
  message: >-
    nodeward/kubelet-pool: a kubelet may not change a label that selects its Node's pool in nodeward's
    restrictions.pools. Set the label when the Node registers, or set it as a cluster administrator.
  messageExpression: |-
    'nodeward/kubelet-pool: a kubelet may not change the label ' + variables.changedPoolLabels[0] +
    ", because it selects the Node's pool in nodeward's restrictions.pools. Set the label when the Node registers," +
    " with the kubelet's --node-labels, or set it as a cluster administrator, with kubectl label node."

# A dangling owner has the garbage collector delete the Node, which sheds its annotations.
- expression: "object.metadata.?ownerReferences == (oldObject == null ? optional.none() : oldObject.metadata.?ownerReferences)"
  reason: Forbidden
  message: "nodeward/kubelet-owners: a kubelet may not change its Node's ownerReferences"

# An applier removes what its entry holds and its manifest lacks.
- expression: size(variables.forgedAppliers) == 0
  reason: Forbidden
  message: "nodeward/managed-fields: a kubelet may not add its Node's restrictions, or a label that chooses them, to an Apply entry of managedFields"
