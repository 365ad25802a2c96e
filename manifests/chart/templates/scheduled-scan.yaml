{{- if and .Values.enabled (.Values.scheduledScan).enabled }}
{{- $name := include "nodeward.scanName" . }}
{{- $scan := .Values.scheduledScan }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nodeward.labels" . | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name | quote }}
  labels: {{- include "nodeward.labels" . | nindent 4 }}
rules: {{- (.Files.Get "files/reader.yaml" | fromYaml).rules | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name | quote }}
  labels: {{- include "nodeward.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ $name | quote }}
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nodeward.labels" . | nindent 4 }}
spec:
  {{- /* `helm upgrade --reuse-values` does not add the defaults of a newer chart. */}}
  schedule: {{ $scan.schedule | default "17 * * * *" | quote }}
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      # A second attempt would find the same.
      backoffLimit: 0
      # A pod that cannot start would otherwise block all later scans, without failing.
      activeDeadlineSeconds: 900
      template:
        metadata:
          {{- /* The name label differs from the DaemonSet's, which would otherwise adopt this pod and delete it. */}}
          {{- $labels := include "nodeward.labels" . | fromYaml }}
          labels: {{- set $labels "app.kubernetes.io/name" "nodeward-scan" | toYaml | nindent 12 }}
        spec:
          serviceAccountName: {{ $name | quote }}
          {{- include "nodeward.commonPodFields" . | nindent 10 }}
          restartPolicy: Never
          securityContext:
            seccompProfile:
              type: RuntimeDefault
          {{- with $scan.nodeSelector }}
          nodeSelector: {{- include "nodeward.withoutNulls" . | fromJson | toYaml | nindent 12 }}
          {{- end }}
          {{- with $scan.tolerations }}
          tolerations: {{- toYaml . | nindent 12 }}
          {{- end }}
          containers:
            - name: scan
              {{- include "nodeward.containerImage" . | nindent 14 }}
              {{- include "nodeward.resources" $scan.resources | indent 14 }}
              args: [scan, {{ printf "--require-release=%s" .Release.Name | quote }}]
              securityContext: {{- include "nodeward.unprivileged" . | nindent 16 }}
              volumeMounts: {{- include "nodeward.tokenMount" . | nindent 16 }}
          volumes: {{- include "nodeward.tokenVolume" . | nindent 12 }}
{{- end }}
