# Once the driver has stopped borrowing the kubelet's credential, that has no use for the driver's labels.
- expression: "!variables.confineKubelets || size(variables.changedDriverLabels) == 0"
  reason: Forbidden
  message: "nodeward/kubelet-labels: a kubelet may not change the driver's labels"
  messageExpression: |-
    "nodeward/kubelet-labels: a kubelet may not change the driver's label " + variables.changedDriverLabels[0] +
    '; point the driver at nodeward, or unset restrictions.confineKubelets'

# A kubelet may not lift its Node's restrictions,
- expression: size(variables.changedRestrictions) == 0
  reason: Forbidden
  message: "nodeward/kubelet-annotations: a kubelet may not change nodeward's restrictions on its Node"
  messageExpression: "'nodeward/kubelet-annotations: a kubelet may not change annotation ' + variables.changedRestrictions[0]"

# or move its Node to a pool that has others.
- expression: size(variables.changedPoolLabels) == 0
  reason: Forbidden
  message: "nodeward/kubelet-pool: a kubelet may not change a label that chooses its Node's restrictions"
  messageExpression: "'nodeward/kubelet-pool: a kubelet may not change label ' + variables.changedPoolLabels[0] + ', which chooses the restrictions'"

# A dangling owner has the garbage collector delete the Node, which sheds its annotations.
- expression: "object.metadata.?ownerReferences == (oldObject == null ? optional.none() : oldObject.metadata.?ownerReferences)"
  reason: Forbidden
  message: "nodeward/kubelet-owners: a kubelet may not change its Node's ownerReferences"

# An applier removes what its entry holds and its manifest lacks.
- expression: size(variables.forgedAppliers) == 0
  reason: Forbidden
  message: "nodeward/managed-fields: a kubelet may not add its Node's restrictions, or a label that chooses them, to an Apply entry of managedFields"
