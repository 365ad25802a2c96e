{{- if .Values.enabled }}
{{- $enforced := dict "root" . "action" "enforce" }}
{{- $annotations := include "nodeward.policyAnnotations" (dict "keep" (include "nodeward.policyStays" .)) | fromYaml }}
{{- include "nodeward.policy" (dict
  "root" .
  "policy" "enforce"
  "usernames" (include "nodeward.usernames" $enforced | fromJsonArray)
  "exempt" (include "nodeward.exemptUsernames" $enforced | fromJsonArray)
  "literals" (include "nodeward.accountLiterals" $enforced)
  "annotations" $annotations
  "installation" (include "nodeward.installation" .)) }}
{{- end }}
