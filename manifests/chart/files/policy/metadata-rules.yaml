# When a server-side applier drops its last label, and no other entry of managedFields lists a label, the API server
# removes all the Node's labels. The same goes for annotations. So a request may not take away what prevents that for an
# important key. On most Nodes, that is an updater that lists one of Kubernetes' own keys. On a Node that was created by
# server-side apply, it is the applier that lists the key itself. A forged Apply entry is denied by an earlier rule.
- expression: size(variables.forgedAppliers) > 0 || !variables.exposesAKey
  reason: Forbidden
  message: >-
    nodeward/managed-fields: this client may not remove other managers' labels or annotations from the Node's
    managedFields, because a later server-side apply could then erase them. Leave metadata.managedFields out of the
    request.
  messageExpression: |-
    'nodeward/managed-fields: ' + request.userInfo.username + " may not remove other managers' labels or annotations " +
    "from the Node's managedFields, because a later server-side apply could then erase them. " +
    'Leave metadata.managedFields out of the request.'
