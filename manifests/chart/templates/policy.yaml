{{- if .Values.enabled }}
{{- $name := include "nodeward.fullname" . }}
{{- $labels := include "nodeward.labelsWith" (list . (dict "app.kubernetes.io/component" "policy")) }}
{{- $annotations := include "nodeward.policyAnnotations" (include "nodeward.policyStays" .) }}
{{- $spec := include "nodeward.policySpec" (list . "enforce") }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name | quote }}
  labels: {{- $labels | nindent 4 }}
  annotations:
    {{- $annotations | nindent 4 }}
    # For `nodeward check`.
    {{- include "nodeward.checksum" $spec | nindent 4 }}
    nodeward.io/installation: {{ include "nodeward.installation" . | quote }}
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
