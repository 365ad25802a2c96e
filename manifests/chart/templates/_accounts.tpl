{{- define "nodeward.driverEnabled" -}}
{{- include "nodeward.unlessFalse" .Values.driver.enabled -}}
{{- end }}

{{/* Returns a non-empty string if a sidecar runs for the CSI driver. */}}
{{- define "nodeward.serves" -}}
{{- if and .Values.enabled (include "nodeward.driverEnabled" .) (ne .Values.mode "policyOnly") }}true{{ end -}}
{{- end }}

{{/* Returns a non-empty string if the policy is enforced for the driver's service account. */}}
{{- define "nodeward.driverEnforced" -}}
{{- if and (include "nodeward.driverEnabled" .) (ne (.Values.driver.action | default "") "audit") }}true{{ end -}}
{{- end }}

{{/*
Returns a non-empty string if the release has a policy for kubelets. It has one whenever the driver is enforced, because
an attacker on a node could otherwise exceed the limits on labels with the kubelet's credentials.
*/}}
{{- define "nodeward.holdsKubelets" -}}
{{- if or (include "nodeward.driverEnforced" .) .Values.restrictions.confineKubelets }}true{{ end -}}
{{- end }}

{{/* Takes (list $ ACTION) for an agent or for `unlisted`, and returns the action that applies, given auditOnly. */}}
{{- define "nodeward.action" -}}
{{- with index . 1 }}{{ (index $ 0).Values.auditOnly | default false | ternary "audit" . }}{{ end -}}
{{- end }}

{{- define "nodeward.unlistedAction" -}}
{{- include "nodeward.action" (list . (.Values.unlisted).action) -}}
{{- end }}

{{- define "nodeward.username" -}}
system:serviceaccount:{{ .namespace }}:{{ .name }}
{{- end }}

{{/* Returns the driver's labels as JSON. If the driver is disabled, there are no prefixes and no keys. */}}
{{- define "nodeward.driverLabels" -}}
{{- $labels := (include "nodeward.settings" . | fromJson).driver.labels -}}
{{- not (include "nodeward.driverEnabled" .)
  | ternary (dict "prefixes" list "keys" list "values" $labels.values) $labels | toJson -}}
{{- end }}

{{/* Takes an `allow`, and returns it as a JSON list in the form of the policy's variable `changes`. */}}
{{- define "nodeward.allowed" -}}
{{- $allowed := list -}}
{{- range $field, $word := dict "labels" "label" "annotations" "annotation"
  "addTaints" "add taint" "removeTaints" "remove taint" "conditions" "condition"
  "finalizers" "finalizer" "fields" "field" "dropFields" "drop" -}}
{{- range get $ $field | default list }}{{ $allowed = append $allowed (printf "%s %s" $word .) }}{{ end -}}
{{- end -}}
{{- if .cordon }}{{ $allowed = append $allowed "field spec.unschedulable" }}{{ end -}}
{{- toJson $allowed -}}
{{- end }}

{{/*
Returns every service account that the values list, as a JSON map by username. All entries have these keys:

  source         The value that lists the service account, for messages.
  driver         Whether it is the driver's or nodeward's own, and not an agent's.
  action         audit or enforce.
  allowed        The changes that it may make to its Node, as nodeward.allowed returns them.
  name, profile  An agent's key in `agents`, and its profile.
  allow          The part of `allowed` that comes from an agent's own `allow`, joined by commas.
  resources      An agent's entries for other objects.
  objectsAction  The action for those entries.
*/}}
{{- define "nodeward.accounts" -}}
{{- $accounts := include "nodeward.driverAccounts" . | fromJson -}}
{{- $byOtherName := dict -}}
{{- range $name, $agent := .Values.agents -}}
{{- if $agent -}}
{{- $source := printf "agents.%s" $name -}}
{{- $profile := include "nodeward.profile" (list $ $source $agent.profile) | fromJson -}}
{{- $arguments := dict "root" $ "name" $name "source" $source "agent" $agent "profile" $profile -}}
{{- $entry := include "nodeward.agentEntry" $arguments | fromJson -}}
{{- $usernames := include "nodeward.agentUsernames" $arguments | fromJsonArray -}}
{{- include "nodeward.refuseSecondEntry" (dict "accounts" $accounts "username" (first $usernames) "source" $source) -}}
{{- $_ := set $accounts (first $usernames) $entry -}}
{{- range rest $usernames }}{{ $_ := set $byOtherName . $entry }}{{ end -}}
{{- end -}}
{{- end -}}
{{- /* An entry that is for a service account in the first place takes precedence over a profile's other names. */ -}}
{{- range $username, $entry := $byOtherName -}}
{{- if not (hasKey $accounts $username) }}{{ $_ := set $accounts $username $entry }}{{ end -}}
{{- end -}}
{{- toJson $accounts -}}
{{- end }}

{{/* Returns the entries of nodeward.accounts for nodeward's own service account and for the driver's. */}}
{{- define "nodeward.driverAccounts" -}}
{{- $labels := include "nodeward.driverLabels" . | fromJson -}}
{{- $patterns := $labels.keys -}}
{{- range $labels.prefixes }}{{ $patterns = append $patterns (printf "%s*" .) }}{{ end -}}
{{- $allow := dict "labels" $patterns "removeTaints" (compact (list (.Values.startupTaint).key)) -}}
{{- $common := dict "driver" true "allowed" (include "nodeward.allowed" $allow | fromJsonArray)
  "name" "" "profile" "" "allow" "" "resources" dict "objectsAction" "" -}}

{{- /*
nodeward's own service account is enforced whatever the values are, because an upgrade changes the policy before it
removes that service account's permissions.
*/ -}}
{{- $own := include "nodeward.username" (dict "namespace" .Release.Namespace "name" (include "nodeward.fullname" .)) -}}
{{- $accounts := dict $own (merge (dict "source" "nodeward's own" "action" "enforce") $common) -}}
{{- $driver := include "nodeward.username" .Values.driver.serviceAccount -}}
{{- if and (include "nodeward.driverEnabled" .) (ne $driver $own) -}}
{{- $action := .Values.driver.action | default "enforce" -}}
{{- $_ := set $accounts $driver (merge (dict "source" "driver.serviceAccount" "action" $action) $common) -}}
{{- end -}}
{{- toJson $accounts -}}
{{- end }}

{{/* Takes a dict with root, name, source, agent and profile, and returns the agent's entry of nodeward.accounts. */}}
{{- define "nodeward.agentEntry" -}}
{{- /* Each part adds to the keys of those before it, and replaces their entry for a resource. */ -}}
{{- $parts := list -}}
{{- range .profile.includes -}}
{{- $parts = append $parts (include "nodeward.profile" (list $.root $.source .) | fromJson) -}}
{{- end -}}
{{- $allowed := list -}}
{{- $resources := dict -}}
{{- range concat $parts (list .profile .agent) -}}
{{- with .allow -}}
{{- $allowed = concat $allowed (include "nodeward.allowed" . | fromJsonArray) | uniq | default list -}}
{{- end -}}
{{- range $key, $entry := (.objects).resources }}{{ $_ := set $resources $key $entry }}{{ end -}}
{{- end -}}
{{- dict
  "source" .source
  "driver" false
  "action" (include "nodeward.action" (list .root .agent.action))
  "allowed" $allowed
  "name" .name
  "profile" (.agent.profile | default "")
  "allow" (include "nodeward.allowed" (.agent.allow | default dict) | fromJsonArray | join ",")
  "resources" $resources
  "objectsAction" (include "nodeward.action" (list .root ((.agent.objects).action | default .agent.action)))
  | toJson -}}
{{- end }}

{{/*
Takes a dict with source, agent and profile, and returns the usernames that the agent's entry applies to, as a JSON
list. There are several if the entry gives no name, and the profile has otherServiceAccountNames.
*/}}
{{- define "nodeward.agentUsernames" -}}
{{- $account := merge (dict) (.agent.serviceAccount | default dict) (.profile.serviceAccount | default dict) -}}
{{- if not (and $account.namespace $account.name) -}}
{{- fail (printf "%s has no service account. Set its serviceAccount.namespace and serviceAccount.name." .source) -}}
{{- end -}}
{{- $usernames := list (include "nodeward.username" $account) -}}
{{- if not (.agent.serviceAccount).name -}}
{{- range .profile.otherServiceAccountNames -}}
{{- $usernames = append $usernames (include "nodeward.username" (dict "namespace" $account.namespace "name" .)) -}}
{{- end -}}
{{- end -}}
{{- toJson $usernames -}}
{{- end }}

{{/* Takes a dict with accounts, username and source, and fails if accounts has that username already. */}}
{{- define "nodeward.refuseSecondEntry" -}}
{{- with get .accounts .username -}}
{{- fail (printf (print
  "The service account %s is listed twice, as %s and as %s. Keep one entry, and allow in it everything that "
  "the service account needs to change.")
  ($.username | trimPrefix "system:serviceaccount:" | replace ":" "/") .source $.source) -}}
{{- end -}}
{{- end }}

{{/* Takes (list $ ACTION), and returns the usernames that have this action, as a sorted JSON list. */}}
{{- define "nodeward.usernames" -}}
{{- $usernames := list }}{{ $action := index . 1 -}}
{{- range $username, $account := include "nodeward.accounts" (index . 0) | fromJson -}}
{{- if eq $account.action $action }}{{ $usernames = append $usernames $username }}{{ end -}}
{{- end -}}
{{- toJson $usernames -}}
{{- end }}

{{/*
Takes (list SOURCE TEXT), where TEXT is NAMESPACE/NAME or a username, and returns the service account as JSON. SOURCE is
the value to name in an error.
*/}}
{{- define "nodeward.parseAccount" -}}
{{- $parts := regexSplit "[/:]" (index . 1 | trim | trimPrefix "system:serviceaccount:") -1 -}}
{{- if not (regexMatch "^[a-z0-9]([-a-z0-9]*[a-z0-9])?/[a-z0-9]([-a-z0-9.]*[a-z0-9])?$" (join "/" $parts)) -}}
{{- fail (printf
  "%s is %q, which is not a service account. Write it as NAMESPACE/NAME, as `nodeward scan` shows it."
  (index . 0) (index . 1)) -}}
{{- end -}}
{{- dict "namespace" (first $parts) "name" (last $parts) | toJson -}}
{{- end }}

{{/* Returns the action of `unlisted` and the usernames in unlisted.except, as JSON. */}}
{{- define "nodeward.unlisted" -}}
{{- $except := list -}}
{{- range $i, $entry := (.Values.unlisted).except -}}
{{- $except = append $except (include "nodeward.username"
  (include "nodeward.parseAccount" (list (printf "unlisted.except[%d]" $i) $entry) | fromJson)) -}}
{{- end -}}
{{- dict "action" (include "nodeward.unlistedAction" .) "except" $except | toJson -}}
{{- end }}

{{/*
Takes (list $ ACTION). If `unlisted` has this action, returns every username that is exempt from it, as a sorted JSON
list. A service account that has an entry of its own is exempt too.
*/}}
{{- define "nodeward.spared" -}}
{{- $unlisted := include "nodeward.unlisted" (index . 0) | fromJson -}}
{{- if eq $unlisted.action (index . 1) -}}
{{- concat $unlisted.except (include "nodeward.accounts" (index . 0) | fromJson | keys) | uniq | sortAlpha | toJson -}}
{{- else }}[]{{ end -}}
{{- end }}

{{/* Checks the entries of `accepted`, and returns them as a sorted JSON list. */}}
{{- define "nodeward.accepted" -}}
{{- $entries := dict -}}
{{- range $i, $entry := .Values.accepted -}}
{{- $account := include "nodeward.parseAccount" (list (printf "accepted[%d].account" $i) $entry.account) | fromJson -}}
{{- $key := printf "%s/%s" $account.namespace $account.name -}}
{{- if hasKey $entries $key -}}
{{- fail (printf "accepted lists %s twice. Merge the two entries." $key) -}}
{{- end -}}
{{- if not (trim $entry.reason) -}}
{{- fail (printf "accepted[%d] has no reason. Set its reason to say why you accept the risk of %s." $i $key) -}}
{{- end -}}
{{- /* An entry from 0.2.0 has only a reach. It accepts nothing, but must not block an upgrade. */ -}}
{{- if not (or $entry.rights $entry.reach) -}}
{{- fail (printf "accepted[%d] has no rights. List the permissions that you accept for %s, as %s prints them."
  $i $key "`nodeward scan -o accepted`") -}}
{{- end -}}
{{- $recorded := include "nodeward.withoutNulls" (pick $entry "rights" "reach" "expires") | fromJson -}}
{{- $_ := set $entries $key (merge (dict "account" $account "reason" (trim $entry.reason)) $recorded) -}}
{{- end -}}
{{- $sorted := list }}{{ range $entries }}{{ $sorted = append $sorted . }}{{ end -}}
{{- toJson $sorted -}}
{{- end }}

{{/*
Returns the chart's ClusterRoles as a JSON map by name. Each entry has the service account that the role is bound to,
and whether the role has permissions on Nodes.
*/}}
{{- define "nodeward.grants" -}}
{{- $grants := dict }}{{ $name := include "nodeward.fullname" . -}}
{{- if include "nodeward.serves" . -}}
{{- $_ := set $grants $name (dict "account" (include "nodeward.servingAccount" . | fromJson)
  "nodes" .Values.rbac.nodeAccess) -}}
{{- end -}}
{{- if and (include "nodeward.driverEnabled" .) .Values.driver.transitionalGrant .Values.rbac.nodeAccess -}}
{{- $_ := set $grants (printf "%s-transitional" $name) (dict "account" .Values.driver.serviceAccount "nodes" true) -}}
{{- end -}}
{{- toJson $grants -}}
{{- end }}

{{/* Takes (list $ SOURCE NAME), and returns that profile as JSON. An empty NAME gives an empty profile. */}}
{{- define "nodeward.profile" -}}
{{- $ := index . 0 }}{{ $source := index . 1 }}{{ $name := index . 2 -}}
{{- $profile := dict -}}
{{- if $name -}}
{{- $profile = $.Files.Get (printf "files/profiles/%s.yaml" $name) | fromYaml -}}
{{- if not $profile -}}
{{- $known := list -}}
{{- range $path, $_ := $.Files.Glob "files/profiles/*.yaml" -}}
{{- $known = append $known (base $path | trimSuffix ".yaml") -}}
{{- end -}}
{{- fail (printf (print
  "%s has the unknown profile %q. Choose one of %s. If none fits, remove the profile and list the agent's changes "
  "under allow.")
  $source $name (join ", " $known)) -}}
{{- end -}}
{{- end -}}
{{- toJson $profile -}}
{{- end }}
