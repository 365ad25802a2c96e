{{/* These templates restrict what agents may do to objects other than Nodes. */}}

{{/* Takes RESOURCE[.GROUP][/SUBRESOURCE], and returns its parts as JSON. */}}
{{- define "nodeward.parseResource" -}}
{{- $parts := splitn "/" 2 . }}{{ $name := splitn "." 2 $parts._0 -}}
{{- dict "resource" $name._0 "group" ($name._1 | default "") "subresource" ($parts._1 | default "") | toJson -}}
{{- end }}

{{/*
Returns the entries of `objects.resources` as a JSON map, by action and then by username. Every limit becomes text,
because a CEL literal cannot mix types. An entry that is false or null removes the profile's entry.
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
{{- range $key, $_ := $entries -}}
{{- include "nodeward.validateResource" (list $account.source $key $entries) -}}
{{- end -}}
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

{{/* Takes (list SOURCE KEY ENTRIES), and fails if the policy could not enforce the entry KEY as it is written. */}}
{{- define "nodeward.validateResource" -}}
{{- $key := index . 1 }}{{ $entries := index . 2 }}{{ $limits := get $entries $key -}}
{{- $name := include "nodeward.parseResource" $key | fromJson -}}
{{- $core := list "configmaps" "endpoints" "events" "limitranges" "namespaces" "persistentvolumeclaims"
  "persistentvolumes" "pods" "podtemplates" "replicationcontrollers" "resourcequotas"
  "secrets" "serviceaccounts" "services" -}}
{{- $isPod := and (eq $name.resource "pods") (not $name.group) -}}
{{- $why := "" -}}
{{- if not (regexMatch "^([*]|[a-z][-a-z0-9]*)([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*(/[a-z]+)?$" $key) -}}
{{- $why = (print
  "is not a valid resource name. Write RESOURCE[.GROUP][/SUBRESOURCE] in the plural and in lower case, as "
  "`kubectl api-resources -o name` prints it.") -}}
{{- else if regexMatch "^v[0-9]+((alpha|beta)[0-9]+)?([.]|$)" $name.group -}}
{{- $why = "contains an API version. Leave the version out, because an entry applies to every version." -}}
{{- else if and (eq $name.resource "nodes") (not $name.group) -}}
{{- $why = (print
  "cannot be listed here, because a separate policy restricts Nodes. Remove the entry, and list changes to Nodes "
  "in the agent's `allow`.") -}}
{{- else if not (or $name.group (has $name.resource $core)) -}}
{{- $why = "is not a resource of the core API group. Give its plural name and its group, as in daemonsets.apps." -}}
{{- else if regexMatch "^(admissionregistration|authentication|authorization)[.]k8s[.]io$" $name.group -}}
{{- $why = (print
  "is in an API group for which admission policies cannot be relied on. Remove the entry, and remove the "
  "permission from the agent's RBAC role instead.") -}}
{{- else if not $limits -}}
{{- $why = (print
  "sets no limit. Set nodeField, nodeLabel, onlyAnnotations, onlyUnbound or deny. To remove an entry of the "
  "profile, set the whole entry to false.") -}}
{{- else if and (or $limits.deny $limits.onlyUnbound) (gt (len $limits) 1) -}}
{{- $why =
  "combines deny or onlyUnbound with another limit. Each of those two must stand alone, so keep one limit." -}}
{{- else if and (eq $name.resource "*") (or $name.subresource (not $limits.deny)) -}}
{{- $why = (print
  "stands for a whole API group, which can only be denied. Set deny to true and give no subresource, or list each "
  "resource by name.") -}}
{{- else if and (ne $name.resource "*") (hasKey $entries (printf "*.%s" $name.group)) -}}
{{- $why = printf (print
  "is in *.%s, which is denied as a whole. Set the entry for the group to false, and list each resource by name.")
  $name.group -}}
{{- else if $limits.deny -}}
{{- else if ne (eq $key "serviceaccounts/token") (hasKey $limits "onlyUnbound") -}}
{{- $why = (print
  "has a limit that does not fit the resource. Use onlyUnbound only for serviceaccounts/token, and give "
  "serviceaccounts/token either onlyUnbound or deny.") -}}
{{- else if eq $key "pods/eviction" -}}
{{- $why = (print
  "can only be denied, because an Eviction does not say which node the pod is on. Set deny to true, or remove the "
  "entry.") -}}
{{- else if and $isPod (ne ($limits.nodeField | default "") "spec.nodeName")
  (or $limits.nodeField $limits.nodeLabel) -}}
{{- $why =
  "must have the nodeField spec.nodeName, because no other field or label reliably says where a pod runs." -}}
{{- else if not (regexMatch "^([A-Za-z_][-A-Za-z0-9_]*([.][A-Za-z_][-A-Za-z0-9_]*){0,3})?$"
  ($limits.nodeField | default "")) -}}
{{- $why = (print
  "has a malformed nodeField. Give up to four field names separated by dots, such as spec.nodeName, or use "
  "nodeLabel instead.") -}}
{{- end -}}
{{- with $why }}{{ fail (printf "%s.objects.resources: %s %s" (index $ 0) $key .) }}{{ end -}}
{{- end }}

{{/* Takes the entries by username, and returns the API groups and resources that a policy must match, as JSON. */}}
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
{{- /* The API server rejects a policy without rules, so an empty policy matches a resource that does not exist. */ -}}
{{- $rules | default (list (dict "group" "nodeward.io" "version" "*" "resources" (list "nothing"))) | toJson -}}
{{- end }}

{{/* Takes (list $ POLICY ENTRIES_BY_USERNAME ANNOTATIONS), and renders that policy and its binding. */}}
{{- define "nodeward.objectsPolicy" -}}
{{- $entries := index . 2 -}}
{{- $rules := include "nodeward.objectRules" $entries | fromJsonArray -}}
{{- /*
The policy for pod deletions takes its resources from index.yaml, unless it is empty and must match nothing.
*/ -}}
{{- if and $entries (eq (index . 1) "podDeletion") }}{{ $rules = list }}{{ end -}}
{{- include "nodeward.policy" (dict "root" (index . 0) "policy" (index . 1) "annotations" (index . 3)
  "usernames" (keys $entries | sortAlpha) "rules" $rules
  "literals" (include "nodeward.literal" (list "resources" $entries
  "list fewer agents, or fewer of their objects"))) -}}
{{- end }}
