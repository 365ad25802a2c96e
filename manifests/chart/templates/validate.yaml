{{- /* Checks the values in ways that values.schema.json cannot express. This file renders nothing. */ -}}
{{- if .Values.enabled }}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- fail (printf (print
  "nodeward needs Kubernetes 1.30 or later, and this is %s. It relies on ValidatingAdmissionPolicy, and on tokens "
  "that contain their node's name. Upgrade the cluster, or pass --kube-version if you are running helm template.")
  .Capabilities.KubeVersion.Version) }}
{{- end }}

{{- $labels := (include "nodeward.settings" . | fromJson).driver.labels }}
{{- if not (or $labels.prefixes $labels.keys) }}
{{- fail (print
  "driver.labels lists no prefixes and no keys, so the CSI driver could not set any label. List at least one in "
  "driver.labels.prefixes or driver.labels.keys.") }}
{{- end }}

{{- /*
This compares plain prefixes, even in reserved domains, because released sidecars check their settings that way.
*/}}
{{- $forbidden := dict "nodeward.io/policy-probe" "the policy self-test needs it to be forbidden" }}
{{- range .Values.restrictions.pools }}
{{- range $key, $_ := .nodeSelector }}
{{- $_ := set $forbidden $key "restrictions.pools selects on it, and the driver could choose its own pool" }}
{{- end }}
{{- end }}
{{- range $key, $why := $forbidden }}
{{- $owned := has $key $labels.keys }}
{{- range $labels.prefixes }}{{ $owned = or $owned (hasPrefix . $key) }}{{ end }}
{{- if $owned }}
{{- fail (printf (print
  "driver.labels may not cover the label %s, because %s. Change driver.labels.prefixes or driver.labels.keys so "
  "that they do not match this label.")
  $key $why) }}
{{- end }}
{{- end }}

{{- if .Values.restrictions.confineKubelets }}
{{- $frozen := include "nodeward.frozenPoolKeys" . | fromJsonArray }}
{{- range include "nodeward.poolKeys" . | fromJsonArray }}
{{- if not (has . $frozen) }}
{{- fail (printf (print
  "An entry of restrictions.pools selects on the label %s, which a kubelet must be free to change. A kubelet "
  "could thus choose its own pool, in spite of restrictions.confineKubelets. Select the pool by another label.")
  .) }}
{{- end }}
{{- end }}
{{- end }}

{{- if and (include "nodeward.driverEnabled" .) (eq (.Values.driver.action | default "") "audit")
  (or (ne .Values.mode "policyOnly") .Values.driver.transitionalGrant) }}
{{- fail (print
  "driver.action=audit would leave the permissions that this chart grants on Nodes unrestricted. Set "
  "driver.action=enforce, or use audit with mode=policyOnly and driver.transitionalGrant=false.") }}
{{- end }}

{{- range $name, $agent := .Values.agents }}
{{- range (($agent).allow).fields }}
{{- if or (not (regexMatch "^(spec|status)[.][a-z][A-Za-z]*$" .)) (has . (list "spec.taints" "status.conditions")) }}
{{- fail (printf (print
  "agents.%s.allow.fields contains %q, which cannot be allowed there. Give one top-level field of the Node's spec "
  "or status, such as spec.providerID. Taints and conditions have lists of their own: addTaints, removeTaints "
  "and conditions.")
  $name .) }}
{{- end }}
{{- end }}
{{- range (($agent).allow).dropFields }}
{{- if not (regexMatch "^status[.]((nodeInfo[.])?[a-z][A-Za-z]*|runtimeHandlers[.]features[.]userNamespaces)$" .) }}
{{- fail (printf (print
  "agents.%s.allow.dropFields contains %q, which cannot be allowed there. Give one field directly under the "
  "Node's status or status.nodeInfo, or give status.runtimeHandlers.features.userNamespaces.")
  $name .) }}
{{- end }}
{{- end }}
{{- range $field, $patterns := omit (($agent).allow | default dict) "cordon" "fields" "dropFields" }}
{{- range $patterns }}
{{- if not (regexMatch (print "^([*]|[A-Za-z0-9][-A-Za-z0-9_.]{0,252}(/[-A-Za-z0-9_.]{0,63})?[*]|"
  "([A-Za-z0-9][-A-Za-z0-9_.]{0,252}/)?[A-Za-z0-9][-A-Za-z0-9_.]{0,252})$") .) }}
{{- fail (printf (print
  "agents.%s.allow.%s contains the malformed pattern %q. Give one exact key, such as example.com/key, or a prefix "
  "that ends in *, such as example.com/*.")
  $name $field .) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- with (.Values.startupTaint).key }}
{{- if not (include "nodeward.serves" $) }}
{{- fail (print
  "startupTaint.key is set, but these values run no sidecar, so nothing would remove the taint. Unset "
  "startupTaint.key, or set driver.enabled=true with a mode other than policyOnly.") }}
{{- end }}
{{- if regexMatch "^node(-role|[.]cloudprovider)?[.]kubernetes[.]io/" . }}
{{- fail (printf (print
  "startupTaint.key is %s, a taint that Kubernetes itself manages and that the sidecar must not remove. Choose a "
  "key such as nodeward.io/driver-not-ready.")
  .) }}
{{- end }}
{{- end }}

{{- if eq (int .Values.ports.kubeconfig) (int .Values.ports.http) }}
{{- fail "ports.kubeconfig and ports.http are the same. Give each its own port." }}
{{- end }}

{{- /*
The init container makes nodeward's user the owner of stateDir. That must never happen to a directory that other
programs use.
*/ -}}
{{- $stateDir := clean .Values.stateDir }}
{{- $kubeletDir := printf "%s/" (clean .Values.kubeletDir) }}
{{- if or (not (regexMatch "^/[^/]+/." $stateDir)) (has $stateDir (list "/var/run" "/var/lib" "/dev/shm"))
  (hasPrefix (printf "%s/" $stateDir) $kubeletDir) (hasPrefix $kubeletDir $stateDir) }}
{{- fail (printf (print
  "stateDir is %s, which other programs may also use. nodeward changes the owner of this directory, so it needs a "
  "directory of its own, such as /run/nodeward.")
  $stateDir) }}
{{- end }}
{{- end }}
