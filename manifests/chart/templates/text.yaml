{{- /*
Refuses a number or a boolean where text is meant. Helm has parsed the values, so what was written is
lost: 0123456 is 42798 by now, and yes is true. The schema lets these pass, since it could not name the cure.
This file renders nothing.
*/ -}}

{{- /* Takes (list PATH VALUE). */ -}}
{{- define "nodeward.requireText" -}}
{{- $path := index . 0 }}{{ $value := index . 1 -}}
{{- if kindIs "map" $value -}}
{{- range $key, $item := $value }}{{ include "nodeward.requireText" (list (printf "%s.%s" $path $key) $item) }}{{ end -}}
{{- else if kindIs "slice" $value -}}
{{- range $i, $item := $value }}{{ include "nodeward.requireText" (list (printf "%s[%d]" $path $i) $item) }}{{ end -}}
{{- else if not (or (kindIs "string" $value) (kindIs "invalid" $value) (regexMatch `\]\.(weight|tolerationSeconds|maxLabels)$` $path)) -}}
{{- fail (printf "%s must be text, and was read as %s: quote it, or use --set-string" $path (toJson $value)) -}}
{{- end -}}
{{- end -}}

{{- if .Values.enabled }}
{{- $texts := pick .Values "commonLabels" "nodeSelector" "podAnnotations" "tolerations" "affinity" }}
{{- $_ := set $texts "image.tag" .Values.image.tag }}
{{- $_ := set $texts "driver.labels.values" .Values.driver.labels.values }}
{{- $_ := set $texts "restrictions.pools" .Values.restrictions.pools }}
{{- range $name, $monitor := .Values.monitoring }}{{ $_ := set $texts (printf "monitoring.%s.labels" $name) ($monitor).labels }}{{ end }}
{{- range $path, $value := $texts }}{{ include "nodeward.requireText" (list $path $value) }}{{ end }}
{{- end }}
