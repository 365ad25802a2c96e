{{- define "nodeward.fullname" -}}
{{- $name := contains "nodeward" .Release.Name | ternary .Release.Name (printf "%s-nodeward" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{/*
Takes a boolean that defaults to true, and returns a non-empty string unless it is false. An unset value counts as true,
because `helm upgrade --reuse-values` does not add the defaults of a newer chart.
*/}}
{{- define "nodeward.unlessFalse" -}}
{{- if ne (toJson .) "false" }}true{{ end -}}
{{- end }}

{{/* Returns a map without its nulls, as JSON. Helm itself drops a null only where the chart has a default. */}}
{{- define "nodeward.withoutNulls" -}}
{{- $map := dict -}}
{{- range $key, $value := . }}{{ if not (kindIs "invalid" $value) }}{{ $_ := set $map $key $value }}{{ end }}{{ end -}}
{{- toJson $map -}}
{{- end }}

{{- define "nodeward.selectorLabels" -}}
app.kubernetes.io/name: nodeward
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/*
Takes (list $ EXTRA), and renders an object's labels. Neither EXTRA nor commonLabels can replace the labels that
selectors and the commands rely on.
*/}}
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

{{/* Returns the name of the scheduled scan's objects. The name of a CronJob may have at most 52 characters. */}}
{{- define "nodeward.scanName" -}}
{{- include "nodeward.fullname" . | trunc 47 | trimSuffix "-" }}-scan
{{- end }}

{{- define "nodeward.image" -}}
{{- with .Values.image -}}
{{- if .digest }}{{ .repository }}@{{ .digest }}
{{- else }}{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}
{{- end -}}
{{- end -}}
{{- end }}

{{/*
Returns the service account that patches Nodes for the driver, as JSON. It is nodeward's own in daemonset mode, and the
CSI plugin's in the other modes.
*/}}
{{- define "nodeward.servingAccount" -}}
{{- $own := dict "name" (include "nodeward.fullname" .) "namespace" .Release.Namespace -}}
{{- eq .Values.mode "daemonset" | ternary $own .Values.driver.serviceAccount | toJson -}}
{{- end }}

{{/* In sidecar mode the ConfigMap has a fixed name, because `nodeward inject` cannot know the release's name. */}}
{{- define "nodeward.settingsName" -}}
{{- eq .Values.mode "sidecar" | ternary "nodeward-settings" (include "nodeward.fullname" .) -}}
{{- end }}

{{/*
Returns the settings that the sidecar and the policies share, as JSON. An unset value is written as empty, because the
sidecar would use Fluid's default for a missing one.
*/}}
{{- define "nodeward.settings" -}}
{{- $labels := dict "prefixes" (.Values.driver.labels.prefixes | default list)
  "keys" (.Values.driver.labels.keys | default list) "values" .Values.driver.labels.values -}}
{{- $volumes := dict "keyAttribute" "" "keyPrefix" "" "nameAttributes" list "pvLabelPrefix" "" "extraLabels" list
  "typeAttribute" "" "pathAttribute" "" -}}
{{- range $key, $value := .Values.driver.volumes -}}
{{- if $value -}}
{{- $_ := set $volumes $key $value -}}
{{- end -}}
{{- end -}}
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

{{/* Returns what the nodeward commands need to know about the release, as JSON. */}}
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

{{/*
Returns a non-empty string if the driver's permissions come from another chart. They outlive this release, so the
policies that restrict them must stay after an uninstall.
*/}}
{{- define "nodeward.restrictionsStay" -}}
{{- if and (include "nodeward.driverEnforced" .) (eq .Values.mode "policyOnly") }}true{{ end -}}
{{- end }}

{{/*
Returns a non-empty string if the policy for Nodes must stay after an uninstall. It must whenever it restricts
permissions that come from another chart.
*/}}
{{- define "nodeward.policyStays" -}}
{{- include "nodeward.restrictionsStay" . -}}
{{- range include "nodeward.accounts" . | fromJson -}}
{{- if and (not .driver) (eq .action "enforce") }}true{{ end -}}
{{- end -}}
{{- if eq (include "nodeward.unlistedAction" .) "enforce" }}true{{ end -}}
{{- /* The policy records the values, and an uninstall during an incident must not lose them. */ -}}
{{- if .Values.auditOnly }}true{{ end -}}
{{- /* The commands find the policy for objects through an annotation of this policy. */ -}}
{{- if (include "nodeward.objects" . | fromJson).enforce }}true{{ end -}}
{{- end }}

{{/*
Takes (list $ SUFFIX), and returns a non-empty string if that policy is in the cluster and marked to be kept. If the
chart stopped rendering such a policy, Helm would leave it in place, and it would go on denying. So the chart renders it
empty and unmarked, and the next upgrade deletes it.
*/}}
{{- define "nodeward.isKept" -}}
{{- $name := print (include "nodeward.fullname" (index . 0)) (index . 1) -}}
{{- lookup "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "" $name
  | dig "metadata" "annotations" "helm.sh/resource-policy" "" -}}
{{- end }}

{{/*
Takes whether the policy stays after an uninstall, and renders its annotations. The sync wave makes Argo CD apply the
policy before the RBAC objects.
*/}}
{{- define "nodeward.policyAnnotations" -}}
argocd.argoproj.io/sync-wave: "-1"
{{- if . }}
argocd.argoproj.io/sync-options: Delete=false,Prune=false
helm.sh/resource-policy: keep
{{- end }}
{{- end }}
