# The policy applies only to the service accounts that the values list. A match condition cannot refer to a variable, so
# the chart writes the usernames into the expression.
- name: confined-account
  expression: |-
    request.userInfo.username in LISTED_USERNAMES
