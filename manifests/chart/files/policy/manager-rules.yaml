# Server-side apply removes the fields that a manager's entry lists and its manifest lacks. With a forged entry, a
# client could make a more privileged manager remove fields on its behalf.
- expression: size(variables.forgedAppliers) == 0
  reason: Forbidden
  message: >-
    nodeward/managed-fields: this service account may not add fields to an Apply entry in the Node's managedFields. Use
    a patch or an update instead of server-side apply.
  messageExpression: |-
    'nodeward/managed-fields: ' + request.userInfo.username + " may not add fields to an Apply entry in the Node's " +
    'managedFields. ' +
    'Use a patch or an update instead of server-side apply.'

# Every client that watches Nodes receives managedFields. So the entries for updates may grow only in proportion to the
# Node's labels and annotations.
- expression: |-
    variables.newUpdatersSize <= 65536 + 400 * (size(variables.newLabels) + size(variables.newAnnotations)) ||
    variables.newUpdatersSize <= variables.oldUpdatersSize
  reason: Forbidden
  message: >-
    nodeward/managed-fields: this service account may not make the Node's managedFields this large. Leave
    metadata.managedFields out of the request.
  messageExpression: |-
    'nodeward/managed-fields: ' + request.userInfo.username + " may not make the Node's managedFields this large. " +
    'Leave metadata.managedFields out of the request.'
