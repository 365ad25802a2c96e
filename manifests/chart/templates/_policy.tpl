{{/*
These templates render the admission policies from the CEL in files/policy. The chart's values enter a policy only as
JSON, whose strings, lists and maps are also CEL literals. A value can therefore never run as code.
*/}}

{{/* Takes (list NAME VALUE FIX), and renders a policy variable. FIX is the advice to give if VALUE is too long. */}}
{{- define "nodeward.literal" -}}
{{- $name := index . 0 }}{{ $json := index . 1 | toPrettyJson -}}
{{- if gt (len $json) 100000 -}}
{{- fail (printf (print
  "These values would make the policy's variable %s %d characters long, and the API server accepts at most "
  "100000. To make it fit, %s.")
  $name (len $json) (index . 2)) -}}
{{- end -}}
- name: {{ $name }}
  expression: |- {{- $json | nindent 4 }}
{{- end }}

{{/* Returns the keys of the labels that restrictions.pools select on, as a JSON list. */}}
{{- define "nodeward.poolKeys" -}}
{{- $keys := dict -}}
{{- range .Values.restrictions.pools -}}
{{- range $key, $_ := .nodeSelector -}}
{{- $_ := set $keys $key true -}}
{{- end -}}
{{- end -}}
{{- keys $keys | sortAlpha | toJson -}}
{{- end }}

{{/*
Returns the pools' label keys that a kubelet may not change, as a JSON list. It leaves out the labels that a kubelet
must be able to update when it registers its Node or a CSI driver.
*/}}
{{- define "nodeward.frozenPoolKeys" -}}
{{- $keys := list -}}
{{- range include "nodeward.poolKeys" . | fromJsonArray -}}
{{- if not (regexMatch (print "^(topology[.].*|(.*[.])?beta[.]kubernetes[.]io/.*|"
  "kubernetes[.]io/(hostname|os|arch)|node[.]kubernetes[.]io/(instance-type|windows-build))$") .) -}}
{{- $keys = append $keys . -}}
{{- end -}}
{{- end -}}
{{- toJson $keys -}}
{{- end }}

{{/* Takes (list $ POOL_KEYS), and renders the variables for the driver's labels and for the limits on them. */}}
{{- define "nodeward.labelLiterals" -}}
{{- $ := index . 0 -}}
{{- $restrictions := (include "nodeward.settings" $ | fromJson).restrictions -}}
{{- $pools := list -}}
{{- range $restrictions.pools -}}
{{- $pools = append $pools (dict "nodeSelector" .nodeSelector
  "restrictions" (include "nodeward.restrictionsText" . | fromJson)) -}}
{{- end -}}
{{ include "nodeward.literal" (list "driverLabels" (include "nodeward.driverLabels" $ | fromJson)
  "shorten driver.labels") }}
{{ include "nodeward.literal" (list "poolKeys" (index . 1 | fromJsonArray)
  "select restrictions.pools on fewer labels") }}
{{ include "nodeward.literal" (list "restrictions" (include "nodeward.restrictionsText" $restrictions | fromJson)
  "shorten restrictions.allowedLabels") }}
{{ include "nodeward.literal" (list "pools" $pools "list fewer restrictions.pools, or fewer allowedLabels in them") }}
{{- end }}

{{/*
Takes restrictions, and returns the limits that are set as JSON. Each is text in the form of the Node's annotation, so
that the policy parses both in the same way.
*/}}
{{- define "nodeward.restrictionsText" -}}
{{- $text := dict -}}
{{- if hasKey . "maxLabels" }}{{ $_ := set $text "maxLabels" (int .maxLabels | toString) }}{{ end -}}
{{- if hasKey . "allowedLabels" }}{{ $_ := set $text "allowedLabels" (join "," .allowedLabels) }}{{ end -}}
{{- toJson $text -}}
{{- end }}

{{/* Takes (list $ ACTION), and renders the variables that describe the service accounts with this action. */}}
{{- define "nodeward.accountLiterals" -}}
{{- $ := index . 0 }}{{ $action := index . 1 -}}
{{- $profiles := dict }}{{ $drivers := list }}{{ $agents := dict }}{{ $sources := dict -}}
{{- range $username, $account := include "nodeward.accounts" $ | fromJson -}}
{{- if eq $account.action $action -}}
{{- $_ := set $profiles $username $account.allowed -}}
{{- if $account.driver -}}
{{- $drivers = append $drivers $username -}}
{{- else -}}
{{- $_ := set $agents $username (pick $account "name" "profile" "allow") -}}
{{- end -}}
{{- $_ := set $sources $username
  ($account.driver | ternary "driver.labels" (print $account.source (empty $account.allow | ternary "" ".allow"))) -}}
{{- end -}}
{{- end -}}
{{ include "nodeward.literal" (list "profiles" $profiles "list fewer agents, or fewer keys") }}
{{- $unlisted := eq (include "nodeward.unlistedAction" $) $action
  | ternary (include "nodeward.profile" (list $ "unlisted" "own-node") | fromJson).allow dict }}
{{ include "nodeward.literal" (list "unlistedProfile" (include "nodeward.allowed" $unlisted | fromJsonArray) "") }}
{{ include "nodeward.literal" (list "driverAccounts" $drivers "shorten driver.serviceAccount") }}
{{ include "nodeward.labelLiterals" (list $ (include "nodeward.poolKeys" $)) }}
{{ include "nodeward.literal" (list "sources" $sources "list fewer agents") }}
{{- if eq $action "audit" }}
{{ include "nodeward.literal" (list "agents" $agents "list fewer agents, or fewer keys") }}
{{- end }}
{{- end }}

{{/*
Renders one policy of files/policy/index.yaml, and its binding. It takes a dict with root, policy (the key in
index.yaml) and literals (the variables for the values). These keys are optional: usernames (the service accounts to
match), spared (those that are exempt from `unlisted`), rules (the resources to match), annotations, and note (the
description of the release that the commands read).
*/}}
{{- define "nodeward.policy" -}}
{{- $shape := get (.root.Files.Get "files/policy/index.yaml" | fromYaml) .policy -}}
{{- $name := print (include "nodeward.fullname" .root) $shape.suffix -}}
{{- $labels := include "nodeward.labelsWith" (list .root (dict "app.kubernetes.io/component" "policy")) -}}
{{- $spec := include "nodeward.policySpec" (set . "shape" $shape) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name | quote }}
  labels: {{- $labels | nindent 4 }}
  annotations:
    {{- with .annotations }}{{ toYaml . | nindent 4 }}{{ end }}
    # `nodeward scan` and `nodeward check` read the nodeward.io annotations.
    {{- include "nodeward.checksum" $spec | nindent 4 }}
    {{- with .note }}
    nodeward.io/installation: {{ quote . }}
    {{- /*
    An object's annotations are limited to 256 KiB in all. If the values do not fit, they are left out, and `nodeward
    scan` asks the user for them.
    */}}
    {{- $values := omit $.root.Values "global" | toJson }}
    {{- if lt (add (len .) (len $values)) 250000 }}
    nodeward.io/values: {{ quote $values }}
    {{- end }}
    {{- end }}
spec:
  {{- $spec | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name | quote }}
  labels: {{- $labels | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  policyName: {{ $name | quote }}
  validationActions: [{{ join ", " $shape.validationActions }}]
  {{- /* The API server's defaults are spelled out, because GitOps tools would show them as drift. */}}
  {{- $defaults := dict "matchPolicy" "Equivalent" "namespaceSelector" dict "objectSelector" dict }}
  matchResources: {{- mergeOverwrite $defaults $shape.bindingMatch | toYaml | nindent 4 }}
{{- end }}

{{/* Renders a policy's spec. It spells out the API server's defaults, which GitOps tools would show as drift. */}}
{{- define "nodeward.policySpec" -}}
failurePolicy: {{ .shape.failurePolicy }}
matchConstraints:
  matchPolicy: Equivalent
  namespaceSelector: {}
  objectSelector: {}
  resourceRules:
    {{- range .rules | default (list (dict "group" "" "version" "v1" "resources" .shape.resources)) }}
    - apiGroups: [{{ quote .group }}]
      apiVersions: [{{ quote .version }}]
      operations: {{ toJson $.shape.operations }}
      resources: {{ toJson .resources }}
      scope: "*"
    {{- end }}
matchConditions:
{{- include "nodeward.files" (list .root (empty .spared | ternary .shape.matchConditions .shape.unlistedConditions))
  | replace "ACCOUNTS" (toPrettyJson .usernames | indent 6 | trim)
  | replace "OTHERS" (toPrettyJson .spared | indent 6 | trim) -}}
variables:
  # These first entries contain the chart's values.
  {{- .literals | nindent 2 }}
{{ include "nodeward.files" (list .root .shape.variables) }}
validations:
{{- include "nodeward.files" (list .root .shape.validations) }}
{{- with .shape.auditAnnotations }}
auditAnnotations:
{{- include "nodeward.files" (list $.root .) }}
{{- end }}
{{- end }}

{{/*
Takes (list $ NAMES), and renders those files of files/policy as the items of a list. Wrapping `variables` in dyn()
changes no result, but keeps API servers before 1.34 from crashing: see docs/concepts.md.
*/}}
{{- define "nodeward.files" -}}
{{- $files := (index . 0).Files -}}
{{- range index . 1 }}
{{ $files.Get (printf "files/policy/%s.yaml" .) | replace "variables." "dyn(variables)." | trim | indent 2 }}
{{ end -}}
{{- end }}

{{/*
Takes a policy's spec as YAML, and renders its checksum. With the checksum, `nodeward check` can tell a policy that
someone has edited from the policy of another release.
*/}}
{{- define "nodeward.checksum" -}}
{{- $spec := fromYaml . }}{{ $lines := list -}}
{{- range $spec.variables }}{{ $lines = concat $lines (list .name .expression) }}{{ end -}}
{{- range $spec.validations }}{{ $lines = append $lines .expression }}{{ end -}}
{{- range $spec.auditAnnotations }}{{ $lines = concat $lines (list .key .valueExpression) }}{{ end -}}
nodeward.io/checksum: {{ join "\n" $lines | sha256sum | quote }}
{{- end }}
