# Each policy, as the templates render it and the commands expect it.
#
#   suffix:                follows the release's name.
#   operations, resources: what it matches. With no resources, it matches those that the values name.
#   unlistedConditions:    take the place of matchConditions, where the policy has the action of `unlisted`.
#   the other lists:       the files that make up that field, in order. The chart's values come before them, as variables.
enforce: &accounts
  suffix: ""
  operations: ["*"]
  resources: [nodes, nodes/*]
  failurePolicy: Fail
  validationActions: [Deny]
  matchConditions: [account-conditions]
  unlistedConditions: [unlisted-conditions]
  variables: [metadata-variables, account-variables, refusal-variables, restriction-variables]
  validations: [account-rules, restriction-rules, manager-rules, metadata-rules]
audit:
  <<: *accounts
  suffix: -audit
  # Under Fail, an error in an audit annotation would deny, whatever the binding says.
  failurePolicy: Ignore
  validationActions: [Audit, Warn]
  auditAnnotations: [audit]
objects: &objects
  suffix: -objects
  operations: ["*"]
  failurePolicy: Fail
  validationActions: [Deny]
  matchConditions: [account-conditions]
  variables: [object-variables, refusal-variables]
  validations: [object-rules]
objectsAudit:
  <<: *objects
  suffix: -objects-audit
  failurePolicy: Ignore
  validationActions: [Audit, Warn]
  auditAnnotations: [object-audit]
kubelets:
  suffix: -kubelets
  operations: [CREATE, UPDATE]
  resources: [nodes, nodes/status]
  failurePolicy: Fail
  validationActions: [Deny]
  matchConditions: [kubelet-conditions]
  variables: [metadata-variables, kubelet-variables, restriction-variables]
  validations: [kubelet-rules, restriction-rules, metadata-rules]
