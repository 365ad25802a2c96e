{{- /*
Refuses an install or an upgrade that would leave a service account with permissions on Nodes and no policy, even for a
second. That can happen because Helm writes RBAC objects before policies, and deletes obsolete objects last. An offline
render passes, because it cannot see the cluster.
*/ -}}

{{- /*
Takes the name of one of the chart's ClusterRoles. Returns the usernames that have permissions on Nodes through that
role in the cluster now, as a JSON list.
*/ -}}
{{- define "nodeward.usernamesWithNodeAccess" -}}
{{- $role := lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" . -}}
{{- $coversNodes := false -}}
{{- range $rule := $role.rules -}}
  {{- $coversNodes = or $coversNodes (has "nodes" ($rule.resources | default list)) -}}
{{- end -}}
{{- $usernames := list -}}
{{- if $coversNodes -}}
  {{- $binding := lookup "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "" . -}}
  {{- range $subject := $binding.subjects -}}
    {{- if eq $subject.kind "ServiceAccount" -}}
      {{- $usernames = append $usernames (include "nodeward.username" $subject) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toJson $usernames -}}
{{- end -}}

{{- /* Takes a dict with root and username, and fails unless the policy in the cluster restricts that user now. */ -}}
{{- define "nodeward.requireEnforcedNow" -}}
{{- $name := include "nodeward.fullname" .root -}}
{{- $policy := lookup "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "" $name -}}
{{- $binding := lookup "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicyBinding" "" $name -}}
{{- $condition := dig "spec" "matchConditions" list $policy | first | default dict -}}
{{- /* Only the part before || lists the restricted service accounts. The rest is about `unlisted`. */ -}}
{{- $isListed := dig "expression" "" $condition | splitList "||" | first | contains (quote .username) -}}
{{- $denies := dig "spec" "validationActions" list $binding | has "Deny" -}}
{{- if not (and $isListed $denies) -}}
  {{- fail (printf (print
    "%s would get permissions on Nodes before the policy restricts it. Nothing was changed. First apply these "
    "values with rbac.nodeAccess=false. Then wait until `nodeward check --policy --wait 1m` passes, and upgrade "
    "with rbac.nodeAccess=true.")
    .username) -}}
{{- end -}}
{{- end -}}

{{- /* Takes a dict with root and usernames, and fails unless the new values enforce the policy for all of them. */ -}}
{{- define "nodeward.requireEnforcedAfterwards" -}}
{{- $accounts := include "nodeward.accounts" .root | fromJson -}}
{{- range $username := .usernames -}}
  {{- if ne (dig $username "action" "" $accounts) "enforce" -}}
    {{- fail (printf (print
      "This upgrade would stop restricting %s while it still has this chart's permissions on Nodes. Nothing was "
      "changed. First upgrade with rbac.nodeAccess=false, which removes those permissions.")
      $username) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{- if .Values.enabled }}
{{- $name := include "nodeward.fullname" . }}
{{- $grants := include "nodeward.grants" . | fromJson }}
{{- range $role := list $name (printf "%s-transitional" $name) }}
  {{- $currentUsernames := include "nodeward.usernamesWithNodeAccess" $role | fromJsonArray }}
  {{- $grant := get $grants $role }}
  {{- $isObsolete := and $currentUsernames (not $grant) }}

  {{- if and $isObsolete $.Values.rbac.nodeAccess }}
    {{- include "nodeward.requireEnforcedAfterwards" (dict "root" $ "usernames" $currentUsernames) }}
  {{- else if $isObsolete }}
    {{- /* Emptying the role withdraws its permissions before the policy changes. The next upgrade deletes it. */}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role | quote }}
  labels: {{- include "nodeward.labels" $ | nindent 4 }}
rules: []
  {{- else if and $grant $grant.nodeAccess }}
    {{- /*
    Two cases are safe. If the service account has the permissions already, refusing would only block an upgrade that
    restores its policy. And a service account that does not exist has no tokens.
    */}}
    {{- $username := include "nodeward.username" $grant.account }}
    {{- $gainsAccess := not (has $username $currentUsernames) }}
    {{- if and $gainsAccess (lookup "v1" "ServiceAccount" $grant.account.namespace $grant.account.name) }}
      {{- include "nodeward.requireEnforcedNow" (dict "root" $ "username" $username) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
