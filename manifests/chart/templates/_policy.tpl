{{/*
These templates render the admission policies from the CEL in files/policy. The chart's values enter a policy only as
JSON, whose strings, lists and maps are also CEL literals. A value can therefore never run as code.
*/}}

{{/*
Renders a policy variable whose expression is a literal.

  name    The name of the variable.
  value   Its value.
  advice  What the user should do if the value is too long. Leave it out if the user has no influence on the length.
*/}}
{{- define "nodeward.literal" -}}
{{- $maxLength := 100000 -}}
{{- $json := toPrettyJson .value -}}
{{- if gt (len $json) $maxLength -}}
  {{- fail (printf (print
    "These values would make the policy's variable %s %d characters long, and the API server accepts at most "
    "%d. To make it fit, %s.")
    .name (len $json) $maxLength .advice) -}}
{{- end -}}
- name: {{ .name }}
  expression: |- {{- $json | nindent 4 }}
{{- end }}

{{/* Returns the keys of the labels that restrictions.pools select on, as a sorted JSON list. */}}
{{- define "nodeward.poolKeys" -}}
{{- $keys := dict -}}
{{- range $pool := .Values.restrictions.pools -}}
  {{- range $key, $_ := $pool.nodeSelector -}}
    {{- $_ := set $keys $key true -}}
  {{- end -}}
{{- end -}}
{{- keys $keys | sortAlpha | toJson -}}
{{- end }}

{{/*
Returns the pools' label keys that a kubelet may not change, as a JSON list. It leaves out the labels that a kubelet
must be able to update when it registers its Node or a CSI driver.
*/}}
{{- define "nodeward.protectedPoolKeys" -}}
{{- $kubeletLabels := join "|" (list
  "topology[.].*"
  "(.*[.])?beta[.]kubernetes[.]io/.*"
  "kubernetes[.]io/(hostname|os|arch)"
  "node[.]kubernetes[.]io/(instance-type|windows-build)") -}}
{{- $keys := list -}}
{{- range $key := include "nodeward.poolKeys" . | fromJsonArray -}}
  {{- if not (regexMatch (printf "^(%s)$" $kubeletLabels) $key) -}}
    {{- $keys = append $keys $key -}}
  {{- end -}}
{{- end -}}
{{- toJson $keys -}}
{{- end }}

{{/*
Renders the variables for the driver's labels, and for the limits on them.

  root      The chart's top-level context.
  poolKeys  The pools' label keys that this policy protects.
*/}}
{{- define "nodeward.labelLiterals" -}}
{{- $driverLabels := include "nodeward.driverLabels" .root | fromJson -}}
{{- $restrictions := (include "nodeward.settings" .root | fromJson).restrictions -}}
{{- $clusterWide := include "nodeward.restrictionsAsText" $restrictions | fromJson -}}
{{- $pools := list -}}
{{- range $pool := $restrictions.pools -}}
  {{- $ofPool := include "nodeward.restrictionsAsText" $pool | fromJson -}}
  {{- $pools = append $pools (dict "nodeSelector" $pool.nodeSelector "restrictions" $ofPool) -}}
{{- end -}}
{{ include "nodeward.literal" (dict "name" "driverLabels" "value" $driverLabels
  "advice" "shorten driver.labels") }}
{{ include "nodeward.literal" (dict "name" "poolKeys" "value" .poolKeys
  "advice" "select restrictions.pools on fewer labels") }}
{{ include "nodeward.literal" (dict "name" "restrictions" "value" $clusterWide
  "advice" "shorten restrictions.allowedLabels") }}
{{ include "nodeward.literal" (dict "name" "pools" "value" $pools
  "advice" "list fewer restrictions.pools, or fewer allowedLabels in them") }}
{{- end }}

{{/*
Takes `restrictions` or one of its pools, and returns the limits that are set, as JSON. Each is text in the form of the
Node's annotation, so that the policy parses both in the same way.
*/}}
{{- define "nodeward.restrictionsAsText" -}}
{{- $text := dict -}}
{{- if hasKey . "maxLabels" -}}
  {{- $_ := set $text "maxLabels" (int .maxLabels | toString) -}}
{{- end -}}
{{- if hasKey . "allowedLabels" -}}
  {{- $_ := set $text "allowedLabels" (join "," .allowedLabels) -}}
{{- end -}}
{{- toJson $text -}}
{{- end }}

{{/*
Takes a dict with root and action, and renders the variables that describe the service accounts with this action. The
top of files/policy/account-variables.yaml explains each variable.
*/}}
{{- define "nodeward.accountLiterals" -}}
{{- $allowedChanges := dict -}}
{{- $driverUsernames := list -}}
{{- $sources := dict -}}
{{- $agents := dict -}}
{{- range $username, $account := include "nodeward.accounts" .root | fromJson -}}
  {{- if eq $account.action $.action -}}
    {{- $_ := set $allowedChanges $username $account.allowed -}}
    {{- if $account.driver -}}
      {{- $driverUsernames = append $driverUsernames $username -}}
      {{- $_ := set $sources $username "driver.labels" -}}
    {{- else -}}
      {{- $_ := set $agents $username (pick $account "name" "profile" "allow") -}}
      {{- /* The suffix tells `nodeward learn` that the entry already allows keys that a warning does not show. */ -}}
      {{- $suffix := empty $account.allow | ternary "" ".allow" -}}
      {{- $_ := set $sources $username (print $account.source $suffix) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- $unlistedChanges := list -}}
{{- if eq (include "nodeward.unlistedAction" .root) .action -}}
  {{- $ownNode := include "nodeward.profile" (dict "root" .root "name" "own-node" "source" "unlisted") | fromJson -}}
  {{- $format := include "nodeward.allowFormat" .root | fromJson -}}
  {{- $arguments := dict "allow" $ownNode.allow "format" $format -}}
  {{- $unlistedChanges = include "nodeward.allowedChanges" $arguments | fromJsonArray -}}
{{- end -}}
{{- $poolKeys := include "nodeward.poolKeys" .root | fromJsonArray -}}

{{ include "nodeward.literal" (dict "name" "profiles" "value" $allowedChanges
  "advice" "list fewer agents, or fewer keys") }}
{{ include "nodeward.literal" (dict "name" "unlistedProfile" "value" $unlistedChanges) }}
{{ include "nodeward.literal" (dict "name" "driverAccounts" "value" $driverUsernames
  "advice" "shorten driver.serviceAccount") }}
{{ include "nodeward.labelLiterals" (dict "root" .root "poolKeys" $poolKeys) }}
{{ include "nodeward.literal" (dict "name" "sources" "value" $sources "advice" "list fewer agents") }}
{{- if eq .action "audit" }}
{{ include "nodeward.literal" (dict "name" "agents" "value" $agents "advice" "list fewer agents, or fewer keys") }}
{{- end }}
{{- end }}

{{/*
Renders one policy of files/policy/index.yaml, and its binding.

  root            The chart's top-level context.
  policy          The policy's key in index.yaml.
  literals        The rendered variables that contain the chart's values.

These arguments are optional:

  usernames       The service accounts that the policy applies to.
  exempt          The result of nodeward.exemptUsernames. Unless it is empty, the policy applies to unlisted pods too.
  rules           The resources to match, from nodeward.objectRules. They apply only if index.yaml lists none.
  matchesNothing  If this is true, the policy matches no request.
  annotations     The annotations of both objects.
  installation    The result of nodeward.installation, for the one policy that records it.
*/}}
{{- define "nodeward.policy" -}}
{{- $definition := get (.root.Files.Get "files/policy/index.yaml" | fromYaml) .policy -}}
{{- $name := print (include "nodeward.fullname" .root) $definition.suffix -}}
{{- $component := dict "app.kubernetes.io/component" "policy" -}}
{{- $labels := include "nodeward.labelsWith" (dict "root" .root "extra" $component) -}}
{{- $spec := include "nodeward.policySpec" (set . "definition" $definition) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name | quote }}
  labels: {{- $labels | nindent 4 }}
  annotations:
    {{- with .annotations }}{{ toYaml . | nindent 4 }}{{ end }}
    # `nodeward scan` and `nodeward check` read the nodeward.io annotations.
    {{- include "nodeward.checksum" $spec | nindent 4 }}
    {{- if .installation }}
    nodeward.io/installation: {{ quote .installation }}
    {{- /*
    An object's annotations are limited to 256 KiB in all. If the values do not fit, they are left out, and `nodeward
    scan` asks the user for them.
    */}}
    {{- $values := omit .root.Values "global" | toJson }}
    {{- if lt (add (len .installation) (len $values)) 250000 }}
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
  validationActions: [{{ join ", " $definition.validationActions }}]
  {{- /* The API server's defaults are spelled out, because GitOps tools would show them as drift. */}}
  {{- $defaults := dict "matchPolicy" "Equivalent" "namespaceSelector" dict "objectSelector" dict }}
  matchResources: {{- mergeOverwrite $defaults $definition.bindingMatch | toYaml | nindent 4 }}
{{- end }}

{{/*
Takes the arguments of nodeward.policy, and also definition, which is the policy's entry in index.yaml. Renders the
policy's spec. It spells out the API server's defaults, because GitOps tools would show them as drift.
*/}}
{{- define "nodeward.policySpec" -}}
{{- $rules := .rules -}}
{{- if .matchesNothing -}}
  {{- /* The API server rejects a policy without rules, so this rule matches a resource that does not exist. */ -}}
  {{- $rules = list (dict "group" "nodeward.io" "version" "*" "resources" (list "nothing")) -}}
{{- else if .definition.resources -}}
  {{- $rules = list (dict "group" "" "version" "v1" "resources" .definition.resources) -}}
{{- end -}}
{{- $conditionFiles := empty .exempt | ternary .definition.matchConditions .definition.unlistedConditions -}}
failurePolicy: {{ .definition.failurePolicy }}
matchConstraints:
  matchPolicy: Equivalent
  namespaceSelector: {}
  objectSelector: {}
  resourceRules:
    {{- range $rules }}
    - apiGroups: [{{ quote .group }}]
      apiVersions: [{{ quote .version }}]
      operations: {{ toJson $.definition.operations }}
      resources: {{ toJson .resources }}
      scope: "*"
    {{- end }}
matchConditions:
{{- include "nodeward.files" (dict "root" .root "names" $conditionFiles)
  | replace "LISTED_USERNAMES" (toPrettyJson .usernames | indent 6 | trim)
  | replace "EXEMPT_USERNAMES" (toPrettyJson .exempt | indent 6 | trim) -}}
variables:
  # These first entries contain the chart's values.
  {{- .literals | nindent 2 }}
{{ include "nodeward.files" (dict "root" .root "names" .definition.variables) }}
validations:
{{- include "nodeward.files" (dict "root" .root "names" .definition.validations) }}
{{- if .definition.auditAnnotations }}
auditAnnotations:
{{- include "nodeward.files" (dict "root" .root "names" .definition.auditAnnotations) }}
{{- end }}
{{- end }}

{{/*
Takes a dict with root and names, and renders those files of files/policy as the items of one list. The commands do the
same, in cmd/nodeward/internal/chart/policy.go, to compare a live policy with the chart.

Wrapping `variables` in dyn() changes no result, but keeps API servers before 1.34 from crashing: see docs/concepts.md.
*/}}
{{- define "nodeward.files" -}}
{{- $changedKeys := include "nodeward.changedKeysAnnotations" .root | trim -}}
{{- range $name := .names }}
{{ $.root.Files.Get (printf "files/policy/%s.yaml" $name)
  | replace "- CHANGED_KEYS" $changedKeys
  | replace "variables." "dyn(variables)."
  | trim | indent 2 }}
{{ end -}}
{{- end }}

{{/*
Takes a policy's spec as YAML, and renders its checksum. With the checksum, `nodeward check` can tell a policy that
someone has edited from the policy of another release.
*/}}
{{- define "nodeward.checksum" -}}
{{- $spec := fromYaml . -}}
{{- $lines := list -}}
{{- range $spec.variables -}}
  {{- $lines = concat $lines (list .name .expression) -}}
{{- end -}}
{{- range $spec.validations -}}
  {{- $lines = append $lines .expression -}}
{{- end -}}
{{- range $spec.auditAnnotations -}}
  {{- $lines = concat $lines (list .key .valueExpression) -}}
{{- end -}}
nodeward.io/checksum: {{ join "\n" $lines | sha256sum | quote }}
{{- end }}
