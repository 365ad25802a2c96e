# `nodeward learn` reads these audit annotations. The API server logs them at the Metadata level, together with the
# first rule that fails.
- {key: account, valueExpression: "string(request.userInfo.username)"}
- {key: token-node, valueExpression: "variables.tokenNodes.join(',')"}
- {key: resource, valueExpression: "string(variables.written)"}
- {key: entry, valueExpression: "size(variables.limits) > 0 ? 'true' : ''"}
- {key: target, valueExpression: "string(request.?name.orValue(''))"}
- {key: operation, valueExpression: "string(request.operation)"}
- {key: dry-run, valueExpression: "request.?dryRun.orValue(false) ? 'true' : ''"}
