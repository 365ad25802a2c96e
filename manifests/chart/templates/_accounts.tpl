{{- define "nodeward.driverEnabled" -}}
{{- include "nodeward.unlessFalse" .Values.driver.enabled -}}
{{- end }}

{{/* Not empty if a sidecar serves the driver. */}}
{{- define "nodeward.serves" -}}
{{- if and .Values.enabled (include "nodeward.driverEnabled" .) (ne .Values.mode "policyOnly") }}true{{ end -}}
{{- end }}

{{/* Not empty if the driver's account is enforced. */}}
{{- define "nodeward.driverEnforced" -}}
{{- if and (include "nodeward.driverEnabled" .) (ne (.Values.driver.action | default "") "audit") }}true{{ end -}}
{{- end }}

{{/* Not empty if the release has a policy for kubelets. They are held to the restrictions wherever the driver is. */}}
{{- define "nodeward.holdsKubelets" -}}
{{- if or (include "nodeward.driverEnforced" .) .Values.restrictions.confineKubelets }}true{{ end -}}
{{- end }}

{{/* Takes (list $ ACTION) of an agent or of `unlisted`, and returns the one in effect. */}}
{{- define "nodeward.action" -}}
{{- with index . 1 }}{{ (index $ 0).Values.auditOnly | default false | ternary "audit" . }}{{ end -}}
{{- end }}

{{- define "nodeward.unlistedAction" -}}
{{- include "nodeward.action" (list . (.Values.unlisted).action) -}}
{{- end }}

{{- define "nodeward.username" -}}
system:serviceaccount:{{ .namespace }}:{{ .name }}
{{- end }}

{{/* The driver's labels, in JSON. Without a driver there are none. */}}
{{- define "nodeward.driverLabels" -}}
{{- $labels := (include "nodeward.settings" . | fromJson).driver.labels -}}
{{- not (include "nodeward.driverEnabled" .) | ternary (dict "prefixes" list "keys" list "values" $labels.values) $labels | toJson -}}
{{- end }}

{{/* Takes an `allow`, and lists it in the words of the policy's `changes`, in JSON. */}}
{{- define "nodeward.allowed" -}}
{{- $allowed := list -}}
{{- range $field, $word := dict "labels" "label" "annotations" "annotation" "addTaints" "add taint" "removeTaints" "remove taint" "conditions" "condition" "finalizers" "finalizer" "fields" "field" "dropFields" "drop" -}}
{{- range get $ $field | default list }}{{ $allowed = append $allowed (printf "%s %s" $word .) }}{{ end -}}
{{- end -}}
{{- if .cordon }}{{ $allowed = append $allowed "field spec.unschedulable" }}{{ end -}}
{{- toJson $allowed -}}
{{- end }}

{{/* Every named account by its username, in JSON: the value that names it, its action, what it is allowed, and an agent's other objects. */}}
{{- define "nodeward.accounts" -}}
{{- $enabled := include "nodeward.driverEnabled" . -}}
{{- $labels := include "nodeward.driverLabels" . | fromJson -}}
{{- $patterns := $labels.keys -}}
{{- range $labels.prefixes }}{{ $patterns = append $patterns (printf "%s*" .) }}{{ end -}}
{{- $allowed := include "nodeward.allowed" (dict "labels" $patterns "removeTaints" (compact (list (.Values.startupTaint).key))) | fromJsonArray -}}

{{- /* nodeward's own account is enforced whatever the values, since an upgrade changes the policy before it removes that account's rights. */ -}}
{{- $own := include "nodeward.username" (dict "namespace" .Release.Namespace "name" (include "nodeward.fullname" .)) -}}
{{- $accounts := dict $own (dict "source" "nodeward's own" "driver" true "action" "enforce" "allowed" $allowed) -}}
{{- $driver := include "nodeward.username" .Values.driver.serviceAccount -}}
{{- if and $enabled (ne $driver $own) -}}
{{- $_ := set $accounts $driver (dict "source" "driver.serviceAccount" "driver" true "action" (.Values.driver.action | default "enforce") "allowed" $allowed) -}}
{{- end -}}

{{- range $name, $agent := .Values.agents -}}
{{- if $agent -}}
{{- $source := printf "agents.%s" $name -}}
{{- $profile := include "nodeward.profile" (list $ $source $agent.profile) | fromJson -}}
{{- $account := merge (dict) ($agent.serviceAccount | default dict) ($profile.serviceAccount | default dict) -}}
{{- if not (and $account.namespace $account.name) -}}
{{- fail (printf "%s names no account: set its serviceAccount.namespace and serviceAccount.name" $source) -}}
{{- end -}}
{{- $username := include "nodeward.username" $account -}}
{{- with get $accounts $username -}}
{{- fail (printf "account %s/%s is named twice, as %s and as %s: keep one, and put all that it writes into that one" $account.namespace $account.name .source $source) -}}
{{- end -}}
{{- $parts := list -}}
{{- range $profile.includes }}{{ $parts = append $parts (include "nodeward.profile" (list $ $source .) | fromJson) }}{{ end -}}
{{- $allowed := list }}{{ $resources := dict -}}
{{- range concat $parts (list $profile $agent) -}}
{{- with .allow }}{{ $allowed = concat $allowed (include "nodeward.allowed" . | fromJsonArray) | uniq | default list }}{{ end -}}
{{- range $key, $entry := (.objects).resources }}{{ $_ := set $resources $key $entry }}{{ end -}}
{{- end -}}
{{- $_ := set $accounts $username (dict "source" $source "name" $name "profile" ($agent.profile | default "") "driver" false "allowed" $allowed
  "allow" (include "nodeward.allowed" ($agent.allow | default dict) | fromJsonArray | join ",") "action" (include "nodeward.action" (list $ $agent.action))
  "resources" $resources "objectsAction" (include "nodeward.action" (list $ (($agent.objects).action | default $agent.action)))) -}}
{{- end -}}
{{- end -}}
{{- toJson $accounts -}}
{{- end }}

{{/* Takes (list $ ACTION), and returns the usernames with that action, in order, in JSON. */}}
{{- define "nodeward.usernames" -}}
{{- $usernames := list }}{{ $action := index . 1 -}}
{{- range $username, $account := include "nodeward.accounts" (index . 0) | fromJson -}}
{{- if eq $account.action $action }}{{ $usernames = append $usernames $username }}{{ end -}}
{{- end -}}
{{- toJson $usernames -}}
{{- end }}

{{/* Takes (list SOURCE TEXT), and returns in JSON the account that the text names, as NAMESPACE/NAME or by its username. */}}
{{- define "nodeward.parseAccount" -}}
{{- $parts := regexSplit "[/:]" (index . 1 | trim | trimPrefix "system:serviceaccount:") -1 -}}
{{- if not (regexMatch "^[a-z0-9]([-a-z0-9]*[a-z0-9])?/[a-z0-9]([-a-z0-9.]*[a-z0-9])?$" (join "/" $parts)) -}}
{{- fail (printf "%s has %q, which is no account: give NAMESPACE/NAME, as `nodeward scan` shows it" (index . 0) (index . 1)) -}}
{{- end -}}
{{- dict "namespace" (first $parts) "name" (last $parts) | toJson -}}
{{- end }}

{{/* The action of `unlisted` and the usernames that it spares besides the named ones, in JSON. */}}
{{- define "nodeward.unlisted" -}}
{{- $except := list -}}
{{- range $i, $entry := (.Values.unlisted).except -}}
{{- $except = append $except (include "nodeward.username" (include "nodeward.parseAccount" (list (printf "unlisted.except[%d]" $i) $entry) | fromJson)) -}}
{{- end -}}
{{- dict "action" (include "nodeward.unlistedAction" .) "except" $except | toJson -}}
{{- end }}

{{/* Takes (list $ ACTION). If `unlisted` has that action, it returns in order, in JSON, every username that it spares. */}}
{{- define "nodeward.spared" -}}
{{- $unlisted := include "nodeward.unlisted" (index . 0) | fromJson -}}
{{- if eq $unlisted.action (index . 1) -}}
{{- concat $unlisted.except (include "nodeward.accounts" (index . 0) | fromJson | keys) | uniq | sortAlpha | toJson -}}
{{- else }}[]{{ end -}}
{{- end }}

{{/* The entries of `accepted`, in JSON. */}}
{{- define "nodeward.accepted" -}}
{{- $entries := dict -}}
{{- range $i, $entry := .Values.accepted -}}
{{- $account := include "nodeward.parseAccount" (list (printf "accepted[%d].account" $i) $entry.account) | fromJson -}}
{{- $key := printf "%s/%s" $account.namespace $account.name -}}
{{- if hasKey $entries $key }}{{ fail (printf "accepted names %s twice: keep the entry with the farther reach" $key) }}{{ end -}}
{{- if not (trim $entry.reason) }}{{ fail (printf "accepted[%d] has no reason: say why %s may reach that far" $i $key) }}{{ end -}}
{{- $_ := set $entries $key (dict "account" $account "reach" $entry.reach "reason" (trim $entry.reason)) -}}
{{- end -}}
{{- $sorted := list }}{{ range $entries }}{{ $sorted = append $sorted . }}{{ end -}}
{{- toJson $sorted -}}
{{- end }}

{{/* The chart's ClusterRoles by name, in JSON: the account that has each, and whether it has rights on Nodes. */}}
{{- define "nodeward.grants" -}}
{{- $grants := dict }}{{ $name := include "nodeward.fullname" . -}}
{{- if include "nodeward.serves" . -}}
{{- $_ := set $grants $name (dict "account" (include "nodeward.servingAccount" . | fromJson) "nodes" .Values.rbac.nodeAccess) -}}
{{- end -}}
{{- if and (include "nodeward.driverEnabled" .) .Values.driver.transitionalGrant .Values.rbac.nodeAccess -}}
{{- $_ := set $grants (printf "%s-transitional" $name) (dict "account" .Values.driver.serviceAccount "nodes" true) -}}
{{- end -}}
{{- toJson $grants -}}
{{- end }}

{{/* Takes (list $ SOURCE NAME), and returns that profile in JSON. No name gives an empty one. */}}
{{- define "nodeward.profile" -}}
{{- $ := index . 0 }}{{ $source := index . 1 }}{{ $name := index . 2 -}}
{{- $profile := dict -}}
{{- if $name -}}
{{- $profile = $.Files.Get (printf "files/profiles/%s.yaml" $name) | fromYaml -}}
{{- if not $profile -}}
{{- $known := list -}}
{{- range $path, $_ := $.Files.Glob "files/profiles/*.yaml" }}{{ $known = append $known (base $path | trimSuffix ".yaml") }}{{ end -}}
{{- fail (printf "%s has the unknown profile %q: choose one of %s, or list its keys under allow" $source $name (join ", " $known)) -}}
{{- end -}}
{{- end -}}
{{- toJson $profile -}}
{{- end }}
