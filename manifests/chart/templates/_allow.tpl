{{/* These templates read files/allow.yaml, which defines the lists of an agent's `allow`. */}}

{{/*
Returns the content of that file as JSON, with one more key. `words` has the word of each list, by the list's name.
*/}}
{{- define "nodeward.allowFormat" -}}
{{- $format := .Files.Get "files/allow.yaml" | fromYaml -}}
{{- $words := dict -}}
{{- range concat $format.keyLists $format.fieldLists -}}
  {{- $_ := set $words .name .word -}}
{{- end -}}
{{- set $format "words" $words | toJson -}}
{{- end }}

{{/*
Returns the changes that an `allow` covers, as a JSON list such as ["label example.com/*", "add taint a"].

  allow   The `allow` of an agent or a profile.
  format  The result of nodeward.allowFormat. The caller passes it in, so that the file is not parsed for each agent.
*/}}
{{- define "nodeward.allowedChanges" -}}
{{- $changes := list -}}
{{- range $listName, $word := .format.words -}}
  {{- range $entry := get $.allow $listName | default list -}}
    {{- $changes = append $changes (printf "%s %s" $word $entry) -}}
  {{- end -}}
{{- end -}}
{{- if .allow.cordon -}}
  {{- $changes = append $changes .format.cordonChange -}}
{{- end -}}
{{- toJson $changes -}}
{{- end }}

{{/* Renders an audit annotation for each list, with the keys or fields that a request changes. */}}
{{- define "nodeward.changedKeysAnnotations" -}}
{{- $format := include "nodeward.allowFormat" . | fromJson -}}
{{- range concat $format.keyLists $format.fieldLists }}
{{- if .auditKey }}
- {key: {{ .auditKey }}, valueExpression: "variables.{{ .variable }}.join(',')"}
{{- end }}
{{- end }}
{{- end }}
