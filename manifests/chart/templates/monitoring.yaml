{{- if .Values.enabled }}
{{- $name := include "nodeward.fullname" . }}
{{- if and ((.Values.monitoring).podMonitor).enabled (include "nodeward.runsSidecar" .) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nodeward.labelsWith" (dict "root" . "extra" .Values.monitoring.podMonitor.labels) | nindent 4 }}
spec:
  namespaceSelector:
    matchNames: [{{ (include "nodeward.labelingAccount" . | fromJson).namespace | quote }}]
  selector:
    matchLabels:
      nodeward.io/sidecar: "true"
  podMetricsEndpoints:
    - port: nodeward-http
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: node
        - replacement: nodeward
          targetLabel: app
{{- end }}
{{- if ((.Values.monitoring).rules).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nodeward.labelsWith" (dict "root" . "extra" .Values.monitoring.rules.labels) | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace "RELEASE" $name | nindent 2 }}
  {{- if (.Values.scheduledScan).enabled }}
  {{- .Files.Get "files/scan-alerts.yaml" | replace "NAMESPACE" .Release.Namespace
    | replace "CRONJOB" (include "nodeward.scanName" .) | nindent 4 }}
  {{- end }}
{{- end }}
{{- $dashboard := (.Values.monitoring).dashboard | default dict }}
{{- if $dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-dashboard" $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  {{- $extraLabels := merge (dict) ($dashboard.labels | default dict) (dict "grafana_dashboard" "1") }}
  labels: {{- include "nodeward.labelsWith" (dict "root" . "extra" $extraLabels) | nindent 4 }}
data:
  nodeward.json: |
    {{- .Files.Get "files/dashboard.json" | replace "RELEASE" $name | trim | nindent 4 }}
{{- end }}
{{- end }}
