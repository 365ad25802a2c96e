{{- if .Values.enabled }}
{{- with include "nodeward.usernames" (list . "audit") | fromJsonArray }}
{{- include "nodeward.policy" (dict "root" $ "policy" "audit" "usernames" . "literals" (include "nodeward.accountLiterals" (list $ "audit"))) }}
{{- end }}
{{- end }}
