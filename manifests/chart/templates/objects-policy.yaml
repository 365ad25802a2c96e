{{- /*
The enforcing policies are rendered even when every agent is in audit, and then have no entries. Helm is told to keep a
policy that enforces something. So if the chart left it out after a change to audit, it would stay in the cluster and go
on denying.
*/ -}}
{{- if .Values.enabled }}
{{- $objects := include "nodeward.objects" . | fromJson }}
{{- $enforcedPods := include "nodeward.podEntries" $objects.enforce | fromJson }}
{{- $auditedPods := include "nodeward.podEntries" $objects.audit | fromJson }}

{{- /* This policy must take effect before the binding of the next one stops matching pod deletions. */}}
{{- if or $enforcedPods $auditedPods (include "nodeward.isKept" (dict "root" . "suffix" "-pod-deletion")) }}
{{- $annotations := include "nodeward.policyAnnotations" (dict "keep" (not (empty $enforcedPods))) | fromYaml }}
{{- $_ := set $annotations "argocd.argoproj.io/sync-wave" "-2" }}
---
{{- include "nodeward.objectsPolicy"
  (dict "root" . "policy" "podDeletion" "entries" $enforcedPods "annotations" $annotations) }}
{{- end }}

{{- if or $objects.enforce $objects.audit (include "nodeward.isKept" (dict "root" . "suffix" "-objects")) }}
{{- $annotations := include "nodeward.policyAnnotations" (dict "keep" (not (empty $objects.enforce))) | fromYaml }}
---
{{- include "nodeward.objectsPolicy"
  (dict "root" . "policy" "objects" "entries" $objects.enforce "annotations" $annotations) }}
{{- end }}

{{- if $objects.audit }}
---
{{- include "nodeward.objectsPolicy" (dict "root" . "policy" "objectsAudit" "entries" $objects.audit) }}
{{- end }}
{{- end }}
