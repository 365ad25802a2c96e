# The text of a denial that lists the changes in `refused`. `nodeward learn` parses it up to the words "Helm values", so
# change it together with cmd/nodeward/internal/logs/message.go. `nodeward check` quotes it up to the semicolon.
#
# It lists at most ten changes, because the API server drops a message over 5 KiB. The API server may also truncate a
# warning. The total at the end of the list lets `nodeward learn` tell whether it has seen every change.
- name: refusal
  expression: |-
    request.userInfo.username + ' may not change: ' +
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 9].map(i, i < size(variables.refused),
      variables.refused[i] + (variables.refused[i] in variables.reservedLabels ? ' (reserved)' : '')).join(', ') +
    (size(variables.refused) > 10 ? ', and ' + string(size(variables.refused) - 10) + ' more' : '') +
    ' (' + string(size(variables.refused)) + ' in all); ' +
    'this service account is restricted by ' + variables.source + " in nodeward's Helm values. " +
    variables.advice + ' If the client did not send the change, look for a mutating webhook or policy.'
