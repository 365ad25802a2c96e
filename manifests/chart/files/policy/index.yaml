# Each policy, as the templates render it and the commands expect it.
#
#   suffix:                follows the release's name.
#   operations, resources: what it matches.
#   the other lists:       the files that make up that field, in order. The chart's values come before them, as variables.
enforce: &accounts
  suffix: ""
  operations: ["*"]
  resources: [nodes, nodes/*]
  failurePolicy: Fail
  validationActions: [Deny]
  matchConditions: [account-conditions]
  variables: [metadata-variables, account-variables, restriction-variables]
  validations: [account-rules, restriction-rules, manager-rules, metadata-rules]
audit:
  <<: *accounts
  suffix: -audit
  # Under Fail, an error in an audit annotation would deny, whatever the binding says.
  failurePolicy: Ignore
  validationActions: [Audit]
  auditAnnotations: [audit]
kubelets:
  suffix: -kubelets
  operations: [CREATE, UPDATE]
  resources: [nodes, nodes/status]
  failurePolicy: Fail
  validationActions: [Deny]
  matchConditions: [kubelet-conditions]
  variables: [metadata-variables, kubelet-variables, restriction-variables]
  validations: [kubelet-rules, restriction-rules, metadata-rules]
