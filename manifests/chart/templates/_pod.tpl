{{/* These templates are shared by the DaemonSet's pod, the pod of `helm test` and the scheduled scan's pod. */}}

{{- define "nodeward.podBasics" -}}
automountServiceAccountToken: false
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ kindIs "string" . | ternary (dict "name" .) . | dig "name" "" | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Renders the fields of a pod that runs as the sidecar does. */}}
{{- define "nodeward.podSpec" -}}
serviceAccountName: {{ (include "nodeward.servingAccount" . | fromJson).name | quote }}
{{ include "nodeward.podBasics" . }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
  {{- with .Values.seLinuxOptions }}
  seLinuxOptions: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{- include "nodeward.withoutNulls" . | fromJson | toYaml | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.affinity }}
affinity: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "nodeward.container" -}}
{{ include "nodeward.containerImage" . }}
{{- include "nodeward.resources" .Values.resources }}
{{- end }}

{{- define "nodeward.containerImage" -}}
image: {{ include "nodeward.image" . | quote }}
{{- with .Values.image.pullPolicy }}
imagePullPolicy: {{ . }}
{{- end }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* Takes a value such as .Values.resources, and renders it without the quantities that have been unset. */}}
{{- define "nodeward.resources" -}}
{{- $resources := dict }}
{{- range $kind, $quantities := . }}
{{- range $name, $quantity := $quantities }}
{{- if not (has (toJson $quantity) (list "null" `""`)) -}}
{{- $_ := set $resources $kind (set (get $resources $kind | default dict) $name $quantity) -}}
{{- end }}
{{- end }}
{{- end }}
{{- with $resources }}
resources: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "nodeward.unprivileged" -}}
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
{{- end }}

{{- define "nodeward.tokenMount" -}}
- name: token
  mountPath: /var/run/secrets/kubernetes.io/serviceaccount
  readOnly: true
{{- end }}

{{- define "nodeward.tokenVolume" -}}
- name: token
  projected:
    sources:
      # Do not use 3607 seconds, as the automounted token does. The API server extends such a token to a year.
      - serviceAccountToken:
          path: token
          expirationSeconds: 3600
      - configMap:
          name: kube-root-ca.crt
          items:
            - {key: ca.crt, path: ca.crt}
{{- end }}
