{{- /* Renders the variables of the policy for kubelets that contain the chart's values. */ -}}
{{- define "nodeward.kubeletLiterals" -}}
{{- $confineKubelets := .Values.restrictions.confineKubelets | default false -}}
{{- $poolKeys := include "nodeward.protectedPoolKeys" . | fromJsonArray -}}
{{ include "nodeward.literal" (dict "name" "confineKubelets" "value" $confineKubelets) }}
{{ include "nodeward.labelLiterals" (dict "root" . "poolKeys" $poolKeys) }}
{{- end }}

{{- if .Values.enabled }}
{{- $isNeeded := include "nodeward.restrictsKubelets" . }}
{{- if or $isNeeded (include "nodeward.isKept" (dict "root" . "suffix" "-kubelets")) }}
  {{- $keep := include "nodeward.driverPoliciesStay" . }}
  {{- include "nodeward.policy" (dict
    "root" .
    "policy" "kubelets"
    "literals" (include "nodeward.kubeletLiterals" .)
    "matchesNothing" (not $isNeeded)
    "annotations" (include "nodeward.policyAnnotations" (dict "keep" $keep) | fromYaml)) }}
{{- end }}
{{- end }}
