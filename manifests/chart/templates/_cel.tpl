{{/*
Pieces of CEL. A chart value enters an expression only through toJson, whose
strings, lists and maps are CEL literals too, so that it stays text.
*/}}

{{/* Takes (list LABELS VARIABLE): whether the key in VARIABLE is owned. */}}
{{- define "nodeward.cel.owned" -}}
{{- $labels := index . 0 }}{{ $key := index . 1 -}}
({{ range $labels.prefixes }}{{ $key }}.startsWith({{ toJson . }}) || {{ end }}{{ $key }} in {{ toJson $labels.keys }})
{{- end }}

{{/* Takes (list FIELD NAMES): whether FIELD is unchanged but for its members NAMES, whatever others Kubernetes adds. */}}
{{- define "nodeward.cel.sameExcept" -}}
{{- $new := printf "dyn(object.%s)" (index . 0) }}{{ $old := printf "dyn(oldObject.%s)" (index . 0) }}{{ $names := toJson (index . 1) -}}
{{ $new }}.all(f, f in {{ $names }} || f in {{ $old }} && {{ $new }}[f] == {{ $old }}[f]) &&
{{ $old }}.all(f, f in {{ $names }} || f in {{ $new }})
{{- end }}

{{/* Takes (list RESTRICTIONS NAME): the default of that name for this Node, by its pool. */}}
{{- define "nodeward.cel.default" -}}
{{- $restrictions := index . 0 }}{{ $name := index . 1 -}}
{{- range $restrictions.pools -}}
{{- $tests := list -}}
{{- range $key, $value := .nodeSelector -}}
{{- $tests = append $tests (printf "variables.oldLabels[?%s] == optional.of(%s)" (toJson $key) (toJson $value)) -}}
{{- end -}}
{{ join " && " $tests }} ? {{ get (hasKey . $name | ternary . $restrictions) $name | toJson }} :
{{ end -}}
{{ get $restrictions $name | toJson }}
{{- end }}

{{/* Takes (list ANNOTATION LIMIT): the annotation's first entries. package rules has the same pattern. */}}
{{- define "nodeward.cel.entries" -}}
variables.annotations[{{ toJson (index . 0) }}].findAll(r'[^,\s\v\x85\pZ\x{200B}\x{FEFF}]+', {{ index . 1 }})
{{- end }}

{{/* Whether managedFields entry n continues entry o: it is the same manager's, or the one that the oldest are merged into. */}}
{{- define "nodeward.cel.continues" -}}
n.operation == o.operation && (n.?manager == o.?manager && n.?subresource == o.?subresource && n.?apiVersion == o.?apiVersion ||
  n.?manager == optional.of('ancient-changes') && n.operation == 'Update' && variables.managersAtCap)
{{- end }}

{{/*
Takes a depth D, and says whether every path of the fieldsV1 tree tD is in one
of the trees sD, or is a label in `spare`, or is the taints if `taints` is true.
A leaf {} is read as {".": {}}, the form it takes beside children. Five levels
reach the deepest field of a Node; below them only equal subtrees pass.
*/}}
{{- define "nodeward.cel.covered" -}}
{{- $t := printf "t%d" . }}{{ $s := printf "s%d" . }}{{ $k := printf "k%d" . }}{{ $next := add1 . -}}
{{- if eq . 3 }}[size(s3) > 0 ? s3[0] : {}].all(first, {{ end -}}
{{ $t }}.all({{ $k }}, {{ if eq . 3 }}k3 in first && first[k3] == t3[k3] || {{ end }}{{ $s }}.exists(s, {{ $k }} in s && s[{{ $k }}] == {{ $t }}[{{ $k }}])
{{- if eq . 2 }} ||
  k1 == 'f:spec' && k2 == 'f:taints' && taints && size(t2[k2]) == 0
{{- else if eq . 3 }} ||
  k1 == 'f:metadata' && k2 == 'f:labels' && k3 in spare && size(t3[k3]) == 0
{{- end }}
{{- if lt . 5 }} ||
  [size({{ $t }}[{{ $k }}]) == 0 ? dyn({'.': {}}) : {{ $t }}[{{ $k }}]].all(t{{ $next }},
  [{{ $s }}.map(s, {{ $k }} in s, size(s[{{ $k }}]) == 0 ? dyn({'.': {}}) : s[{{ $k }}])].all(s{{ $next }},
{{ include "nodeward.cel.covered" $next }}))
{{- end }}){{ if eq . 3 }}){{ end }}
{{- end }}

{{/*
Takes the parsed rules, and joins them into one expression. A match condition
has no variables, so each is bound by a one-element comprehension. It has one
cost limit for all, so large Nodes are left to the rules themselves.
*/}}
{{- define "nodeward.cel.passesEveryRule" -}}
request.operation == 'UPDATE' &&
size(object.metadata.?labels.orValue({})) + size(oldObject.metadata.?labels.orValue({})) <= 600 &&
{{- range .variables }}
[{{ include "nodeward.cel.withoutVariables" .expression }}].all({{ .name }},
{{- end }}
{{- range .validations }}
({{ include "nodeward.cel.withoutVariables" .expression }}) &&
{{- end }}
true{{ repeat (len .variables) ")" }}
{{- end }}

{{/* Drops the prefix `variables.` everywhere but in quoted text, which may be a chart value. */}}
{{- define "nodeward.cel.withoutVariables" -}}
{{- regexReplaceAll `("(?:[^"\\]|\\.)*")|variables\.` (toString .) "${1}" -}}
{{- end }}
