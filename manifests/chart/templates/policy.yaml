{{- if .Values.enabled }}
{{- $name := include "nodeward.fullname" . }}
{{- $settings := include "nodeward.settings" . | fromJson }}
{{- $rules := include "nodeward.rules" $settings }}
{{- $component := dict "app.kubernetes.io/component" "policy" }}
{{- $driver := .Values.driver.serviceAccount }}
{{- /* nodeward's own account is covered in every mode, since a change of mode updates the policy before it removes that account's rights. */}}
{{- $accounts := list
  (printf "system:serviceaccount:%s:%s" .Release.Namespace $name)
  (printf "system:serviceaccount:%s:%s" $driver.namespace $driver.name) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name | quote }}
  labels: {{- include "nodeward.labelsWith" (list . $component) | nindent 4 }}
  annotations:
    {{- include "nodeward.policyAnnotations" . | nindent 4 }}
    # For `nodeward check`.
    nodeward.io/installation: {{ dict "mode" .Values.mode "namespace" .Release.Namespace "driverAccount" $driver "stateDir" (clean .Values.stateDir) "confineKubelets" .Values.restrictions.confineKubelets "settings" $settings | toJson | quote }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: ["*"]
        resources: [nodes, nodes/*]
  matchConditions:
    # The API server converts both Nodes once to match a policy, and three times
    # more to validate. So a write that passes every rule is not matched at all.
    # This expression is generated from the rules below, and adds none of its own.
    - name: confined-account-may-break-a-rule
      expression: |-
        request.userInfo.username in {{ toJson $accounts }} && !(
        {{- include "nodeward.cel.passesEveryRule" (fromYaml $rules) | nindent 8 }})
  {{- $rules | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name | quote }}
  labels: {{- include "nodeward.labelsWith" (list . $component) | nindent 4 }}
  annotations: {{- include "nodeward.policyAnnotations" . | nindent 4 }}
spec:
  policyName: {{ $name | quote }}
  validationActions: [Deny]
{{- end }}
