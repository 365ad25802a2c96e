{{- /*
Refuses a number or a boolean where text is expected. The chart cannot convert it back, because Helm has already parsed
the values: 0123456 has become 42798, and yes has become true. The schema accepts these values, because a schema error
could not say how to fix them. This file renders nothing.
*/ -}}

{{- /* Takes (list PATH VALUE), and fails if VALUE or anything in it is not text. */ -}}
{{- define "nodeward.requireText" -}}
{{- $path := index . 0 }}{{ $value := index . 1 -}}
{{- if kindIs "map" $value -}}
{{- range $key, $item := $value -}}
{{- include "nodeward.requireText" (list (printf "%s.%s" $path $key) $item) -}}
{{- end -}}
{{- else if kindIs "slice" $value -}}
{{- range $i, $item := $value }}{{ include "nodeward.requireText" (list (printf "%s[%d]" $path $i) $item) }}{{ end -}}
{{- else if not (or (kindIs "string" $value) (kindIs "invalid" $value)
  (regexMatch `\]\.(weight|tolerationSeconds|maxLabels)$` $path)) -}}
{{- fail (printf
  "%s must be text, and was read as %s. Put it in quotes in the values file, or pass it with --set-string."
  $path (toJson $value)) -}}
{{- end -}}
{{- end -}}

{{- if .Values.enabled }}
{{- $texts := pick .Values "commonLabels" "nodeSelector" "podAnnotations" "tolerations" "affinity" }}
{{- $_ := set $texts "image.tag" .Values.image.tag }}
{{- $_ := set $texts "driver.labels.values" .Values.driver.labels.values }}
{{- $_ := set $texts "restrictions.pools" .Values.restrictions.pools }}
{{- range $name, $monitor := .Values.monitoring -}}
{{- $_ := set $texts (printf "monitoring.%s.labels" $name) ($monitor).labels -}}
{{- end }}
{{- range $path, $value := $texts }}{{ include "nodeward.requireText" (list $path $value) }}{{ end }}
{{- end }}
