# A match condition cannot use variables, so the usernames are written into it.
- name: confined-account
  expression: |-
    request.userInfo.username in ACCOUNTS
