{{/* These templates find the service accounts that the values list, and what each of them may do. */}}

{{/* Returns a non-empty string if the release is for a CSI driver, and not only for agents. */}}
{{- define "nodeward.driverEnabled" -}}
{{- include "nodeward.unlessFalse" .Values.driver.enabled -}}
{{- end }}

{{/* Returns a non-empty string if a sidecar runs for the CSI driver. */}}
{{- define "nodeward.runsSidecar" -}}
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
{{- define "nodeward.restrictsKubelets" -}}
{{- if or (include "nodeward.driverEnforced" .) .Values.restrictions.confineKubelets }}true{{ end -}}
{{- end }}

{{/*
Takes a dict with root, and with the action of an agent or of `unlisted`. Returns the action that applies, which is
audit while auditOnly is true. If no action is set, none applies.
*/}}
{{- define "nodeward.effectiveAction" -}}
{{- if and .action .root.Values.auditOnly -}}
  audit
{{- else if .action -}}
  {{- .action -}}
{{- end -}}
{{- end }}

{{/* Returns the action that applies to the service accounts that the values do not list, or an empty string. */}}
{{- define "nodeward.unlistedAction" -}}
{{- include "nodeward.effectiveAction" (dict "root" . "action" (.Values.unlisted).action) -}}
{{- end }}

{{/* Takes a dict with the namespace and name of a service account, and returns its username. */}}
{{- define "nodeward.username" -}}
system:serviceaccount:{{ .namespace }}:{{ .name }}
{{- end }}

{{/* Takes the username of a service account, and returns NAMESPACE/NAME for a message. */}}
{{- define "nodeward.shortName" -}}
{{- . | trimPrefix "system:serviceaccount:" | replace ":" "/" -}}
{{- end }}

{{/* Returns the driver's labels as JSON. If the driver is disabled, there are no prefixes and no keys. */}}
{{- define "nodeward.driverLabels" -}}
{{- $labels := (include "nodeward.settings" . | fromJson).driver.labels -}}
{{- if not (include "nodeward.driverEnabled" .) -}}
  {{- $labels = dict "prefixes" list "keys" list "values" $labels.values -}}
{{- end -}}
{{- toJson $labels -}}
{{- end }}

{{/*
Returns every service account that the values list, as a JSON map by username. All entries have these keys:

  source         The value that lists the service account, for messages.
  driver         Whether it is the driver's or nodeward's own, and not an agent's.
  action         audit or enforce.
  allowed        The changes that it may make to its Node, as nodeward.allowedChanges returns them.
  name, profile  An agent's key in `agents`, and its profile.
  allow          The part of `allowed` that comes from an agent's own `allow`, joined by commas.
  resources      An agent's entries for other objects.
  objectsAction  The action for those entries.
*/}}
{{- define "nodeward.accounts" -}}
{{- $format := include "nodeward.allowFormat" . | fromJson -}}
{{- $accounts := include "nodeward.driverAccounts" (dict "root" . "format" $format) | fromJson -}}
{{- $byOtherName := dict -}}
{{- range $name, $agent := .Values.agents -}}
  {{- if $agent -}}
    {{- $source := printf "agents.%s" $name -}}
    {{- $profile := include "nodeward.profile" (dict "root" $ "name" $agent.profile "source" $source) | fromJson -}}
    {{- $arguments := dict "root" $ "format" $format "name" $name "source" $source "agent" $agent "profile" $profile -}}
    {{- $entry := include "nodeward.agentEntry" $arguments | fromJson -}}
    {{- $usernames := include "nodeward.agentUsernames" $arguments | fromJsonArray -}}
    {{- $username := first $usernames -}}
    {{- include "nodeward.refuseSecondEntry" (dict "accounts" $accounts "username" $username "source" $source) -}}
    {{- $_ := set $accounts $username $entry -}}
    {{- range $otherUsername := rest $usernames -}}
      {{- $_ := set $byOtherName $otherUsername $entry -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- /* A profile's otherServiceAccountNames apply only to the service accounts that have no entry of their own. */ -}}
{{- range $username, $entry := $byOtherName -}}
  {{- if not (hasKey $accounts $username) -}}
    {{- $_ := set $accounts $username $entry -}}
  {{- end -}}
{{- end -}}
{{- toJson $accounts -}}
{{- end }}

{{/*
Takes a dict with root, and with format from nodeward.allowFormat. Returns the entries of nodeward.accounts for
nodeward's own service account and for the driver's.
*/}}
{{- define "nodeward.driverAccounts" -}}
{{- $root := .root -}}
{{- $labels := include "nodeward.driverLabels" $root | fromJson -}}
{{- $patterns := $labels.keys -}}
{{- range $prefix := $labels.prefixes -}}
  {{- $patterns = append $patterns (printf "%s*" $prefix) -}}
{{- end -}}
{{- $allow := dict "labels" $patterns "removeTaints" (compact (list ($root.Values.startupTaint).key)) -}}
{{- $common := dict
  "driver" true
  "allowed" (include "nodeward.allowedChanges" (dict "allow" $allow "format" .format) | fromJsonArray)
  "name" ""
  "profile" ""
  "allow" ""
  "resources" dict
  "objectsAction" "" -}}

{{- /*
nodeward's own service account is enforced whatever the values are, because an upgrade changes the policy before it
removes that service account's permissions.
*/ -}}
{{- $ownAccount := dict "namespace" $root.Release.Namespace "name" (include "nodeward.fullname" $root) -}}
{{- $ownUsername := include "nodeward.username" $ownAccount -}}
{{- $accounts := dict $ownUsername (merge (dict "source" "nodeward's own" "action" "enforce") $common) -}}

{{- $driverUsername := include "nodeward.username" $root.Values.driver.serviceAccount -}}
{{- if and (include "nodeward.driverEnabled" $root) (ne $driverUsername $ownUsername) -}}
  {{- $action := $root.Values.driver.action | default "enforce" -}}
  {{- $_ := set $accounts $driverUsername (merge (dict "source" "driver.serviceAccount" "action" $action) $common) -}}
{{- end -}}
{{- toJson $accounts -}}
{{- end }}

{{/*
Returns an agent's entry of nodeward.accounts.

  root     The chart's top-level context.
  format   The result of nodeward.allowFormat.
  name     The agent's key in `agents`.
  source   The path of that key, for messages.
  agent    The value under that key.
  profile  The agent's profile, as nodeward.profile returns it.
*/}}
{{- define "nodeward.agentEntry" -}}
{{- /*
The layers are the profiles that the agent's profile includes, that profile itself, and the user's entry. Each layer
adds to the keys of those before it, and replaces their entry for a resource.
*/ -}}
{{- $layers := list -}}
{{- range $included := .profile.includes -}}
  {{- $profile := include "nodeward.profile" (dict "root" $.root "name" $included "source" $.source) | fromJson -}}
  {{- $layers = append $layers $profile -}}
{{- end -}}
{{- $layers = concat $layers (list .profile .agent) -}}

{{- $allowed := list -}}
{{- $resources := dict -}}
{{- range $layer := $layers -}}
  {{- if $layer.allow -}}
    {{- $changes := include "nodeward.allowedChanges" (dict "allow" $layer.allow "format" $.format) | fromJsonArray -}}
    {{- $allowed = concat $allowed $changes | uniq | default list -}}
  {{- end -}}
  {{- range $key, $entry := ($layer.objects).resources -}}
    {{- $_ := set $resources $key $entry -}}
  {{- end -}}
{{- end -}}

{{- $ownAllow := .agent.allow | default dict -}}
{{- $objectsAction := (.agent.objects).action | default .agent.action -}}
{{- dict
  "source" .source
  "driver" false
  "action" (include "nodeward.effectiveAction" (dict "root" .root "action" .agent.action))
  "allowed" $allowed
  "name" .name
  "profile" (.agent.profile | default "")
  "allow" (include "nodeward.allowedChanges" (dict "allow" $ownAllow "format" .format) | fromJsonArray | join ",")
  "resources" $resources
  "objectsAction" (include "nodeward.effectiveAction" (dict "root" .root "action" $objectsAction))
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
  {{- range $otherName := .profile.otherServiceAccountNames -}}
    {{- $otherAccount := dict "namespace" $account.namespace "name" $otherName -}}
    {{- $usernames = append $usernames (include "nodeward.username" $otherAccount) -}}
  {{- end -}}
{{- end -}}
{{- toJson $usernames -}}
{{- end }}

{{/* Takes a dict with accounts, username and source, and fails if accounts has that username already. */}}
{{- define "nodeward.refuseSecondEntry" -}}
{{- with $firstEntry := get .accounts .username -}}
  {{- fail (printf (print
    "The service account %s is listed twice, as %s and as %s. Keep one entry, and allow in it everything that "
    "the service account needs to change.")
    (include "nodeward.shortName" $.username) $firstEntry.source $.source) -}}
{{- end -}}
{{- end }}

{{/* Takes a dict with root and action, and returns the usernames that have this action, as a sorted JSON list. */}}
{{- define "nodeward.usernames" -}}
{{- $usernames := list -}}
{{- range $username, $account := include "nodeward.accounts" .root | fromJson -}}
  {{- if eq $account.action $.action -}}
    {{- $usernames = append $usernames $username -}}
  {{- end -}}
{{- end -}}
{{- toJson $usernames -}}
{{- end }}

{{/*
Returns the namespace and name of a service account, as JSON.

  text    NAMESPACE/NAME, or a username.
  source  The value that has the text, for an error.
*/}}
{{- define "nodeward.parseAccount" -}}
{{- $parts := regexSplit "[/:]" (.text | trim | trimPrefix "system:serviceaccount:") -1 -}}
{{- if not (regexMatch "^[a-z0-9]([-a-z0-9]*[a-z0-9])?/[a-z0-9]([-a-z0-9.]*[a-z0-9])?$" (join "/" $parts)) -}}
  {{- fail (printf
    "%s is %q, which is not a service account. Write it as NAMESPACE/NAME, as `nodeward scan` shows it."
    .source .text) -}}
{{- end -}}
{{- dict "namespace" (first $parts) "name" (last $parts) | toJson -}}
{{- end }}

{{/* Returns the action of `unlisted` and the usernames in unlisted.except, as JSON. */}}
{{- define "nodeward.unlisted" -}}
{{- $except := list -}}
{{- range $i, $text := (.Values.unlisted).except -}}
  {{- $source := printf "unlisted.except[%d]" $i -}}
  {{- $account := include "nodeward.parseAccount" (dict "text" $text "source" $source) | fromJson -}}
  {{- $except = append $except (include "nodeward.username" $account) -}}
{{- end -}}
{{- dict "action" (include "nodeward.unlistedAction" .) "except" $except | toJson -}}
{{- end }}

{{/*
Takes a dict with root and action. If `unlisted` has this action, returns every username that is exempt from
`unlisted`, as a sorted JSON list. That includes the service accounts that have an entry of their own. If `unlisted` has
another action, the list is empty.
*/}}
{{- define "nodeward.exemptUsernames" -}}
{{- $unlisted := include "nodeward.unlisted" .root | fromJson -}}
{{- $exempt := list -}}
{{- if eq $unlisted.action .action -}}
  {{- $listed := include "nodeward.accounts" .root | fromJson | keys -}}
  {{- $exempt = concat $unlisted.except $listed | uniq | sortAlpha -}}
{{- end -}}
{{- toJson $exempt -}}
{{- end }}

{{/* Checks the entries of `accepted`, and returns them as a JSON list that is sorted by service account. */}}
{{- define "nodeward.accepted" -}}
{{- $entries := dict -}}
{{- range $i, $entry := .Values.accepted -}}
  {{- $source := printf "accepted[%d].account" $i -}}
  {{- $account := include "nodeward.parseAccount" (dict "text" $entry.account "source" $source) | fromJson -}}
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
  {{- $optionalFields := include "nodeward.withoutNulls" (pick $entry "rights" "reach" "expires") | fromJson -}}
  {{- $_ := set $entries $key (merge (dict "account" $account "reason" (trim $entry.reason)) $optionalFields) -}}
{{- end -}}
{{- $sorted := list -}}
{{- range $entry := $entries -}}
  {{- $sorted = append $sorted $entry -}}
{{- end -}}
{{- toJson $sorted -}}
{{- end }}

{{/*
Returns the chart's ClusterRoles for the driver, as a JSON map by name. Each entry has these keys:

  account     The service account that the role is bound to.
  nodeAccess  Whether the role has permissions on Nodes.
*/}}
{{- define "nodeward.grants" -}}
{{- $name := include "nodeward.fullname" . -}}
{{- $grants := dict -}}
{{- if include "nodeward.runsSidecar" . -}}
  {{- $account := include "nodeward.labelingAccount" . | fromJson -}}
  {{- $_ := set $grants $name (dict "account" $account "nodeAccess" .Values.rbac.nodeAccess) -}}
{{- end -}}
{{- if and (include "nodeward.driverEnabled" .) .Values.driver.transitionalGrant .Values.rbac.nodeAccess -}}
  {{- $grant := dict "account" .Values.driver.serviceAccount "nodeAccess" true -}}
  {{- $_ := set $grants (printf "%s-transitional" $name) $grant -}}
{{- end -}}
{{- toJson $grants -}}
{{- end }}

{{/*
Returns a file of files/profiles as JSON.

  root    The chart's top-level context.
  name    The name of the profile. An empty name gives an empty profile.
  source  The value that asks for the profile, for an error.
*/}}
{{- define "nodeward.profile" -}}
{{- $profile := dict -}}
{{- if .name -}}
  {{- $profile = .root.Files.Get (printf "files/profiles/%s.yaml" .name) | fromYaml -}}
  {{- if not $profile -}}
    {{- $known := list -}}
    {{- range $path, $_ := .root.Files.Glob "files/profiles/*.yaml" -}}
      {{- $known = append $known (base $path | trimSuffix ".yaml") -}}
    {{- end -}}
    {{- fail (printf (print
      "%s has the unknown profile %q. Choose one of %s. If none fits, remove the profile and list the agent's changes "
      "under allow.")
      .source .name (join ", " $known)) -}}
  {{- end -}}
{{- end -}}
{{- toJson $profile -}}
{{- end }}
