{{/*
These conventions apply to all of the chart's named templates:

- A template takes the chart's top-level context, unless its comment says otherwise. If it needs several arguments, it
  takes a dict, in which the top-level context has the key root.
- A template can return only text. So it returns a map or a list as JSON, which the caller parses. It returns a boolean
  as a string that is empty for false.
- Parentheses, as in (.Values.proof).strict, avoid an error when the user has set the outer value to null.
*/}}

{{/* Returns the name of the chart's objects. */}}
{{- define "nodeward.fullname" -}}
{{- $name := .Release.Name -}}
{{- if not (contains "nodeward" $name) -}}
  {{- $name = printf "%s-nodeward" $name -}}
{{- end -}}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{/*
Takes a boolean that defaults to true, and returns a non-empty string unless it is false. An unset value counts as true,
because `helm upgrade --reuse-values` does not add the defaults of a newer chart.
*/}}
{{- define "nodeward.unlessFalse" -}}
{{- if ne (toJson .) "false" }}true{{ end -}}
{{- end }}

{{/* Takes a map, and returns it as JSON without its nulls. Helm drops a null only where the chart has a default. */}}
{{- define "nodeward.withoutNulls" -}}
{{- $map := dict -}}
{{- range $key, $value := . -}}
  {{- $isNull := kindIs "invalid" $value -}}
  {{- if not $isNull -}}
    {{- $_ := set $map $key $value -}}
  {{- end -}}
{{- end -}}
{{- toJson $map -}}
{{- end }}

{{- define "nodeward.selectorLabels" -}}
app.kubernetes.io/name: nodeward
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/*
Takes a dict with root and extra, and renders an object's labels. Neither the extra labels nor commonLabels can replace
the labels that selectors and the commands rely on.
*/}}
{{- define "nodeward.labelsWith" -}}
{{- $chart := .root.Chart -}}
{{- $standard := dict
  "app.kubernetes.io/version" $chart.AppVersion
  "app.kubernetes.io/managed-by" .root.Release.Service
  "helm.sh/chart" (printf "%s-%s" $chart.Name $chart.Version | replace "+" "_" | trunc 63 | trimSuffix "-") -}}
{{- $common := include "nodeward.withoutNulls" .root.Values.commonLabels | fromJson -}}
{{- $extra := include "nodeward.withoutNulls" .extra | fromJson -}}
{{- $reserved := include "nodeward.selectorLabels" .root | fromYaml | merge (dict "nodeward.io/system" "true") -}}
{{- mergeOverwrite $standard $common $extra $reserved | toYaml -}}
{{- end }}

{{/* Renders the labels of an object that needs no extra ones. */}}
{{- define "nodeward.labels" -}}
{{- include "nodeward.labelsWith" (dict "root" . "extra" dict) -}}
{{- end }}

{{/* Returns the name of the scheduled scan's objects. The name of a CronJob may have at most 52 characters. */}}
{{- define "nodeward.scanName" -}}
{{- include "nodeward.fullname" . | trunc 47 | trimSuffix "-" }}-scan
{{- end }}

{{- define "nodeward.image" -}}
{{- $image := .Values.image -}}
{{- if $image.digest -}}
  {{ $image.repository }}@{{ $image.digest }}
{{- else -}}
  {{ $image.repository }}:{{ $image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end }}

{{/*
Returns the service account that labels Nodes for the driver, as JSON. It is nodeward's own in daemonset mode, and the
CSI plugin's in the other modes.
*/}}
{{- define "nodeward.labelingAccount" -}}
{{- $own := dict "name" (include "nodeward.fullname" .) "namespace" .Release.Namespace -}}
{{- eq .Values.mode "daemonset" | ternary $own .Values.driver.serviceAccount | toJson -}}
{{- end }}

{{/*
Returns the name of the ConfigMap that has the sidecar's settings. In sidecar mode the name is fixed, because `nodeward
inject` cannot know the release's name.
*/}}
{{- define "nodeward.settingsName" -}}
{{- eq .Values.mode "sidecar" | ternary "nodeward-settings" (include "nodeward.fullname" .) -}}
{{- end }}

{{/*
Returns the settings that the sidecar and the policies share, as JSON. An unset value is written as empty, because the
sidecar would use Fluid's default for a missing one.
*/}}
{{- define "nodeward.settings" -}}
{{- $labels := dict
  "prefixes" (.Values.driver.labels.prefixes | default list)
  "keys" (.Values.driver.labels.keys | default list)
  "values" .Values.driver.labels.values -}}
{{- $volumes := dict
  "keyAttribute" ""
  "keyPrefix" ""
  "nameAttributes" list
  "pvLabelPrefix" ""
  "extraLabels" list
  "typeAttribute" ""
  "pathAttribute" "" -}}
{{- range $key, $value := .Values.driver.volumes -}}
  {{- if $value -}}
    {{- $_ := set $volumes $key $value -}}
  {{- end -}}
{{- end -}}
{{- $pools := list -}}
{{- range $pool := .Values.restrictions.pools -}}
  {{- $pools = append $pools (include "nodeward.withoutNulls" $pool | fromJson) -}}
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
If this chart is a subchart, returns the key of its values in the top chart's values, with dots between nested keys.
The path of a subchart's templates is TOP/charts/KEY/templates, where KEY is its name or its alias.
*/}}
{{- define "nodeward.valuesKey" -}}
{{- .Template.BasePath | trimSuffix "/templates" | splitList "/charts/" | rest | join "." -}}
{{- end }}

{{/* Returns what the nodeward commands need to know about the release, as JSON. */}}
{{- define "nodeward.installation" -}}
{{- $actions := dict -}}
{{- $entries := dict -}}
{{- range $username, $account := include "nodeward.accounts" . | fromJson -}}
  {{- $_ := set $actions $username $account.action -}}
  {{- if not $account.driver -}}
    {{- $_ := set $entries $username (pick $account "name" "profile") -}}
  {{- end -}}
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
  "holdsKubelets" (not (empty (include "nodeward.restrictsKubelets" .)))
  "settings" (include "nodeward.settings" . | fromJson)
  | toJson -}}
{{- end }}

{{/*
Returns a non-empty string if the driver's permissions come from another chart. They outlive this release, so the
policies that restrict them must stay after an uninstall.
*/}}
{{- define "nodeward.driverPoliciesStay" -}}
{{- if and (include "nodeward.driverEnforced" .) (eq .Values.mode "policyOnly") }}true{{ end -}}
{{- end }}

{{/*
Returns a non-empty string if the policy for Nodes must stay after an uninstall. It must whenever it restricts
permissions that come from another chart.
*/}}
{{- define "nodeward.policyStays" -}}
{{- $enforcesAnAgent := false -}}
{{- range $account := include "nodeward.accounts" . | fromJson -}}
  {{- if and (not $account.driver) (eq $account.action "enforce") -}}
    {{- $enforcesAnAgent = true -}}
  {{- end -}}
{{- end -}}
{{- $enforcesUnlisted := eq (include "nodeward.unlistedAction" .) "enforce" -}}
{{- /* The commands find the policy for objects through an annotation of the policy for Nodes. */ -}}
{{- $enforcesObjects := (include "nodeward.objects" . | fromJson).enforce -}}
{{- /* The policy records the values, and an uninstall during an incident must not lose them. */ -}}
{{- $isIncident := .Values.auditOnly -}}
{{- if or (include "nodeward.driverPoliciesStay" .) $enforcesAnAgent $enforcesUnlisted $enforcesObjects $isIncident -}}
  true
{{- end -}}
{{- end }}

{{/*
Takes a dict with root, and with the suffix of a policy's name. Returns a non-empty string if that policy is in the
cluster and marked to be kept. If the chart stopped rendering such a policy, Helm would leave it in place, and it would
go on denying. So the chart renders it empty and unmarked, and the next upgrade deletes it.
*/}}
{{- define "nodeward.isKept" -}}
{{- $name := print (include "nodeward.fullname" .root) .suffix -}}
{{- lookup "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "" $name
  | dig "metadata" "annotations" "helm.sh/resource-policy" "" -}}
{{- end }}

{{/*
Takes a dict with keep, which says whether a policy stays after an uninstall, and renders the policy's annotations. The
sync wave makes Argo CD apply the policy before the RBAC objects.
*/}}
{{- define "nodeward.policyAnnotations" -}}
argocd.argoproj.io/sync-wave: "-1"
{{- if .keep }}
argocd.argoproj.io/sync-options: Delete=false,Prune=false
helm.sh/resource-policy: keep
{{- end }}
{{- end }}
