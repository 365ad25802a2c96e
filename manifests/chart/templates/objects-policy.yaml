{{- if .Values.enabled }}
{{- $objects := include "nodeward.objects" . | fromJson }}
{{- /* Helm and Argo CD would leave a kept policy denying if it were no longer rendered, so it is emptied instead. */}}
{{- $live := lookup "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "" (printf "%s-objects" (include "nodeward.fullname" .)) }}
{{- if or $objects.enforce $objects.audit (dig "metadata" "annotations" "helm.sh/resource-policy" "" $live) }}
{{- include "nodeward.objectsPolicy" (list . "objects" $objects.enforce (include "nodeward.policyAnnotations" $objects.enforce | fromYaml)) }}
{{- end }}
{{- with $objects.audit }}
---
{{- include "nodeward.objectsPolicy" (list $ "objectsAudit" . dict) }}
{{- end }}
{{- end }}
