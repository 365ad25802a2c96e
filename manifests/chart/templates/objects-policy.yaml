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
