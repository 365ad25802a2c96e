{{/* These templates compare the new values with the release that is in the cluster. An offline render sees none. */}}

{{/* Returns what the installed chart has recorded with nodeward.installation, as JSON. */}}
{{- define "nodeward.installed" -}}
{{- lookup "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "" (include "nodeward.fullname" .)
  | dig "metadata" "annotations" "nodeward.io/installation" "{}" -}}
{{- end }}

{{/*
Finds the agents' service accounts that are enforced now, and that the new values do not list. Returns a JSON map with
two lists of descriptions. `renamed` has those whose entry now gives another service account, and `dropped` the others.
*/}}
{{- define "nodeward.agentsNoLongerListed" -}}
{{- $installed := include "nodeward.installed" . | fromJson -}}
{{- $listed := include "nodeward.accounts" . | fromJson -}}
{{- $dropped := list -}}
{{- $renamed := list -}}
{{- range $username := include "nodeward.enforcedAgents" $installed | fromJsonArray -}}
  {{- if not (hasKey $listed $username) -}}
    {{- /* The old entry is empty after the chart 0.1.0, which did not record the agents' keys and profiles. */ -}}
    {{- $oldEntry := dig "entries" $username dict $installed -}}
    {{- $newEntry := get ($.Values.agents | default dict) ($oldEntry.name | default "") | default dict -}}
    {{- $description := include "nodeward.shortName" $username -}}
    {{- if $oldEntry -}}
      {{- $description = printf "%s (agents.%s)" $description $oldEntry.name -}}
    {{- end -}}

    {{- /*
    A rename counts as deliberate only if the new entry gives a service account itself, and keeps its profile. Otherwise
    the service account has changed along with the profile, or because the user has lost an override.
    */ -}}
    {{- $givesServiceAccount := or ($newEntry.serviceAccount).name ($newEntry.serviceAccount).namespace -}}
    {{- if and $givesServiceAccount (eq ($newEntry.profile | default "") $oldEntry.profile) -}}
      {{- $renamed = append $renamed $description -}}
    {{- else -}}
      {{- $dropped = append $dropped $description -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- dict "dropped" $dropped "renamed" $renamed | toJson -}}
{{- end }}

{{/*
Takes the result of nodeward.installed. Returns the usernames of the agents whose writes to Nodes or to other objects
are enforced, as a sorted JSON list.
*/}}
{{- define "nodeward.enforcedAgents" -}}
{{- $usernames := dig "objects" "enforce" dict . | keys -}}
{{- range $username, $action := .actions -}}
  {{- $ownUsername := include "nodeward.username" (dict "namespace" $.namespace "name" $.settings.policyName) -}}
  {{- $isDriver := and (not $.noDriver) (eq $username (include "nodeward.username" $.driverAccount)) -}}
  {{- $isAgent := and (ne $username $ownUsername) (not $isDriver) -}}
  {{- if and $isAgent (eq $action "enforce") -}}
    {{- $usernames = append $usernames $username -}}
  {{- end -}}
{{- end -}}
{{- $usernames | uniq | sortAlpha | toJson -}}
{{- end }}
