# After the CSI plugin has stopped using the kubelet's kubeconfig, the kubelet has no reason to change the driver's
# labels.
- expression: "!variables.confineKubelets || size(variables.changedDriverLabels) == 0"
  reason: Forbidden
  message: >-
    nodeward/kubelet-labels: a kubelet may not change the CSI driver's labels. If the CSI plugin still uses the
    kubelet's kubeconfig, give it nodeward's kubeconfig, or set restrictions.confineKubelets to false in nodeward's Helm
    values.
  messageExpression: |-
    'nodeward/kubelet-labels: a kubelet may not change the label ' + variables.changedDriverLabels[0] + ', which ' +
    'belongs to the CSI driver. ' +
    "If the CSI plugin still uses the kubelet's kubeconfig, give it nodeward's kubeconfig, or set " +
    "restrictions.confineKubelets to false in nodeward's Helm values."

# An attacker who has the kubelet's credentials must not be able to raise the limits of its Node.
- expression: size(variables.changedRestrictions) == 0
  reason: Forbidden
  message: >-
    nodeward/kubelet-annotations: a kubelet may not change an annotation that limits the CSI driver's labels on its
    Node. Ask a cluster administrator to change it with kubectl annotate node.
  messageExpression: |-
    'nodeward/kubelet-annotations: a kubelet may not change the annotation ' + variables.changedRestrictions[0] + ', ' +
    "which limits the CSI driver's labels on its Node. " +
    'Ask a cluster administrator to change it with kubectl annotate node.'

# An attacker on a node could otherwise move it to a pool with weaker restrictions. This rule deliberately also denies
# Talos, which sets machine.nodeLabels with the kubelet's credentials after the Node has registered.
- expression: size(variables.changedPoolLabels) == 0
  reason: Forbidden
  message: >-
    nodeward/kubelet-pool: a kubelet may not change a label that selects its Node's pool in nodeward's
    restrictions.pools. Set the label when the Node registers, or set it as a cluster administrator.
  messageExpression: |-
    'nodeward/kubelet-pool: a kubelet may not change the label ' + variables.changedPoolLabels[0] + ', because it ' +
    "selects the Node's pool in nodeward's restrictions.pools. " +
    "Set the label when the Node registers, with the kubelet's --node-labels, or set it as a cluster administrator, " +
    'with kubectl label node.'

# An owner that does not exist makes the garbage collector delete the Node. The Node would then register again without
# the annotations that restrict it.
- expression: |-
    object.metadata.?ownerReferences == (oldObject == null ? optional.none() : oldObject.metadata.?ownerReferences)
  reason: Forbidden
  message: >-
    nodeward/kubelet-owners: a kubelet may not change its Node's ownerReferences, because that could get the Node
    deleted. If the change is needed, make it as a cluster administrator.

# Server-side apply removes the fields that a manager's entry lists and its manifest lacks. With a forged entry, a
# client could make a more privileged manager remove fields on its behalf.
- expression: size(variables.forgedAppliers) == 0
  reason: Forbidden
  message: >-
    nodeward/managed-fields: a kubelet may not add nodeward's annotations, or a label that selects its Node's pool, to
    an Apply entry in managedFields. Leave those keys out of the request, or use a patch instead of server-side apply.
