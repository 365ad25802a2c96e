{{- define "nodeward.kubeletLiterals" -}}
{{ include "nodeward.literal" (list "confineKubelets" (.Values.restrictions.confineKubelets | default false) "") }}
{{ include "nodeward.labelLiterals" (list . (include "nodeward.frozenPoolKeys" .)) }}
{{- end }}

{{- if and .Values.enabled (include "nodeward.holdsKubelets" .) }}
{{- $annotations := include "nodeward.policyAnnotations" (include "nodeward.restrictionsStay" .) | fromYaml }}
{{- include "nodeward.policy" (dict "root" . "policy" "kubelets" "annotations" $annotations "literals" (include "nodeward.kubeletLiterals" .)) }}
{{- end }}
