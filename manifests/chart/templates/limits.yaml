{{- /*
Refuses values whose policy the API server would reject, or could not evaluate within its cost limit. Helm creates the
RBAC objects first, so a rejected policy would leave their permissions unrestricted. _policy.tpl checks the length of
each variable. This file renders nothing.
*/ -}}
{{- if .Values.enabled }}
{{- $most := 600 }}
{{- $prefixWeight := 20 }}
{{- $lists := dict "driver.labels.values" .Values.driver.labels.values "the labels that restrictions.pools select on"
  (include "nodeward.poolKeys" . | fromJsonArray) }}
{{- range include "nodeward.accounts" . | fromJson }}
{{- $_ := set $lists (.driver | ternary "driver.labels" .source) .allowed }}
{{- end }}
{{- range $source, $entries := $lists }}
{{- $weight := 0 }}
{{- range $entries }}{{ $weight = add $weight (hasSuffix "*" (toString .) | ternary $prefixWeight 1) }}{{ end }}
{{- if gt $weight $most }}
{{- fail (printf (print
  "There are too many entries in %s. They count as %d keys, with each prefix counted as %d, and the API server's "
  "cost limit for a policy leaves room for %d. List fewer entries.")
  $source $weight $prefixWeight $most) }}
{{- end }}
{{- end }}

{{- $condition := len (include "nodeward.spared" (list . (include "nodeward.unlistedAction" . | default "enforce"))) }}
{{- if gt $condition 40000 }}
{{- fail (printf (print
  "The service accounts in agents and unlisted.except would take %d characters in the policy's match condition, "
  "and the limit is 40000. List fewer service accounts there.")
  $condition) }}
{{- end }}

{{- $note := len (include "nodeward.installation" .) }}
{{- if gt $note 250000 }}
{{- fail (printf (print
  "These values would make the policy's annotation nodeward.io/installation %d characters long, and the limit is "
  "250000. Shorten restrictions, agents, accepted or driver.volumes.")
  $note) }}
{{- end }}
{{- end }}
