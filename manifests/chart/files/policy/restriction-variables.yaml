# These find the limits for `addedLabels`. Each limit comes from the Node's annotation if it has one, or else from the
# first pool that selects the Node, or else from the cluster-wide value.
- name: poolLabels
  expression: "oldObject == null ? variables.newLabels : variables.oldLabels"
# These are the limits of the first pool whose nodeSelector matches, or an empty map.
- name: pool
  expression: |-
    variables.pools
      .filter(p, p.nodeSelector.all(k, variables.poolLabels[?k] == p.nodeSelector[?k]))
      [?0].restrictions.orValue({})

# Commas and white space separate the entries. That includes no-break and zero-width spaces, which pasted text often
# contains. Each search stops one entry after the most that is valid, so that the rules can tell if there are too many.
- name: allowed
  expression: |-
    variables.oldAnnotations[?'nodeward.io/allowed-labels'].or(variables.pool.?allowedLabels)
      .orValue(variables.restrictions.allowedLabels)
      .findAll(r'[^,\s\v\x85\pZ\x{200B}\x{FEFF}]+', 101)
# This is the limit on the number of labels, as a list that should have exactly one entry.
- name: quota
  expression: |-
    variables.oldAnnotations[?'nodeward.io/max-labels'].or(variables.pool.?maxLabels)
      .orValue(variables.restrictions.maxLabels)
      .findAll(r'[^,\s\v\x85\pZ\x{200B}\x{FEFF}]+', 2)

- name: allowedPrefixes
  expression: variables.allowed.map(p, p.endsWith('*'), p.substring(0, size(p) - 1))
- name: notAllowed
  expression: |-
    variables.addedLabels.filter(k, !variables.allowedPrefixes.exists(p, k.startsWith(p)) && !(k in variables.allowed))
# These are all the driver's labels that the Node has after the request.
- name: ownedLabels
  expression: |-
    variables.newLabels.filter(k,
      k in variables.driverLabels.keys ||
      variables.driverLabels.prefixes.exists(p,
        k.startsWith(p) &&
        (size(p) >= k.indexOf('/') || !k.matches('(^|[.])(kubernetes|k8s|nodeward)[.]io/'))))
