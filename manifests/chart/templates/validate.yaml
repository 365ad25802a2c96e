{{- /* Checks the values in ways that values.schema.json cannot express. This file renders nothing. */ -}}
{{- if .Values.enabled }}
  {{- include "nodeward.validate.kubernetesVersion" . }}
  {{- include "nodeward.validate.driverLabels" . }}
  {{- include "nodeward.validate.pools" . }}
  {{- include "nodeward.validate.driverAction" . }}
  {{- include "nodeward.validate.agents" . }}
  {{- include "nodeward.validate.startupTaint" . }}
  {{- include "nodeward.validate.ports" . }}
  {{- include "nodeward.validate.stateDir" . }}
{{- end }}

{{- define "nodeward.validate.kubernetesVersion" }}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
  {{- fail (printf (print
    "nodeward needs Kubernetes 1.30 or later, and this is %s. It relies on ValidatingAdmissionPolicy, and on tokens "
    "that contain their node's name. Upgrade the cluster, or pass --kube-version if you are running helm template.")
    .Capabilities.KubeVersion.Version) }}
{{- end }}
{{- end }}

{{- define "nodeward.validate.driverLabels" }}
{{- $labels := (include "nodeward.settings" . | fromJson).driver.labels }}
{{- if not (or $labels.prefixes $labels.keys) }}
  {{- fail (print
    "driver.labels lists no prefixes and no keys, so the CSI driver could not set any label. List at least one in "
    "driver.labels.prefixes or driver.labels.keys.") }}
{{- end }}

{{- /* These are the labels that the driver must not be able to set, each with the reason. */}}
{{- $forbidden := dict "nodeward.io/policy-probe" "the policy self-test needs it to be forbidden" }}
{{- range $key := include "nodeward.poolKeys" . | fromJsonArray }}
  {{- $_ := set $forbidden $key "restrictions.pools selects on it, and the driver could choose its own pool" }}
{{- end }}
{{- range $key, $reason := $forbidden }}
  {{- $isCovered := has $key $labels.keys }}
  {{- /* A prefix counts even in a reserved domain, because released sidecars check their settings that way. */}}
  {{- range $prefix := $labels.prefixes }}
    {{- $isCovered = or $isCovered (hasPrefix $prefix $key) }}
  {{- end }}
  {{- if $isCovered }}
    {{- fail (printf (print
      "driver.labels may not cover the label %s, because %s. Change driver.labels.prefixes or driver.labels.keys so "
      "that they do not match this label.")
      $key $reason) }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "nodeward.validate.pools" }}
{{- if .Values.restrictions.confineKubelets }}
  {{- $protectedKeys := include "nodeward.protectedPoolKeys" . | fromJsonArray }}
  {{- range $key := include "nodeward.poolKeys" . | fromJsonArray }}
    {{- if not (has $key $protectedKeys) }}
      {{- fail (printf (print
        "An entry of restrictions.pools selects on the label %s, which a kubelet must be free to change. A kubelet "
        "could thus choose its own pool, in spite of restrictions.confineKubelets. Select the pool by another label.")
        $key) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "nodeward.validate.driverAction" }}
{{- $isInAudit := and (include "nodeward.driverEnabled" .) (eq (.Values.driver.action | default "") "audit") }}
{{- $chartGrantsPermissions := or (ne .Values.mode "policyOnly") .Values.driver.transitionalGrant }}
{{- if and $isInAudit $chartGrantsPermissions }}
  {{- fail (print
    "driver.action=audit would leave the permissions that this chart grants on Nodes unrestricted. Set "
    "driver.action=enforce, or use audit with mode=policyOnly and driver.transitionalGrant=false.") }}
{{- end }}
{{- end }}

{{- define "nodeward.validate.agents" }}
{{- $keyListNames := list }}
{{- range (include "nodeward.allowFormat" . | fromJson).keyLists }}
  {{- $keyListNames = append $keyListNames .name }}
{{- end }}
{{- range $name, $agent := .Values.agents }}
  {{- $allow := ($agent).allow | default dict }}
  {{- include "nodeward.validate.fields" (dict "agentName" $name "allow" $allow) }}
  {{- range $listName, $patterns := $allow }}
    {{- if has $listName $keyListNames }}
      {{- include "nodeward.validate.patterns" (dict "agentName" $name "listName" $listName "patterns" $patterns) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{- /* Takes a dict with agentName and allow, and checks the two lists whose entries are fields of a Node. */}}
{{- define "nodeward.validate.fields" }}
{{- range $field := .allow.fields }}
  {{- $isTopLevelField := regexMatch "^(spec|status)[.][a-z][A-Za-z]*$" $field }}
  {{- $hasOwnList := has $field (list "spec.taints" "status.conditions") }}
  {{- if or (not $isTopLevelField) $hasOwnList }}
    {{- fail (printf (print
      "agents.%s.allow.fields contains %q, which cannot be allowed there. Give one top-level field of the Node's spec "
      "or status, such as spec.providerID. Taints and conditions have lists of their own: addTaints, removeTaints "
      "and conditions.")
      $.agentName $field) }}
  {{- end }}
{{- end }}
{{- $droppableFields := "^status[.]((nodeInfo[.])?[a-z][A-Za-z]*|runtimeHandlers[.]features[.]userNamespaces)$" }}
{{- range $field := .allow.dropFields }}
  {{- if not (regexMatch $droppableFields $field) }}
    {{- fail (printf (print
      "agents.%s.allow.dropFields contains %q, which cannot be allowed there. Give one field directly under the "
      "Node's status or status.nodeInfo, or give status.runtimeHandlers.features.userNamespaces.")
      $.agentName $field) }}
  {{- end }}
{{- end }}
{{- end }}

{{- /* Takes a dict with agentName, listName and patterns, and checks that each pattern is a key or a prefix. */}}
{{- define "nodeward.validate.patterns" }}
{{- $segment := "[A-Za-z0-9][-A-Za-z0-9_.]{0,252}" }}
{{- $prefix := printf "(%s(/[-A-Za-z0-9_.]{0,63})?)?[*]" $segment }}
{{- $exactKey := printf "(%s/)?%s" $segment $segment }}
{{- range $pattern := .patterns }}
  {{- if not (regexMatch (printf "^(%s|%s)$" $prefix $exactKey) $pattern) }}
    {{- fail (printf (print
      "agents.%s.allow.%s contains the malformed pattern %q. Give one exact key, such as example.com/key, or a prefix "
      "that ends in *, such as example.com/*.")
      $.agentName $.listName $pattern) }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "nodeward.validate.startupTaint" }}
{{- with $key := (.Values.startupTaint).key }}
  {{- if not (include "nodeward.runsSidecar" $) }}
    {{- fail (print
      "startupTaint.key is set, but these values run no sidecar, so nothing would remove the taint. Unset "
      "startupTaint.key, or set driver.enabled=true with a mode other than policyOnly.") }}
  {{- end }}
  {{- if regexMatch "^node(-role|[.]cloudprovider)?[.]kubernetes[.]io/" $key }}
    {{- fail (printf (print
      "startupTaint.key is %s, a taint that Kubernetes itself manages and that the sidecar must not remove. Choose a "
      "key such as nodeward.io/driver-not-ready.")
      $key) }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "nodeward.validate.ports" }}
{{- if eq (int .Values.ports.kubeconfig) (int .Values.ports.http) }}
  {{- fail "ports.kubeconfig and ports.http are the same. Give each its own port." }}
{{- end }}
{{- end }}

{{- /*
The init container makes nodeward's user the owner of stateDir. That must never happen to a directory that other
programs use.
*/}}
{{- define "nodeward.validate.stateDir" }}
{{- $stateDir := clean .Values.stateDir }}
{{- $kubeletDir := printf "%s/" (clean .Values.kubeletDir) }}
{{- $isTopLevel := not (regexMatch "^/[^/]+/." $stateDir) }}
{{- $isSystemDir := has $stateDir (list "/var/run" "/var/lib" "/dev/shm") }}
{{- $containsKubeletDir := hasPrefix (printf "%s/" $stateDir) $kubeletDir }}
{{- $isInKubeletDir := hasPrefix $kubeletDir $stateDir }}
{{- if or $isTopLevel $isSystemDir $containsKubeletDir $isInKubeletDir }}
  {{- fail (printf (print
    "stateDir is %s, which other programs may also use. nodeward changes the owner of this directory, so it needs a "
    "directory of its own, such as /run/nodeward.")
    $stateDir) }}
{{- end }}
{{- end }}
