{{- /*
Refuses an install or an upgrade that would leave a service account with permissions on Nodes and no policy, even for a
second. That can happen because Helm writes RBAC objects before policies, and deletes obsolete objects last. An offline
render passes, because it cannot see the cluster.
*/ -}}
{{- if .Values.enabled }}
{{- $name := include "nodeward.fullname" . }}
{{- $admission := "admissionregistration.k8s.io/v1" }}{{ $rbac := "rbac.authorization.k8s.io/v1" }}
{{- $grants := include "nodeward.grants" . | fromJson }}
{{- $accounts := include "nodeward.accounts" . | fromJson }}

{{- range $role := list $name (printf "%s-transitional" $name) }}
{{- /* These are the service accounts that have permissions on Nodes through this role now. */}}
{{- $holders := list }}
{{- range (lookup $rbac "ClusterRole" "" $role).rules }}
{{- if has "nodes" (.resources | default list) }}
{{- range (lookup $rbac "ClusterRoleBinding" "" $role).subjects }}
{{- if eq .kind "ServiceAccount" }}{{ $holders = append $holders (include "nodeward.username" .) }}{{ end }}
{{- end }}
{{- end }}
{{- end }}

{{- $grant := get $grants $role }}
{{- if and (not $grant) $holders (not $.Values.rbac.nodeAccess) }}
{{- /* Emptying the role withdraws its permissions before the policy changes. The next upgrade deletes it. */}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role | quote }}
  labels: {{- include "nodeward.labels" $ | nindent 4 }}
rules: []
{{- else if not $grant }}
{{- range $holders }}
{{- if ne (dig . "action" "" $accounts) "enforce" }}
{{- fail (printf (print
  "This upgrade would stop restricting %s while it still has this chart's permissions on Nodes. Nothing was "
  "changed. First upgrade with rbac.nodeAccess=false, which removes those permissions.")
  .) }}
{{- end }}
{{- end }}
{{- else if $grant.nodes }}
{{- $username := include "nodeward.username" $grant.account }}
{{- /*
Two cases are safe. A service account that does not exist has no tokens. And if it has the permissions already, refusing
would only block an upgrade that restores its policy.
*/}}
{{- if and (not (has $username $holders)) (lookup "v1" "ServiceAccount" $grant.account.namespace $grant.account.name) }}
{{- $conditions := dig "spec" "matchConditions" list (lookup $admission "ValidatingAdmissionPolicy" "" $name) }}
{{- $actions := dig "spec" "validationActions" list (lookup $admission "ValidatingAdmissionPolicyBinding" "" $name) }}
{{- /* Only the part before || lists the restricted service accounts. The rest is about `unlisted`. */}}
{{- $named := dig "expression" "" (first $conditions | default dict) | splitList "||" | first }}
{{- if not (and (contains (quote $username) $named) (has "Deny" $actions)) }}
{{- fail (printf (print
  "%s would get permissions on Nodes before the policy restricts it. Nothing was changed. First apply these "
  "values with rbac.nodeAccess=false. Then wait until `nodeward check --policy --wait 1m` passes, and upgrade "
  "with rbac.nodeAccess=true.")
  $username) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
