{{- define "nodeward.fullname" -}}
{{- $name := contains "nodeward" .Release.Name | ternary .Release.Name (printf "%s-nodeward" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{/* Takes a switch that is on by default. Unset is on too, since --reuse-values brings no new defaults. */}}
{{- define "nodeward.unlessFalse" -}}
{{- if ne (toJson .) "false" }}true{{ end -}}
{{- end }}

{{/* A map without its nulls, in JSON. Helm itself drops a null only where the chart has a default. */}}
{{- define "nodeward.withoutNulls" -}}
{{- $map := dict -}}
{{- range $key, $value := . }}{{ if not (kindIs "invalid" $value) }}{{ $_ := set $map $key $value }}{{ end }}{{ end -}}
{{- toJson $map -}}
{{- end }}

{{- define "nodeward.selectorLabels" -}}
app.kubernetes.io/name: nodeward
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes (list $ EXTRA). Neither EXTRA nor commonLabels can replace a reserved label. */}}
{{- define "nodeward.labelsWith" -}}
{{- $ := index . 0 -}}
{{- $reserved := include "nodeward.selectorLabels" $ | fromYaml | merge (dict "nodeward.io/system" "true") -}}
{{- $standard := dict
  "app.kubernetes.io/version" $.Chart.AppVersion
  "app.kubernetes.io/managed-by" $.Release.Service
  "helm.sh/chart" (printf "%s-%s" $.Chart.Name $.Chart.Version | replace "+" "_" | trunc 63 | trimSuffix "-") -}}
{{- $common := include "nodeward.withoutNulls" $.Values.commonLabels | fromJson -}}
{{- $extra := include "nodeward.withoutNulls" (index . 1) | fromJson -}}
{{- mergeOverwrite $standard $common $extra $reserved | toYaml -}}
{{- end }}

{{- define "nodeward.labels" -}}
{{- include "nodeward.labelsWith" (list . dict) -}}
{{- end }}

{{- define "nodeward.image" -}}
{{- with .Values.image -}}
{{- if .digest }}{{ .repository }}@{{ .digest }}
{{- else }}{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}
{{- end -}}
{{- end -}}
{{- end }}

{{/* The account whose token the sidecar holds, or the driver itself in policyOnly mode. */}}
{{- define "nodeward.servingAccount" -}}
{{- $own := dict "name" (include "nodeward.fullname" .) "namespace" .Release.Namespace -}}
{{- eq .Values.mode "daemonset" | ternary $own .Values.driver.serviceAccount | toJson -}}
{{- end }}

{{/* `nodeward inject` cannot know the release's name, so its ConfigMap has a fixed one. */}}
{{- define "nodeward.settingsName" -}}
{{- eq .Values.mode "sidecar" | ternary "nodeward-settings" (include "nodeward.fullname" .) -}}
{{- end }}

{{/* What the sidecar and the policies are both built from, in JSON. An unset value is spelled out as empty, since the sidecar would take Fluid's in its place. */}}
{{- define "nodeward.settings" -}}
{{- $labels := dict "prefixes" (.Values.driver.labels.prefixes | default list) "keys" (.Values.driver.labels.keys | default list) "values" .Values.driver.labels.values -}}
{{- $volumes := dict "keyAttribute" "" "keyPrefix" "" "nameAttributes" list "pvLabelPrefix" "" "extraLabels" list "typeAttribute" "" "pathAttribute" "" -}}
{{- range $key, $value := .Values.driver.volumes }}{{ if $value }}{{ $_ := set $volumes $key $value }}{{ end }}{{ end -}}
{{- $pools := list -}}
{{- range .Values.restrictions.pools -}}
{{- $pools = append $pools (include "nodeward.withoutNulls" . | fromJson) -}}
{{- end -}}
{{- dict
  "policyName" (include "nodeward.fullname" .)
  "driver" (dict "name" .Values.driver.name "labels" $labels "volumes" $volumes)
  "restrictions" (set (pick .Values.restrictions "maxLabels" "allowedLabels") "pools" $pools)
  "proof" (dict "interval" ((.Values.proof).interval | default "10m") "strict" ((.Values.proof).strict | default false))
  "mounts" (dict "repair" (include "nodeward.unlessFalse" (.Values.mounts).repair | eq "true"))
  "startupTaint" (dict "key" ((.Values.startupTaint).key | default ""))
  | toJson -}}
{{- end }}

{{/*
If this chart is a subchart, the key of its values in the top chart's values, with dots between nested keys.
The path of a subchart's templates is TOP/charts/KEY/templates, where KEY is its name or its alias.
*/}}
{{- define "nodeward.valuesKey" -}}
{{- .Template.BasePath | trimSuffix "/templates" | splitList "/charts/" | rest | join "." -}}
{{- end }}

{{/* What the commands need to know of the release, in JSON. */}}
{{- define "nodeward.installation" -}}
{{- $actions := dict }}{{ $entries := dict -}}
{{- range $username, $account := include "nodeward.accounts" . | fromJson -}}
{{- $_ := set $actions $username $account.action -}}
{{- if not $account.driver }}{{ $_ := set $entries $username (pick $account "name" "profile") }}{{ end -}}
{{- end -}}
{{- dict
  "mode" .Values.mode
  "namespace" .Release.Namespace
  "releaseName" .Release.Name
  "topChart" (not (include "nodeward.valuesKey" .))
  "valuesKey" (include "nodeward.valuesKey" .)
  "auditOnly" (.Values.auditOnly | default false)
  "driverAccount" .Values.driver.serviceAccount
  "noDriver" (not (include "nodeward.driverEnabled" .))
  "actions" $actions
  "entries" $entries
  "objects" (include "nodeward.objects" . | fromJson)
  "unlisted" (include "nodeward.unlisted" . | fromJson)
  "accepted" (include "nodeward.accepted" . | fromJsonArray)
  "stateDir" (clean .Values.stateDir)
  "confineKubelets" (.Values.restrictions.confineKubelets | default false)
  "holdsKubelets" (not (empty (include "nodeward.holdsKubelets" .)))
  "settings" (include "nodeward.settings" . | fromJson)
  | toJson -}}
{{- end }}

{{/* Not empty if the driver's rights are not this chart's to remove, so that what restricts it stays on uninstall. */}}
{{- define "nodeward.restrictionsStay" -}}
{{- if and (include "nodeward.driverEnforced" .) (eq .Values.mode "policyOnly") }}true{{ end -}}
{{- end }}

{{/* Not empty if the policy confines any such rights, and so stays on uninstall. */}}
{{- define "nodeward.policyStays" -}}
{{- include "nodeward.restrictionsStay" . -}}
{{- range include "nodeward.accounts" . | fromJson }}{{ if and (not .driver) (eq .action "enforce") }}true{{ end }}{{ end -}}
{{- if eq (include "nodeward.unlistedAction" .) "enforce" }}true{{ end -}}
{{- /* It has the record of the values, which an uninstall during an incident must not lose. */ -}}
{{- if .Values.auditOnly }}true{{ end -}}
{{- /* The commands find the objects policy by this one's note. */ -}}
{{- if (include "nodeward.objects" . | fromJson).enforce }}true{{ end -}}
{{- end }}

{{/*
Takes (list $ SUFFIX), and is not empty if that policy is in the cluster and marked to stay. Helm would leave
it denying if it were no longer rendered, so it is emptied instead, and goes with the next upgrade.
*/}}
{{- define "nodeward.isKept" -}}
{{- $name := print (include "nodeward.fullname" (index . 0)) (index . 1) -}}
{{- lookup "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "" $name | dig "metadata" "annotations" "helm.sh/resource-policy" "" -}}
{{- end }}

{{/* Takes whether the policy stays on uninstall. The sync wave puts it before the RBAC under Argo CD. */}}
{{- define "nodeward.policyAnnotations" -}}
argocd.argoproj.io/sync-wave: "-1"
{{- if . }}
argocd.argoproj.io/sync-options: Delete=false,Prune=false
helm.sh/resource-policy: keep
{{- end }}
{{- end }}
