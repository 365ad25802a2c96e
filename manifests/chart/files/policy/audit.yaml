# `nodeward learn` reads these audit annotations. The API server logs them at the Metadata level, even for a request
# that fails no rule. It leaves out empty annotations, and truncates each at 10 KiB.
- {key: account, valueExpression: "string(request.userInfo.username)"}
- {key: token-node, valueExpression: "variables.tokenNodes.join(',')"}
- {key: target, valueExpression: "string(request.name)"}
- key: operation
  valueExpression: |-
    request.operation + (request.?subResource.orValue('') == '' ? '' : ' ' + request.subResource)
- {key: dry-run, valueExpression: "request.?dryRun.orValue(false) ? 'true' : ''"}
# Each list in ../allow.yaml has an annotation here, with the keys that the request changes. The chart writes them in
# place of a placeholder.
- CHANGED_KEYS
# This lists every change that is not allowed, because before 1.37 the API server logs only the first failed rule.
- {key: refused, valueExpression: "variables.refused.join(',')"}
# These tell `nodeward learn` which entry of `agents` to extend, what that entry allows already, and what it must not
# add.
- {key: agent, valueExpression: "string(variables.agents[?request.userInfo.username].name.orValue(''))"}
- {key: profile, valueExpression: "string(variables.agents[?request.userInfo.username].profile.orValue(''))"}
- {key: allow, valueExpression: "string(variables.agents[?request.userInfo.username].allow.orValue(''))"}
- {key: unlisted, valueExpression: "request.userInfo.username in variables.profiles ? '' : 'true'"}
- {key: driver, valueExpression: "variables.isDriver ? 'true' : ''"}
- {key: reserved, valueExpression: "variables.reservedLabels.join(',')"}
- {key: server-side-apply, valueExpression: "size(variables.forgedAppliers) > 0 ? 'true' : ''"}
