{{- /*
Refuses a number or a boolean where text is expected. The chart cannot convert it back, because Helm has already parsed
the values: 0123456 has become 42798, and yes has become true. The schema accepts these values, because a schema error
could not say how to fix them. This file renders nothing.
*/ -}}

{{- /*
Fails if a value, or anything inside it, is a number or a boolean.

  value  The value to check.
  path   The path of that value, for the error.
*/ -}}
{{- define "nodeward.requireText" -}}
{{- if kindIs "map" .value -}}
  {{- range $key, $item := .value -}}
    {{- include "nodeward.requireText" (dict "value" $item "path" (printf "%s.%s" $.path $key)) -}}
  {{- end -}}
{{- else if kindIs "slice" .value -}}
  {{- range $i, $item := .value -}}
    {{- include "nodeward.requireText" (dict "value" $item "path" (printf "%s[%d]" $.path $i)) -}}
  {{- end -}}
{{- else -}}
  {{- $isTextOrNull := or (kindIs "string" .value) (kindIs "invalid" .value) -}}
  {{- /* These fields of an affinity, a toleration and a pool are meant to be numbers. */ -}}
  {{- $isNumericField := regexMatch `\]\.(weight|tolerationSeconds|maxLabels)$` .path -}}
  {{- if not (or $isTextOrNull $isNumericField) -}}
    {{- fail (printf
      "%s must be text, and was read as %s. Put it in quotes in the values file, or pass it with --set-string."
      .path (toJson .value)) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{- if .Values.enabled }}
{{- $valuesByPath := pick .Values "commonLabels" "nodeSelector" "podAnnotations" "tolerations" "affinity" }}
{{- $_ := set $valuesByPath "image.tag" .Values.image.tag }}
{{- $_ := set $valuesByPath "driver.labels.values" .Values.driver.labels.values }}
{{- $_ := set $valuesByPath "restrictions.pools" .Values.restrictions.pools }}
{{- range $name, $monitor := .Values.monitoring }}
  {{- $_ := set $valuesByPath (printf "monitoring.%s.labels" $name) ($monitor).labels }}
{{- end }}
{{- range $path, $value := $valuesByPath }}
  {{- include "nodeward.requireText" (dict "value" $value "path" $path) }}
{{- end }}
{{- end }}
