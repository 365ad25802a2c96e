{{- if include "nodeward.runsSidecar" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "nodeward.settingsName" . | quote }}
  namespace: {{ (include "nodeward.labelingAccount" . | fromJson).namespace | quote }}
  labels: {{- include "nodeward.labels" . | nindent 4 }}
data:
  settings.yaml: |
    {{- include "nodeward.settings" . | fromJson | toYaml | nindent 4 }}
{{- end }}
