{{- /*
An enforcing policy is rendered for agents in audit too, with no entry for them. It stays when the release is
uninstalled, so leaving it out would not delete it, and it would go on denying.
*/ -}}
{{- if .Values.enabled }}
{{- $objects := include "nodeward.objects" . | fromJson }}
{{- $enforcedPods := include "nodeward.podEntries" $objects.enforce | fromJson }}
{{- $auditedPods := include "nodeward.podEntries" $objects.audit | fromJson }}

{{- /* This policy must take effect before the binding of the next one stops matching pod deletions. */}}
{{- if or $enforcedPods $auditedPods (include "nodeward.isKept" (list . "-pod-deletion")) }}
{{- $annotations := include "nodeward.policyAnnotations" $enforcedPods | fromYaml }}
{{- $_ := set $annotations "argocd.argoproj.io/sync-wave" "-2" }}
---
{{- include "nodeward.objectsPolicy" (list . "podDeletion" $enforcedPods $annotations) }}
{{- end }}

{{- if or $objects.enforce $objects.audit (include "nodeward.isKept" (list . "-objects")) }}
{{- $annotations := include "nodeward.policyAnnotations" $objects.enforce | fromYaml }}
---
{{- include "nodeward.objectsPolicy" (list . "objects" $objects.enforce $annotations) }}
{{- end }}

{{- with $objects.audit }}
---
{{- include "nodeward.objectsPolicy" (list $ "objectsAudit" . dict) }}
{{- end }}
{{- end }}
