# In the policy that has the action of `unlisted`: also the token of any pod on a node, unless a value names its account.
- name: confined-account
  expression: |-
    request.userInfo.username in ACCOUNTS ||
    request.userInfo.username.startsWith('system:serviceaccount:') &&
    request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].hasValue() &&
    !(request.userInfo.username in OTHERS)
