# What a denial says of `refused`, in a form that `nodeward learn` reads. The API server drops a
# message over 5 KiB, and may cut a warning, which the closing count gives away.
- name: refusal
  expression: |-
    request.userInfo.username + ' may not change: ' +
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 9].map(i, i < size(variables.refused),
      variables.refused[i] + (variables.refused[i] in variables.reservedLabels ? ' (reserved)' : '')).join(', ') +
    (size(variables.refused) > 10 ? ', and ' + string(size(variables.refused) - 10) + ' more' : '') +
    ' (' + string(size(variables.refused)) + ' in all); unless a mutating webhook or policy did that, see ' + variables.source + ' in the values'
