# The files that make up each policy, in order. The chart's values come before them, as variables.
enforce: &accounts
  variables: [metadata-variables, account-variables, restriction-variables]
  validations: [account-rules, restriction-rules, manager-rules, metadata-rules]
audit:
  <<: *accounts
  auditAnnotations: [audit]
kubelets:
  matchConditions: [kubelet-conditions]
  variables: [metadata-variables, kubelet-variables, restriction-variables]
  validations: [kubelet-rules, restriction-rules, metadata-rules]
