{{- define "nodeward.kubeletLiterals" -}}
{{ include "nodeward.literal" (list "confineKubelets" (.Values.restrictions.confineKubelets | default false) "") }}
{{ include "nodeward.labelLiterals" (list . (include "nodeward.frozenPoolKeys" .)) }}
{{- end }}

{{- if and .Values.enabled (or (include "nodeward.holdsKubelets" .) (include "nodeward.isKept" (list . "-kubelets"))) }}
{{- $rules := include "nodeward.holdsKubelets" . | empty
  | ternary (include "nodeward.objectRules" dict | fromJsonArray) list }}
{{- $annotations := include "nodeward.policyAnnotations" (include "nodeward.restrictionsStay" .) | fromYaml }}
{{- include "nodeward.policy" (dict "root" . "policy" "kubelets" "annotations" $annotations "rules" $rules
  "literals" (include "nodeward.kubeletLiterals" .)) }}
{{- end }}
