{{- if .Values.enabled }}
{{- $objects := include "nodeward.objects" . | fromJson }}
{{- if or $objects.enforce $objects.audit (include "nodeward.isKept" (list . "-objects")) }}
{{- include "nodeward.objectsPolicy" (list . "objects" $objects.enforce (include "nodeward.policyAnnotations" $objects.enforce | fromYaml)) }}
{{- end }}
{{- with $objects.audit }}
---
{{- include "nodeward.objectsPolicy" (list $ "objectsAudit" . dict) }}
{{- end }}
{{- end }}
