{{/* What confines the agents' objects other than Nodes. */}}

{{/* Takes RESOURCE[.GROUP][/SUBRESOURCE], and returns its parts in JSON. */}}
{{- define "nodeward.parseResource" -}}
{{- $parts := splitn "/" 2 . }}{{ $name := splitn "." 2 $parts._0 -}}
{{- dict "resource" $name._0 "group" ($name._1 | default "") "subresource" ($parts._1 | default "") | toJson -}}
{{- end }}

{{/*
By action and then by username, the entries of `objects.resources`, in JSON. Each
value is text, since a CEL literal cannot mix types. An entry of false, or null, takes the profile's away.
*/}}
{{- define "nodeward.objects" -}}
{{- $objects := dict "enforce" dict "audit" dict -}}
{{- range $username, $account := include "nodeward.accounts" . | fromJson -}}
{{- $entries := dict -}}
{{- range $key, $entry := $account.resources -}}
{{- if kindIs "map" $entry -}}
{{- $limits := dict -}}
{{- range $limit, $value := $entry }}{{ with $value }}{{ $_ := set $limits $limit (join "," .) }}{{ end }}{{ end -}}
{{- $_ := set $entries $key $limits -}}
{{- end -}}
{{- end -}}
{{- range $key, $_ := $entries }}{{ include "nodeward.validateResource" (list $account.source $key $entries) }}{{ end -}}
{{- if $entries }}{{ $_ := set (get $objects $account.objectsAction) $username $entries }}{{ end -}}
{{- end -}}
{{- toJson $objects -}}
{{- end }}

{{/* Takes the entries by username, and returns only those for pods, in the same form, in JSON. */}}
{{- define "nodeward.podEntries" -}}
{{- $podEntries := dict -}}
{{- range $username, $entries := . -}}
{{- with pick $entries "pods" }}{{ $_ := set $podEntries $username . }}{{ end -}}
{{- end -}}
{{- toJson $podEntries -}}
{{- end }}

{{/* Takes (list SOURCE KEY ENTRIES), and refuses an entry that would not do what it says. */}}
{{- define "nodeward.validateResource" -}}
{{- $key := index . 1 }}{{ $entries := index . 2 }}{{ $limits := get $entries $key -}}
{{- $name := include "nodeward.parseResource" $key | fromJson -}}
{{- $core := list "configmaps" "endpoints" "events" "limitranges" "namespaces" "persistentvolumeclaims" "persistentvolumes" "pods" "podtemplates"
  "replicationcontrollers" "resourcequotas" "secrets" "serviceaccounts" "services" -}}
{{- $isPod := and (eq $name.resource "pods") (not $name.group) -}}
{{- $why := "" -}}
{{- if not (regexMatch "^([*]|[a-z][-a-z0-9]*)([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*(/[a-z]+)?$" $key) -}}
{{- $why = "is no resource: give RESOURCE[.GROUP][/SUBRESOURCE] in the plural and in lower case, as `kubectl api-resources -o name` does" -}}
{{- else if regexMatch "^v[0-9]+((alpha|beta)[0-9]+)?([.]|$)" $name.group -}}
{{- $why = "has a version: leave it out, since every version is confined" -}}
{{- else if and (eq $name.resource "nodes") (not $name.group) -}}
{{- $why = "is for the agent's `allow`: take it out" -}}
{{- else if not (or $name.group (has $name.resource $core)) -}}
{{- $why = "is no resource of the core group: give its plural and its group, as in daemonsets.apps" -}}
{{- else if regexMatch "^(admissionregistration|authentication|authorization)[.]k8s[.]io$" $name.group -}}
{{- $why = "is of a group that admission policies cannot be relied on to see: remove the right from the agent's role" -}}
{{- else if not $limits -}}
{{- $why = "sets no limit: give nodeField, nodeLabel, onlyAnnotations, onlyUnbound or deny, or false to take the profile's away" -}}
{{- else if and (or $limits.deny $limits.onlyUnbound) (gt (len $limits) 1) -}}
{{- $why = "has deny or onlyUnbound beside another limit: keep one" -}}
{{- else if and (eq $name.resource "*") (or $name.subresource (not $limits.deny)) -}}
{{- $why = "is a whole group, which can only be denied: name the resource" -}}
{{- else if and (ne $name.resource "*") (hasKey $entries (printf "*.%s" $name.group)) -}}
{{- $why = printf "lies in *.%s, which is denied as a whole: set that entry to false, and name each resource" $name.group -}}
{{- else if $limits.deny -}}
{{- else if ne (eq $key "serviceaccounts/token") (hasKey $limits "onlyUnbound") -}}
{{- $why = "has a limit that does not fit: onlyUnbound is for serviceaccounts/token, which takes only that or deny" -}}
{{- else if eq $key "pods/eviction" -}}
{{- $why = "cannot be tied, since an Eviction names no node: deny it, or leave it out" -}}
{{- else if and $isPod (ne ($limits.nodeField | default "") "spec.nodeName") (or $limits.nodeField $limits.nodeLabel) -}}
{{- $why = "must have the nodeField spec.nodeName, since nothing else says where a pod runs" -}}
{{- else if not (regexMatch "^([A-Za-z_][-A-Za-z0-9_]*([.][A-Za-z_][-A-Za-z0-9_]*){0,3})?$" ($limits.nodeField | default "")) -}}
{{- $why = "has a malformed nodeField: give up to four names with dots between, such as spec.nodeName, or use nodeLabel" -}}
{{- end -}}
{{- with $why }}{{ fail (printf "%s.objects.resources: %s %s" (index $ 0) $key .) }}{{ end -}}
{{- end }}

{{/* Takes the entries by username, and returns in JSON the groups and resources that a policy must match. */}}
{{- define "nodeward.objectRules" -}}
{{- $keys := list }}{{ $rules := list -}}
{{- range . }}{{ $keys = concat $keys (keys .) }}{{ end -}}
{{- range $key := $keys | uniq | sortAlpha -}}
{{- $name := include "nodeward.parseResource" $key | fromJson -}}
{{- /* RESOURCE/* matches the resource itself too. */ -}}
{{- $resources := list (printf "%s/%s" $name.resource ($name.subresource | default "*")) -}}
{{- if has $key (list "pods" "pods/binding") }}{{ $resources = append $resources "bindings" }}{{ end -}}
{{- $rules = append $rules (dict "group" $name.group "version" "*" "resources" $resources) -}}
{{- end -}}
{{- /* A policy must match something. */ -}}
{{- $rules | default (list (dict "group" "nodeward.io" "version" "*" "resources" (list "nothing"))) | toJson -}}
{{- end }}

{{/* Takes (list $ POLICY ENTRIES_BY_USERNAME ANNOTATIONS). */}}
{{- define "nodeward.objectsPolicy" -}}
{{- $entries := index . 2 -}}
{{- $rules := include "nodeward.objectRules" $entries | fromJsonArray -}}
{{- /* That policy matches only what index.yaml says, unless it has been emptied. */ -}}
{{- if and $entries (eq (index . 1) "podDeletion") }}{{ $rules = list }}{{ end -}}
{{- include "nodeward.policy" (dict "root" (index . 0) "policy" (index . 1) "annotations" (index . 3)
  "usernames" (keys $entries | sortAlpha) "rules" $rules
  "literals" (include "nodeward.literal" (list "resources" $entries "list fewer agents, or fewer of their objects"))) -}}
{{- end }}
