# The API server logs these at Metadata level, also for a write that passes. It
# leaves out the empty ones, and cuts each at 10 KiB.
- {key: account, valueExpression: "string(request.userInfo.username)"}
- {key: token-node, valueExpression: "variables.tokenNodes.join(',')"}
- {key: target, valueExpression: "string(request.name)"}
- {key: operation, valueExpression: "request.operation + (request.?subResource.orValue('') == '' ? '' : ' ' + request.subResource)"}
- {key: dry-run, valueExpression: "request.?dryRun.orValue(false) ? 'true' : ''"}
- {key: labels, valueExpression: "variables.changedLabels.join(',')"}
- {key: annotations, valueExpression: "variables.changedAnnotations.join(',')"}
- {key: add-taints, valueExpression: "variables.addedTaints.join(',')"}
- {key: remove-taints, valueExpression: "variables.removedTaints.join(',')"}
- {key: conditions, valueExpression: "variables.changedConditions.join(',')"}
- {key: finalizers, valueExpression: "variables.changedFinalizers.join(',')"}
- {key: fields, valueExpression: "variables.changedFields.join(',')"}
# All that the profile lacks, since the server itself logs only the first rule that fails.
- {key: refused, valueExpression: "variables.refused.join(',')"}
# What `nodeward learn` needs besides: the entry of `agents` to add to, what that allows already, and what it must not add.
- {key: agent, valueExpression: "string(variables.agents[?request.userInfo.username].name.orValue(''))"}
- {key: profile, valueExpression: "string(variables.agents[?request.userInfo.username].profile.orValue(''))"}
- {key: allow, valueExpression: "string(variables.agents[?request.userInfo.username].allow.orValue(''))"}
- {key: unlisted, valueExpression: "request.userInfo.username in variables.profiles ? '' : 'true'"}
- {key: driver, valueExpression: "variables.isDriver ? 'true' : ''"}
- {key: reserved, valueExpression: "variables.reservedLabels.join(',')"}
- {key: server-side-apply, valueExpression: "size(variables.forgedAppliers) > 0 ? 'true' : ''"}
