{{- if .Values.enabled }}
{{- $inAudit := dict "root" . "action" "audit" }}
{{- $usernames := include "nodeward.usernames" $inAudit | fromJsonArray }}
{{- if or $usernames (eq (include "nodeward.unlistedAction" .) "audit") }}
  {{- include "nodeward.policy" (dict
    "root" .
    "policy" "audit"
    "usernames" $usernames
    "exempt" (include "nodeward.exemptUsernames" $inAudit | fromJsonArray)
    "literals" (include "nodeward.accountLiterals" $inAudit)) }}
{{- end }}
{{- end }}
