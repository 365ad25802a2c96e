# This file describes each policy. The templates render it, and the commands compare the live policies with it.
#
#   suffix:              Follows the release's name in the name of the policy.
#   operations:          The operations that the policy matches.
#   resources:           The resources that it matches. If there are none, it matches those that the values list.
#   bindingMatch:        The matchResources of its binding.
#   unlistedConditions:  Replace matchConditions in the policy that has the same action as `unlisted`.
#
# The other lists name the files that make up that field of the policy, in order. The policy's first variables are not
# in any file. They are literals that contain the chart's values.
enforce: &forNodes
  suffix: ""
  operations: ["*"]
  resources: [nodes, nodes/*]
  failurePolicy: Fail
  validationActions: [Deny]
  # A Node is in no namespace, so this exempts nothing. DigitalOcean's upgrade check requires it.
  bindingMatch: &notKubeSystem
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
  matchConditions: [account-conditions]
  unlistedConditions: [unlisted-conditions]
  variables: [metadata-variables, account-variables, refusal-variables, restriction-variables]
  validations: [account-rules, restriction-rules, manager-rules, metadata-rules]

audit:
  <<: *forNodes
  suffix: -audit
  # With Fail, an error in an audit annotation would deny the request, whatever the binding says.
  failurePolicy: Ignore
  validationActions: [Audit, Warn]
  auditAnnotations: [audit]

objects: &objects
  suffix: -objects
  operations: ["*"]
  failurePolicy: Fail
  validationActions: [Deny]
  # The policy podDeletion judges these requests. They are excluded in the binding, and not in the policy, because
  # Helm writes all policies before any binding. An upgrade thus never leaves them without a policy.
  bindingMatch:
    excludeResourceRules:
      - {apiGroups: [""], apiVersions: ["*"], operations: [DELETE], resources: [pods], scope: "*"}
  matchConditions: [account-conditions]
  variables: [object-variables, refusal-variables]
  validations: [object-rules]

# The API server loads a pod's namespace before it evaluates any policy, even one whose match conditions exclude the
# user. If the namespace was force-finalized, that fails, and nobody could delete the pod, not even its kubelet.
# With a namespaceSelector, the same error counts as a failure of the policy, which failurePolicy can then ignore.
# This is the only enforcing policy that fails open.
podDeletion:
  <<: *objects
  suffix: -pod-deletion
  operations: [DELETE]
  resources: [pods]
  failurePolicy: Ignore
  bindingMatch: &everyNamespace
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: Exists}

objectsAudit:
  <<: *objects
  suffix: -objects-audit
  failurePolicy: Ignore
  validationActions: [Audit, Warn]
  bindingMatch: *everyNamespace
  auditAnnotations: [object-audit]

kubelets:
  suffix: -kubelets
  operations: [CREATE, UPDATE]
  resources: [nodes, nodes/status]
  failurePolicy: Fail
  validationActions: [Deny]
  bindingMatch: *notKubeSystem
  matchConditions: [kubelet-conditions]
  variables: [metadata-variables, kubelet-variables, restriction-variables]
  validations: [kubelet-rules, restriction-rules, metadata-rules]
