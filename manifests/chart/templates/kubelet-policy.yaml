{{- if and .Values.enabled (include "nodeward.holdsKubelets" .) }}
{{- $name := printf "%s-kubelets" (include "nodeward.fullname" .) }}
{{- $labels := include "nodeward.labelsWith" (list . (dict "app.kubernetes.io/component" "policy")) }}
{{- $annotations := include "nodeward.policyAnnotations" (include "nodeward.restrictionsStay" .) }}
{{- $spec := include "nodeward.kubeletPolicySpec" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name | quote }}
  labels: {{- $labels | nindent 4 }}
  annotations:
    {{- $annotations | nindent 4 }}
    {{- include "nodeward.checksum" $spec | nindent 4 }}
spec:
  failurePolicy: Fail
  {{- $spec | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name | quote }}
  labels: {{- $labels | nindent 4 }}
  annotations: {{- $annotations | nindent 4 }}
spec:
  policyName: {{ $name | quote }}
  validationActions: [Deny]
{{- end }}
