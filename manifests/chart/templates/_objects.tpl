{{/* These templates restrict what agents may do to objects other than Nodes. */}}

{{/* Takes RESOURCE[.GROUP][/SUBRESOURCE], and returns its parts as JSON. */}}
{{- define "nodeward.parseResource" -}}
{{- $atSlash := splitn "/" 2 . -}}
{{- $atFirstDot := splitn "." 2 $atSlash._0 -}}
{{- dict
  "resource" $atFirstDot._0
  "group" ($atFirstDot._1 | default "")
  "subresource" ($atSlash._1 | default "")
  | toJson -}}
{{- end }}

{{/* Returns the entries of `objects.resources` as a JSON map, by action and then by username. */}}
{{- define "nodeward.objects" -}}
{{- $objects := dict "enforce" dict "audit" dict -}}
{{- range $username, $account := include "nodeward.accounts" . | fromJson -}}
  {{- $entries := dict -}}
  {{- range $key, $entry := $account.resources -}}
    {{- /* An entry that is false or null only removes the profile's entry. */ -}}
    {{- if kindIs "map" $entry -}}
      {{- $_ := set $entries $key (include "nodeward.limitsAsText" $entry | fromJson) -}}
    {{- end -}}
  {{- end -}}
  {{- include "nodeward.validateResources" (dict "entries" $entries "source" $account.source) -}}
  {{- if $entries -}}
    {{- $_ := set (get $objects $account.objectsAction) $username $entries -}}
  {{- end -}}
{{- end -}}
{{- toJson $objects -}}
{{- end }}

{{/*
Takes one entry of `objects.resources`, and returns the limits that it sets, as JSON. Every limit becomes text, because
a CEL literal cannot mix types. `join` turns true into "true", and puts commas between the items of a list.
*/}}
{{- define "nodeward.limitsAsText" -}}
{{- $limits := dict -}}
{{- range $name, $value := . -}}
  {{- if $value -}}
    {{- $_ := set $limits $name (join "," $value) -}}
  {{- end -}}
{{- end -}}
{{- toJson $limits -}}
{{- end }}

{{/* Takes the entries by username, and returns only those for pods, in the same form, in JSON. */}}
{{- define "nodeward.podEntries" -}}
{{- $podEntries := dict -}}
{{- range $username, $entries := . -}}
  {{- if hasKey $entries "pods" -}}
    {{- $_ := set $podEntries $username (pick $entries "pods") -}}
  {{- end -}}
{{- end -}}
{{- toJson $podEntries -}}
{{- end }}

{{/*
Fails if the policy could not enforce one of an agent's entries as it is written.

  entries  The agent's limits, by resource.
  source   The agent's path in the values, for the error.
*/}}
{{- define "nodeward.validateResources" -}}
{{- range $key, $_ := .entries -}}
  {{- $problem := or
    (include "nodeward.problemWithResource" $key)
    (include "nodeward.problemWithLimits" (dict "key" $key "entries" $.entries)) -}}
  {{- if $problem -}}
    {{- fail (printf "%s.objects.resources: %s %s" $.source $key $problem) -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/*
Takes a key of `objects.resources`. If the policy cannot restrict that resource, returns the reason, as the rest of a
sentence that starts with the key.
*/}}
{{- define "nodeward.problemWithResource" -}}
{{- $parts := include "nodeward.parseResource" . | fromJson -}}
{{- $coreResources := list "configmaps" "endpoints" "events" "limitranges" "namespaces" "persistentvolumeclaims"
  "persistentvolumes" "pods" "podtemplates" "replicationcontrollers" "resourcequotas"
  "secrets" "serviceaccounts" "services" -}}
{{- $isInCoreGroup := not $parts.group -}}
{{- if not (regexMatch "^([*]|[a-z][-a-z0-9]*)([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*(/[a-z]+)?$" .) -}}
  {{- print "is not a valid resource name. Write RESOURCE[.GROUP][/SUBRESOURCE] in the plural and in lower case, as "
    "`kubectl api-resources -o name` prints it." -}}
{{- else if regexMatch "^v[0-9]+((alpha|beta)[0-9]+)?([.]|$)" $parts.group -}}
  {{- print "contains an API version. Leave the version out, because an entry applies to every version." -}}
{{- else if and $isInCoreGroup (eq $parts.resource "nodes") -}}
  {{- print "cannot be listed here, because a separate policy restricts Nodes. Remove the entry, and list changes to "
    "Nodes in the agent's `allow`." -}}
{{- else if and $isInCoreGroup (not (has $parts.resource $coreResources)) -}}
  {{- print "is not a resource of the core API group. Give its plural name and its group, as in daemonsets.apps." -}}
{{- else if regexMatch "^(admissionregistration|authentication|authorization)[.]k8s[.]io$" $parts.group -}}
  {{- print "is in an API group for which admission policies cannot be relied on. Remove the entry, and remove the "
    "permission from the agent's RBAC role instead." -}}
{{- end -}}
{{- end }}

{{/*
Takes a dict with an agent's entries, and with the key of one of them. If the policy cannot enforce the limits of that
entry, returns the reason, as the rest of a sentence that starts with the key.
*/}}
{{- define "nodeward.problemWithLimits" -}}
{{- $limits := get .entries .key -}}
{{- $parts := include "nodeward.parseResource" .key | fromJson -}}
{{- $isWholeGroup := eq $parts.resource "*" -}}
{{- $groupHasEntry := hasKey .entries (printf "*.%s" $parts.group) -}}
{{- $hasExclusiveLimit := or $limits.deny $limits.onlyUnbound -}}
{{- if not $limits -}}
  {{- print "sets no limit. Set nodeField, nodeLabel, onlyAnnotations, onlyUnbound or deny. To remove an entry of the "
    "profile, set the whole entry to false." -}}
{{- else if and $hasExclusiveLimit (gt (len $limits) 1) -}}
  {{- print "combines deny or onlyUnbound with another limit. Each of those two must stand alone, so keep one "
    "limit." -}}
{{- else if and $isWholeGroup (or $parts.subresource (not $limits.deny)) -}}
  {{- print "stands for a whole API group, which can only be denied. Set deny to true and give no subresource, or list "
    "each resource by name." -}}
{{- else if and $groupHasEntry (not $isWholeGroup) -}}
  {{- printf (print
    "is in *.%s, which is denied as a whole. Set the entry for the group to false, and list each resource by name.")
    $parts.group -}}
{{- else if not $limits.deny -}}
  {{- include "nodeward.problemWithAllowedWrites" (dict "key" .key "limits" $limits) -}}
{{- end -}}
{{- end }}

{{/* Takes a dict with key and limits. This is the part of nodeward.problemWithLimits for an entry without `deny`. */}}
{{- define "nodeward.problemWithAllowedWrites" -}}
{{- $parts := include "nodeward.parseResource" .key | fromJson -}}
{{- $isPod := and (eq $parts.resource "pods") (not $parts.group) -}}
{{- $isToken := eq .key "serviceaccounts/token" -}}
{{- $hasOnlyUnbound := hasKey .limits "onlyUnbound" -}}
{{- $nodeField := .limits.nodeField | default "" -}}
{{- $isForOwnNode := or $nodeField .limits.nodeLabel -}}
{{- if ne $isToken $hasOnlyUnbound -}}
  {{- print "has a limit that does not fit the resource. Use onlyUnbound only for serviceaccounts/token, and give "
    "serviceaccounts/token either onlyUnbound or deny." -}}
{{- else if eq .key "pods/eviction" -}}
  {{- print "can only be denied, because an Eviction does not say which node the pod is on. Set deny to true, or "
    "remove the entry." -}}
{{- else if and $isPod $isForOwnNode (ne $nodeField "spec.nodeName") -}}
  {{- print "must have the nodeField spec.nodeName, because no other field or label reliably says where a pod runs." -}}
{{- else if not (regexMatch "^([A-Za-z_][-A-Za-z0-9_]*([.][A-Za-z_][-A-Za-z0-9_]*){0,3})?$" $nodeField) -}}
  {{- print "has a malformed nodeField. Give up to four field names separated by dots, such as spec.nodeName, or use "
    "nodeLabel instead." -}}
{{- end -}}
{{- end }}

{{/* Takes the entries by username, and returns the API groups and resources that a policy must match, as JSON. */}}
{{- define "nodeward.objectRules" -}}
{{- $keys := list -}}
{{- range $entries := . -}}
  {{- $keys = concat $keys (keys $entries) -}}
{{- end -}}
{{- $rules := list -}}
{{- range $key := $keys | uniq | sortAlpha -}}
  {{- $parts := include "nodeward.parseResource" $key | fromJson -}}
  {{- /* RESOURCE/* matches the resource itself too. */ -}}
  {{- $resources := list (printf "%s/%s" $parts.resource ($parts.subresource | default "*")) -}}
  {{- /* The older resource `bindings` does the same as pods/binding. */ -}}
  {{- if has $key (list "pods" "pods/binding") -}}
    {{- $resources = append $resources "bindings" -}}
  {{- end -}}
  {{- $rules = append $rules (dict "group" $parts.group "version" "*" "resources" $resources) -}}
{{- end -}}
{{- toJson $rules -}}
{{- end }}

{{/*
Renders a policy for objects other than Nodes, and its binding.

  root         The chart's top-level context.
  policy       The policy's key in files/policy/index.yaml.
  entries      The agents' entries, by username. If there are none, the policy matches nothing.
  annotations  Optional. The annotations of both objects.
*/}}
{{- define "nodeward.objectsPolicy" -}}
{{- $literals := include "nodeward.literal"
  (dict "name" "resources" "value" .entries "advice" "list fewer agents, or fewer of their objects") -}}
{{- include "nodeward.policy" (dict
  "root" .root
  "policy" .policy
  "literals" $literals
  "usernames" (keys .entries | sortAlpha)
  "rules" (include "nodeward.objectRules" .entries | fromJsonArray)
  "matchesNothing" (empty .entries)
  "annotations" .annotations) -}}
{{- end }}
