# This condition replaces account-conditions.yaml in the policy whose action is that of `unlisted`. It also matches the
# token of any pod on a node, unless the values list its service account elsewhere. The chart writes both lists of
# usernames into the expression.
- name: confined-account
  expression: |-
    request.userInfo.username in LISTED_USERNAMES ||
    request.userInfo.username.startsWith('system:serviceaccount:') &&
    request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].hasValue() &&
    !(request.userInfo.username in EXEMPT_USERNAMES)
