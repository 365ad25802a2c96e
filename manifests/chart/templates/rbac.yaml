{{- /* Takes (list $ KIND NAME ACCOUNT RULES), and renders a role with its binding. */ -}}
{{- define "nodeward.grant" -}}
{{- $ := index . 0 }}{{ $kind := index . 1 }}{{ $name := index . 2 }}{{ $account := index . 3 }}
{{- $metadata := dict "name" $name "labels" (include "nodeward.labels" $ | fromYaml) }}
{{- /* Events about a Node can only be in the default namespace. */}}
{{- if eq $kind "Role" }}{{ $_ := set $metadata "namespace" "default" }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- index . 4 | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ $account.name | quote }}
    namespace: {{ $account.namespace | quote }}
{{- end }}

{{- if and .Values.enabled (include "nodeward.driverEnabled" .) }}
{{- $name := include "nodeward.fullname" . }}
{{- $grants := include "nodeward.grants" . | fromJson }}
{{- $core := list "" }}
{{- $nodes := dict "apiGroups" $core "resources" (list "nodes") "verbs" (list "get" "watch" "patch") }}
{{- $reads := list (dict "apiGroups" $core "resources" (list "persistentvolumes") "verbs" (list "get")) }}
{{- if (.Values.startupTaint).key }}
{{- $reads = append $reads (dict "apiGroups" (list "storage.k8s.io") "resources" (list "csinodes")
  "verbs" (list "get")) }}
{{- end }}

{{- with get $grants $name }}
{{- include "nodeward.grant" (list $ "ClusterRole" $name .account (.nodes | ternary (prepend $reads $nodes) $reads)) }}
{{- include "nodeward.grant" (list $ "Role" (printf "%s-events" $name) .account
  (list (dict "apiGroups" $core "resources" (list "events") "verbs" (list "create")))) }}
{{- end }}

{{- with get $grants (printf "%s-transitional" $name) }}
{{- /* The role includes watch, because the plugin's old pods may contain the sidecar, which watches its Node. */}}
{{- include "nodeward.grant" (list $ "ClusterRole" (printf "%s-transitional" $name) .account (list $nodes)) }}
{{- end }}

{{- if eq .Values.mode "daemonset" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nodeward.labels" . | nindent 4 }}
automountServiceAccountToken: false
{{- end }}
{{- end }}
