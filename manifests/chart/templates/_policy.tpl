{{/*
The rules are the files in files/policy. A chart value reaches them only as JSON,
whose strings, lists and maps are CEL literals too, so it stays text.
*/}}

{{/* Takes (list NAME VALUE CURE), and renders a variable. */}}
{{- define "nodeward.literal" -}}
{{- $name := index . 0 }}{{ $json := index . 1 | toPrettyJson -}}
{{- if gt (len $json) 100000 -}}
{{- fail (printf "the policy's variable %s would have %d characters, and the API server takes 100000: %s" $name (len $json) (index . 2)) -}}
{{- end -}}
- name: {{ $name }}
  expression: |- {{- $json | nindent 4 }}
{{- end }}

{{/* The labels that pools select on, in JSON. */}}
{{- define "nodeward.poolKeys" -}}
{{- $keys := dict -}}
{{- range .Values.restrictions.pools }}{{ range $key, $_ := .nodeSelector }}{{ $_ := set $keys $key true }}{{ end }}{{ end -}}
{{- keys $keys | sortAlpha | toJson -}}
{{- end }}

{{/*
Those of them that a kubelet may not change, in JSON. It brings the others up to date when
it, or a CSI driver, registers, and must be let.
*/}}
{{- define "nodeward.frozenPoolKeys" -}}
{{- $keys := list -}}
{{- range include "nodeward.poolKeys" . | fromJsonArray -}}
{{- if not (regexMatch "^(topology[.].*|(.*[.])?beta[.]kubernetes[.]io/.*|kubernetes[.]io/(hostname|os|arch)|node[.]kubernetes[.]io/(instance-type|windows-build))$" .) -}}
{{- $keys = append $keys . -}}
{{- end -}}
{{- end -}}
{{- toJson $keys -}}
{{- end }}

{{/* Takes (list $ POOL_KEYS), and renders the variables that say which labels are the driver's, and what restricts them. */}}
{{- define "nodeward.labelLiterals" -}}
{{- $ := index . 0 -}}
{{- $restrictions := (include "nodeward.settings" $ | fromJson).restrictions -}}
{{- $pools := list -}}
{{- range $restrictions.pools -}}
{{- $pools = append $pools (dict "nodeSelector" .nodeSelector "restrictions" (include "nodeward.restrictionsText" . | fromJson)) -}}
{{- end -}}
{{ include "nodeward.literal" (list "driverLabels" (include "nodeward.driverLabels" $ | fromJson) "shorten driver.labels") }}
{{ include "nodeward.literal" (list "poolKeys" (index . 1 | fromJsonArray) "select restrictions.pools on fewer labels") }}
{{ include "nodeward.literal" (list "restrictions" (include "nodeward.restrictionsText" $restrictions | fromJson) "shorten restrictions.allowedLabels") }}
{{ include "nodeward.literal" (list "pools" $pools "list fewer restrictions.pools, or fewer allowedLabels in them") }}
{{- end }}

{{/* Takes restrictions, and returns those that are set as their annotations would spell them, in JSON. */}}
{{- define "nodeward.restrictionsText" -}}
{{- $text := dict -}}
{{- if hasKey . "maxLabels" }}{{ $_ := set $text "maxLabels" (int .maxLabels | toString) }}{{ end -}}
{{- if hasKey . "allowedLabels" }}{{ $_ := set $text "allowedLabels" (join "," .allowedLabels) }}{{ end -}}
{{- toJson $text -}}
{{- end }}

{{/* Takes (list $ ACTION), and renders the variables that hold the values of the accounts with that action. */}}
{{- define "nodeward.accountLiterals" -}}
{{- $ := index . 0 }}{{ $action := index . 1 -}}
{{- $profiles := dict }}{{ $drivers := list }}{{ $agents := dict }}{{ $sources := dict -}}
{{- range $username, $account := include "nodeward.accounts" $ | fromJson -}}
{{- if eq $account.action $action -}}
{{- $_ := set $profiles $username $account.allowed -}}
{{- if $account.driver }}{{ $drivers = append $drivers $username }}{{ else }}{{ $_ := set $agents $username (pick $account "name" "profile" "allow") }}{{ end -}}
{{- $_ := set $sources $username ($account.driver | ternary "driver.labels" (print $account.source (empty $account.allow | ternary "" ".allow"))) -}}
{{- end -}}
{{- end -}}
{{ include "nodeward.literal" (list "profiles" $profiles "list fewer agents, or fewer keys") }}
{{- $unlisted := eq (include "nodeward.unlistedAction" $) $action | ternary (include "nodeward.profile" (list $ "unlisted" "own-node") | fromJson).allow dict }}
{{ include "nodeward.literal" (list "unlistedProfile" (include "nodeward.allowed" $unlisted | fromJsonArray) "") }}
{{ include "nodeward.literal" (list "driverAccounts" $drivers "shorten driver.serviceAccount") }}
{{ include "nodeward.labelLiterals" (list $ (include "nodeward.poolKeys" $)) }}
{{ include "nodeward.literal" (list "sources" $sources "list fewer agents") }}
{{- if eq $action "audit" }}
{{ include "nodeward.literal" (list "agents" $agents "list fewer agents, or fewer keys") }}
{{- end }}
{{- end }}

{{/*
Renders a policy of files/policy/index.yaml, and its binding. It takes a dict of root, policy, literals and, if
there are any, usernames, those that `unlisted` spares, the rules to match, annotations, and the note for the commands.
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
    # For `nodeward scan` and `nodeward check`.
    {{- include "nodeward.checksum" $spec | nindent 4 }}
    {{- with .note }}
    nodeward.io/installation: {{ quote . }}
    {{- /* The annotations have room for 256 KiB together. Without this one, `nodeward scan` asks for the values. */}}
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

{{/* It spells out the server's defaults, which GitOps tools would show as drift. */}}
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
  | replace "ACCOUNTS" (toPrettyJson .usernames | indent 6 | trim) | replace "OTHERS" (toPrettyJson .spared | indent 6 | trim) -}}
variables:
  # The chart's values.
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
Takes (list $ NAMES), and renders those files of files/policy as the items of a list.
dyn() changes no result, and keeps API servers before 1.34 from crashing: see docs/concepts.md.
*/}}
{{- define "nodeward.files" -}}
{{- $files := (index . 0).Files -}}
{{- range index . 1 }}
{{ $files.Get (printf "files/policy/%s.yaml" .) | replace "variables." "dyn(variables)." | trim | indent 2 }}
{{ end -}}
{{- end }}

{{/* Takes a policy's spec, in YAML. By this sum `nodeward check` tells an edit from another release's rules. */}}
{{- define "nodeward.checksum" -}}
{{- $spec := fromYaml . }}{{ $lines := list -}}
{{- range $spec.variables }}{{ $lines = concat $lines (list .name .expression) }}{{ end -}}
{{- range $spec.validations }}{{ $lines = append $lines .expression }}{{ end -}}
{{- range $spec.auditAnnotations }}{{ $lines = concat $lines (list .key .valueExpression) }}{{ end -}}
nodeward.io/checksum: {{ join "\n" $lines | sha256sum | quote }}
{{- end }}
