{{- if .Values.enabled }}
{{- $usernames := include "nodeward.usernames" (list . "audit") | fromJsonArray }}
{{- $spared := include "nodeward.spared" (list . "audit") | fromJsonArray }}
{{- if or $usernames $spared }}
{{- include "nodeward.policy" (dict "root" . "policy" "audit" "usernames" $usernames "spared" $spared
  "literals" (include "nodeward.accountLiterals" (list . "audit"))) }}
{{- end }}
{{- end }}
