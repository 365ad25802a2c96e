# An applier removes what its entry holds and its manifest lacks, so a forged entry would borrow its rights.
- expression: size(variables.forgedAppliers) == 0
  reason: Forbidden
  message: "nodeward/managed-fields: this account may not add to an Apply entry of managedFields; use a patch or an update, not server-side apply"
  messageExpression: "'nodeward/managed-fields: ' + request.userInfo.username + ' may not add to an Apply entry of managedFields; use a patch or an update, not server-side apply'"

# Every watcher of Nodes receives the other entries, so they may grow only with the Node.
- expression: |-
    variables.newUpdatersSize <= 65536 + 400 * (size(variables.newLabels) + size(variables.newAnnotations)) ||
    variables.newUpdatersSize <= variables.oldUpdatersSize
  reason: Forbidden
  message: "nodeward/managed-fields: this account may not make managedFields that large; leave it out of the request"
  messageExpression: "'nodeward/managed-fields: ' + request.userInfo.username + ' may not make managedFields that large; leave it out of the request'"
