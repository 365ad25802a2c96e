{{- if and .Values.enabled (include "nodeward.driverEnforced" .) }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ printf "%s-test" (include "nodeward.fullname" . | trunc 58) | quote }}
  namespace: {{ (include "nodeward.labelingAccount" . | fromJson).namespace | quote }}
  {{- /* The name label differs from the DaemonSet's, which would otherwise adopt this pod and delete it. */}}
  {{- $labels := include "nodeward.labels" . | fromYaml }}
  labels: {{- set $labels "app.kubernetes.io/name" "nodeward-test" | toYaml | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  {{- include "nodeward.podSpec" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: probe
      {{- include "nodeward.container" . | nindent 6 }}
      args: [probe]
      securityContext: {{- include "nodeward.unprivileged" . | nindent 8 }}
      volumeMounts: {{- include "nodeward.tokenMount" . | nindent 8 }}
  volumes: {{- include "nodeward.tokenVolume" . | nindent 4 }}
{{- end }}
