# When an applier drops its last label, and no other entry lists one, the server removes them all. Likewise annotations.
# So some updater must go on listing a key of the kind that every Node has, unless none of that kind is left to protect.
# A forged entry has been denied already.
- expression: |-
    size(variables.forgedAppliers) > 0 ||
    !('f:labels' in variables.orphaned && (variables.poolKeys.exists(k, k in variables.newLabels) ||
      variables.newLabels.exists(k, k.contains('kubernetes.io/') || k.contains('nodeward.io/')))) &&
    !('f:annotations' in variables.orphaned &&
      variables.newAnnotations.exists(k, k.contains('kubernetes.io/') || k.contains('nodeward.io/')))
  reason: Forbidden
  message: "nodeward/managed-fields: this account may not drop other managers' labels or annotations from managedFields; leave it out of the request"
  messageExpression: "'nodeward/managed-fields: ' + request.userInfo.username + ' may not drop the labels or annotations of other managers from managedFields; leave it out of the request'"
