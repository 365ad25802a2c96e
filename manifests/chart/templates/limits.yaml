{{- /*
Refuses values whose policy the API server would reject, or could not evaluate within its cost limit. Helm creates the
RBAC objects first, so a rejected policy would leave their permissions unrestricted. _policy.tpl checks the length of
each variable. This file renders nothing.
*/ -}}
{{- if .Values.enabled }}
{{- $format := include "nodeward.allowFormat" . | fromJson }}
{{- $maxKeys := int $format.maxKeys }}
{{- $prefixWeight := int $format.prefixWeight }}

{{- /* The key of each list is what the error calls it. */}}
{{- $lists := dict
  "driver.labels.values" .Values.driver.labels.values
  "the labels that restrictions.pools select on" (include "nodeward.poolKeys" . | fromJsonArray) }}
{{- range $account := include "nodeward.accounts" . | fromJson }}
  {{- $source := $account.driver | ternary "driver.labels" $account.source }}
  {{- $_ := set $lists $source $account.allowed }}
{{- end }}
{{- range $source, $entries := $lists }}
  {{- $weight := 0 }}
  {{- range $entry := $entries }}
    {{- $isPrefix := hasSuffix "*" (toString $entry) }}
    {{- $weight = add $weight ($isPrefix | ternary $prefixWeight 1) }}
  {{- end }}
  {{- if gt $weight $maxKeys }}
    {{- fail (printf (print
      "There are too many entries in %s. They count as %d keys, with each prefix counted as %d, and the API server's "
      "cost limit for a policy leaves room for %d. List fewer entries.")
      $source $weight $prefixWeight $maxKeys) }}
  {{- end }}
{{- end }}

{{- $maxConditionLength := 40000 }}
{{- $unlistedAction := include "nodeward.unlistedAction" . | default "enforce" }}
{{- $conditionLength := len (include "nodeward.exemptUsernames" (dict "root" . "action" $unlistedAction)) }}
{{- if gt $conditionLength $maxConditionLength }}
  {{- fail (printf (print
    "The service accounts in agents and unlisted.except would take %d characters in the policy's match condition, "
    "and the limit is %d. List fewer service accounts there.")
    $conditionLength $maxConditionLength) }}
{{- end }}

{{- $maxAnnotationLength := 250000 }}
{{- $annotationLength := len (include "nodeward.installation" .) }}
{{- if gt $annotationLength $maxAnnotationLength }}
  {{- fail (printf (print
    "These values would make the policy's annotation nodeward.io/installation %d characters long, and the limit is "
    "%d. Shorten restrictions, agents, accepted or driver.volumes.")
    $annotationLength $maxAnnotationLength) }}
{{- end }}
{{- end }}
