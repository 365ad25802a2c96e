{{- /*
Refuses an install or an upgrade that would leave a token with rights on Nodes and no policy, if only for
a second. Helm writes the RBAC before a policy, and deletes what it no longer renders after one.
An offline render cannot see the cluster, so it passes.
*/ -}}
{{- if .Values.enabled }}
{{- $name := include "nodeward.fullname" . }}
{{- $admission := "admissionregistration.k8s.io/v1" }}{{ $rbac := "rbac.authorization.k8s.io/v1" }}
{{- $grants := include "nodeward.grants" . | fromJson }}
{{- $accounts := include "nodeward.accounts" . | fromJson }}

{{- range $role := list $name (printf "%s-transitional" $name) }}
{{- /* Who has rights on Nodes through this role now. */}}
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
{{- fail (printf "the policy would let go of %s before its rights on Nodes have gone: upgrade with rbac.nodeAccess=false first" .) }}
{{- end }}
{{- end }}
{{- else if $grant.nodes }}
{{- $username := include "nodeward.username" $grant.account }}
{{- /* An account that does not exist has no tokens. A grant that exists is no worse for an upgrade that restores its policy. */}}
{{- if and (not (has $username $holders)) (lookup "v1" "ServiceAccount" $grant.account.namespace $grant.account.name) }}
{{- $conditions := dig "spec" "matchConditions" list (lookup $admission "ValidatingAdmissionPolicy" "" $name) }}
{{- $actions := dig "spec" "validationActions" list (lookup $admission "ValidatingAdmissionPolicyBinding" "" $name) }}
{{- /* What follows || is about `unlisted`. */}}
{{- $named := dig "expression" "" (first $conditions | default dict) | splitList "||" | first }}
{{- if not (and (contains (quote $username) $named) (has "Deny" $actions)) }}
{{- fail (printf "%s would get rights on Nodes before the policy confines it: use these values with rbac.nodeAccess=false, wait for `nodeward check --policy --wait 1m`, and then set it to true" $username) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
