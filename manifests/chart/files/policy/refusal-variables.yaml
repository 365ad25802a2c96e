# What a denial says of `refused`. The API server drops a message that is longer than 5 KiB.
- name: refusal
  expression: |-
    request.userInfo.username + ' may not change: ' +
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 9].map(i, i < size(variables.refused), variables.refused[i]).join(', ') +
    (size(variables.refused) > 10 ? ', and ' + string(size(variables.refused) - 10) + ' more' : '')
