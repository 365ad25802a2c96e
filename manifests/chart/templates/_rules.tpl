{{/* The policy's variables and rules. Takes the settings. package rules repeats those about labels in Go. */}}
{{- define "nodeward.rules" -}}
{{- $settings := . }}{{ $labels := .driver.labels -}}
variables:
  - name: tokenNodes
    expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])

  - name: oldLabels
    expression: oldObject.metadata.?labels.orValue({})
  - name: newLabels
    expression: object.metadata.?labels.orValue({})
  # Walking the labels is most of what these rules cost. So only the larger side
  # is walked, unless counting shows that the other has keys of its own.
  - name: changedKeys
    expression: |-
      (size(variables.newLabels) < size(variables.oldLabels) ? [[variables.oldLabels, variables.newLabels]] : [[variables.newLabels, variables.oldLabels]])
      .map(sides, [sides[0]].map(large, [sides[1]].map(small,
        [large.filter(k, k in small ? large[k] != small[k] : true)].map(differing,
          size(large) - size(differing.filter(k, !(k in small))) == size(small) ? differing : differing + small.filter(k, !(k in large))
      )[0])[0])[0])[0]
  - name: setKeys
    expression: variables.changedKeys.filter(k, k in variables.newLabels)
  - name: addedKeys
    expression: variables.changedKeys.filter(k, !(k in variables.oldLabels))

  - name: startupTaintRemoved
    expression: |-
      {{- with $settings.startupTaint.key }}
      oldObject.spec.?taints.orValue([]).exists(t, t.key == {{ toJson . }}) &&
      object.spec.?taints.orValue([]) == oldObject.spec.taints.filter(t, t.key != {{ toJson . }})
      {{- else }}
      false
      {{- end }}

  - name: annotations
    expression: oldObject.metadata.?annotations.orValue({})
  - name: allowed
    expression: |-
      "nodeward.io/allowed-labels" in variables.annotations ?
      {{ include "nodeward.cel.entries" (list "nodeward.io/allowed-labels" 101) }} :
      {{- include "nodeward.cel.default" (list $settings.restrictions "allowedLabels") | nindent 6 }}
  - name: allowedPrefixes
    expression: variables.allowed.map(p, p.endsWith('*'), p.substring(0, size(p) - 1))
  # -1 stands for an annotation that cannot be read.
  - name: quota
    expression: |-
      "nodeward.io/max-labels" in variables.annotations ?
      [{{ include "nodeward.cel.entries" (list "nodeward.io/max-labels" 2) }}]
        .map(e, size(e) == 1 && e[0].matches('^[0-9]{1,6}$') ? int(e[0]) : -1)[0] :
      {{- include "nodeward.cel.default" (list $settings.restrictions "maxLabels") | nindent 6 }}

  - name: oldManagers
    expression: dyn(oldObject.metadata).?managedFields.orValue([])
  - name: newManagers
    expression: dyn(object.metadata).?managedFields.orValue([])
  - name: departed
    expression: variables.oldManagers.filter(o, !(o in variables.newManagers))
  - name: managersAtCap
    expression: size(variables.newManagers.filter(n, n.operation == 'Update')) >= 10
  - name: gainedFields
    expression: variables.setKeys.map(k, 'f:' + k)
validations:
  - expression: request.operation == 'UPDATE' || request.?subResource.orValue('') != ''
    reason: Forbidden
    message: "nodeward/operation: this account may not create or delete Nodes"
  - expression: request.?subResource.orValue('') == ''
    reason: Forbidden
    message: "nodeward/subresource: this account may not use a Node's subresources"
  - expression: size(variables.tokenNodes) == 1
    reason: Forbidden
    message: "nodeward/node-claim: the token names no node; use a projected token of a running pod"
  - expression: variables.tokenNodes == [request.name]
    reason: Forbidden
    message: "nodeward/own-node: the token may change only the Node that it is bound to"
  - expression: |-
      object.spec == oldObject.spec || variables.startupTaintRemoved &&
      {{- include "nodeward.cel.sameExcept" (list "spec" (list "taints")) | nindent 6 }}
    reason: Forbidden
    message: "nodeward/spec: this account may not change a Node's spec{{ if $settings.startupTaint.key }}, except to remove the startup taint{{ end }}"
  - expression: object.metadata.?annotations.orValue({}) == variables.annotations
    reason: Forbidden
    message: "nodeward/annotations: this account may not change a Node's annotations"
  - expression: |-
      {{- include "nodeward.cel.sameExcept" (list "metadata" (list "labels" "annotations" "managedFields" "resourceVersion")) | nindent 6 }}
    reason: Forbidden
    message: "nodeward/metadata: of a Node's metadata, this account may change only labels"
  - expression: |-
      variables.changedKeys.all(k, {{ include "nodeward.cel.owned" (list $labels "k") }})
    reason: Forbidden
    message: "nodeward/label-key: this account may change only the labels that it owns; see the chart's driver.labels"
  - expression: |-
      variables.setKeys.all(k, variables.newLabels[k] in {{ toJson $labels.values }})
    reason: Forbidden
    message: "nodeward/label-value: the label's value is not an allowed one; see the chart's driver.labels.values"

  # Restrictions bind additions only, so tightening one never blocks a removal.
  - expression: |-
      size(variables.addedKeys) == 0 || !("nodeward.io/allowed-labels" in variables.annotations) ||
      size(variables.allowed) <= 100 && variables.allowed.all(p, p.matches('^([A-Za-z0-9][-A-Za-z0-9_./]*[*]?|[*])$'))
    reason: Forbidden
    message: "nodeward/allowed-labels-syntax: Node annotation nodeward.io/allowed-labels cannot be read; list at most 100 label keys, or prefixes that end in *"
  - expression: variables.addedKeys.all(k, variables.allowedPrefixes.exists(p, k.startsWith(p)) || k in variables.allowed)
    reason: Forbidden
    message: "nodeward/allowed-labels: nodeward.io/allowed-labels on this Node does not list the label; add it to that annotation"
  - expression: size(variables.addedKeys) == 0 || variables.quota >= 0
    reason: Forbidden
    message: "nodeward/max-labels-syntax: Node annotation nodeward.io/max-labels cannot be read; make it one number of up to six digits"
  - expression: |-
      size(variables.addedKeys) == 0 || size(variables.newLabels) <= variables.quota ||
      size(variables.newLabels.filter(k, {{ include "nodeward.cel.owned" (list $labels "k") }})) <= variables.quota
    reason: Forbidden
    message: "nodeward/max-labels: nodeward.io/max-labels on this Node leaves no room for the label; raise that annotation"

  # Clients can write managedFields, yet the server rewrites it on honest writes
  # too. So an entry may gain only what this write sets, and only by an update;
  # it may lose only what this write changes; and past ten, entries may merge.
  - expression: |-
      variables.newManagers.all(n, n in variables.oldManagers ||
      [n.operation == 'Update' && !has(n.subresource)].all(writer,
      [writer ? variables.gainedFields + (size(variables.oldLabels) == 0 ? ['.'] : []) : []].all(spare,
      [writer && variables.startupTaintRemoved].all(taints,
      [variables.departed.filter(o, {{ include "nodeward.cel.continues" . | indent 6 | trim }})].all(sources,
      (taints || sources.exists(o, o.?time == n.?time) ||
        writer && variables.gainedFields.exists(f, f in n.fieldsV1[?'f:metadata'][?'f:labels'].orValue({}))) &&
      [n.fieldsV1].all(t1, [sources.map(o, o.fieldsV1)].all(s1,
      {{- include "nodeward.cel.covered" 1 | nindent 6 }})))))))
    reason: Forbidden
    message: "nodeward/managed-fields: this account may not add to managedFields; use a merge patch of labels, not server-side apply"
  - expression: |-
      [variables.changedKeys.map(k, 'f:' + k) + (size(variables.newLabels) == 0 ? ['.'] : [])].all(spare,
      [variables.startupTaintRemoved].all(taints,
      variables.departed.all(o, [o.fieldsV1].all(t1,
      [variables.newManagers.map(n, {{ include "nodeward.cel.continues" . | indent 6 | trim }}, n.fieldsV1)].all(s1,
      {{- include "nodeward.cel.covered" 1 | nindent 6 }})))))
    reason: Forbidden
    message: "nodeward/managed-fields: this account may not take fields from their managers; leave managedFields out of the request"
{{- end }}
