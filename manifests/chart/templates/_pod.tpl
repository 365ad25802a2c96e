{{/* These templates are shared by the DaemonSet's pod, the pod of `helm test` and the scheduled scan's pod. */}}

{{/* Renders the fields that all three pods have. */}}
{{- define "nodeward.commonPodFields" -}}
automountServiceAccountToken: false
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range $secret := . }}
  {{- if kindIs "string" $secret }}
  - name: {{ quote $secret }}
  {{- else }}
  - name: {{ quote $secret.name }}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Renders the fields of a pod that runs as the sidecar does. */}}
{{- define "nodeward.podSpec" -}}
serviceAccountName: {{ (include "nodeward.labelingAccount" . | fromJson).name | quote }}
{{ include "nodeward.commonPodFields" . }}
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

{{/* Renders the image and the resources of a container that runs as the sidecar does. */}}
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
{{- range $requestsOrLimits, $quantities := . }}
  {{- $kept := dict }}
  {{- range $name, $quantity := $quantities }}
    {{- $isUnset := has (toJson $quantity) (list "null" `""`) }}
    {{- if not $isUnset }}
      {{- $_ := set $kept $name $quantity }}
    {{- end }}
  {{- end }}
  {{- if $kept }}
    {{- $_ := set $resources $requestsOrLimits $kept }}
  {{- end }}
{{- end }}
{{- with $resources }}
resources: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Renders the securityContext of a container that needs no privileges. */}}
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
