{{- /*
Renders a role with its binding.

  root     The chart's top-level context.
  kind     Role or ClusterRole.
  name     The name of both objects.
  account  The service account that the role is bound to.
  rules    The rules of the role.
*/ -}}
{{- define "nodeward.roleWithBinding" -}}
{{- $metadata := dict "name" .name "labels" (include "nodeward.labels" .root | fromYaml) }}
{{- /* The only Role is for Events about a Node, which can only be in the default namespace. */}}
{{- if eq .kind "Role" }}
  {{- $_ := set $metadata "namespace" "default" }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ .account.name | quote }}
    namespace: {{ .account.namespace | quote }}
{{- end }}

{{- if and .Values.enabled (include "nodeward.driverEnabled" .) }}
{{- $name := include "nodeward.fullname" . }}
{{- $grants := include "nodeward.grants" . | fromJson }}
{{- $coreGroup := list "" }}
{{- $patchNodes := dict "apiGroups" $coreGroup "resources" (list "nodes") "verbs" (list "get" "watch" "patch") }}
{{- $getVolumes := dict "apiGroups" $coreGroup "resources" (list "persistentvolumes") "verbs" (list "get") }}
{{- $getCSINodes := dict "apiGroups" (list "storage.k8s.io") "resources" (list "csinodes") "verbs" (list "get") }}
{{- $createEvents := dict "apiGroups" $coreGroup "resources" (list "events") "verbs" (list "create") }}

{{- with $grant := get $grants $name }}
  {{- $rules := list $getVolumes }}
  {{- if $grant.nodeAccess }}
    {{- $rules = prepend $rules $patchNodes }}
  {{- end }}
  {{- if ($.Values.startupTaint).key }}
    {{- $rules = append $rules $getCSINodes }}
  {{- end }}
  {{- include "nodeward.roleWithBinding"
    (dict "root" $ "kind" "ClusterRole" "name" $name "account" $grant.account "rules" $rules) }}
  {{- $eventsName := printf "%s-events" $name }}
  {{- include "nodeward.roleWithBinding"
    (dict "root" $ "kind" "Role" "name" $eventsName "account" $grant.account "rules" (list $createEvents)) }}
{{- end }}

{{- $transitionalName := printf "%s-transitional" $name }}
{{- with $grant := get $grants $transitionalName }}
  {{- /* The role includes watch, because the plugin's old pods may contain the sidecar, which watches its Node. */}}
  {{- include "nodeward.roleWithBinding"
    (dict "root" $ "kind" "ClusterRole" "name" $transitionalName "account" $grant.account "rules" (list $patchNodes)) }}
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
