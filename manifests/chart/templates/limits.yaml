{{- /*
Refuses values whose policy the API server would reject, or could not evaluate within
its cost limit. Helm creates the RBAC first, so a rejected policy would leave it
unconfined. _policy.tpl checks the length of each variable. This file renders nothing.
*/ -}}
{{- if .Values.enabled }}
{{- $most := 600 }}
{{- $prefixWeight := 20 }}
{{- $lists := dict "driver.labels.values" .Values.driver.labels.values "the labels that restrictions.pools select on" (include "nodeward.poolKeys" . | fromJsonArray) }}
{{- range include "nodeward.accounts" . | fromJson }}
{{- $_ := set $lists (.driver | ternary "driver.labels" .source) .allowed }}
{{- end }}
{{- range $source, $entries := $lists }}
{{- $weight := 0 }}
{{- range $entries }}{{ $weight = add $weight (hasSuffix "*" (toString .) | ternary $prefixWeight 1) }}{{ end }}
{{- if gt $weight $most }}
{{- fail (printf "%s: these count as %d keys, with each prefix as %d, and the API server's cost limit leaves room for %d: list fewer" $source $weight $prefixWeight $most) }}
{{- end }}
{{- end }}

{{- $condition := len (include "nodeward.spared" (list . (include "nodeward.unlistedAction" . | default "enforce"))) }}
{{- if gt $condition 40000 }}
{{- fail (printf "the accounts that `unlisted` spares would take %d characters, and the policy's condition has room for 40000: list fewer in agents and unlisted.except" $condition) }}
{{- end }}

{{- $note := len (include "nodeward.installation" .) }}
{{- if gt $note 250000 }}
{{- fail (printf "the policy's annotation nodeward.io/installation would have %d characters, and has room for 250000: shorten restrictions, agents, accepted or driver.volumes" $note) }}
{{- end }}
{{- end }}
