{{- if .Values.enabled }}
{{- $annotations := include "nodeward.policyAnnotations" (include "nodeward.policyStays" .) | fromYaml }}
{{- include "nodeward.policy" (dict "root" . "policy" "enforce" "annotations" $annotations
  "usernames" (include "nodeward.usernames" (list . "enforce") | fromJsonArray)
  "spared" (include "nodeward.spared" (list . "enforce") | fromJsonArray)
  "literals" (include "nodeward.accountLiterals" (list . "enforce"))
  "note" (include "nodeward.installation" .)) }}
{{- end }}
