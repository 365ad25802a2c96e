{{/* These helpers compare the new values with the release that is in the cluster. An offline render sees none. */}}

{{/* What the installed chart has recorded with nodeward.installation, in JSON. */}}
{{- define "nodeward.installed" -}}
{{- lookup "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "" (include "nodeward.fullname" .)
  | dig "metadata" "annotations" "nodeward.io/installation" "{}" -}}
{{- end }}

{{/*
The agents' service accounts that are enforced now, and that the new values do not list. Returns two lists of
descriptions in JSON: `renamed` has those whose entry now gives another service account, and `dropped` the others.
*/}}
{{- define "nodeward.departingAgents" -}}
{{- $installed := include "nodeward.installed" . | fromJson -}}
{{- $listed := include "nodeward.accounts" . | fromJson -}}
{{- $dropped := list -}}
{{- $renamed := list -}}
{{- range $username := include "nodeward.enforcedAgents" $installed | fromJsonArray -}}
{{- if not (hasKey $listed $username) -}}
{{- $account := $username | trimPrefix "system:serviceaccount:" | replace ":" "/" -}}
{{- /* The chart 0.1.0 did not record the agents' keys and profiles. */ -}}
{{- $old := dig "entries" $username dict $installed -}}
{{- $new := get ($.Values.agents | default dict) ($old.name | default "") | default dict -}}
{{- /*
A service account that changes with the profile's default, or with a lost override, was not renamed on purpose.
*/ -}}
{{- $isSpelledOut := or ($new.serviceAccount).name ($new.serviceAccount).namespace -}}
{{- $description := empty $old | ternary $account (printf "%s (agents.%s)" $account $old.name) -}}
{{- if and $isSpelledOut (eq ($new.profile | default "") $old.profile) -}}
{{- $renamed = append $renamed $description -}}
{{- else -}}
{{- $dropped = append $dropped $description -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- dict "dropped" $dropped "renamed" $renamed | toJson -}}
{{- end }}

{{/*
Takes an installation's record, and returns in JSON the usernames of the agents for which anything is enforced.
*/}}
{{- define "nodeward.enforcedAgents" -}}
{{- $usernames := dig "objects" "enforce" dict . | keys -}}
{{- range $username, $action := .actions -}}
{{- $own := include "nodeward.username" (dict "namespace" $.namespace "name" $.settings.policyName) -}}
{{- $isDriver := and (not $.noDriver) (eq $username (include "nodeward.username" $.driverAccount)) -}}
{{- if and (eq $action "enforce") (ne $username $own) (not $isDriver) -}}
{{- $usernames = append $usernames $username -}}
{{- end -}}
{{- end -}}
{{- $usernames | uniq | sortAlpha | toJson -}}
{{- end }}
