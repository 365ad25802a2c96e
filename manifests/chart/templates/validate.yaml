{{- /* What the schema cannot say. This file renders nothing. */ -}}
{{- if .Values.enabled }}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- fail (printf "nodeward needs Kubernetes 1.30 or later, for ValidatingAdmissionPolicy and tokens that name their node, and this is %s: upgrade the cluster, or pass --kube-version to helm template" .Capabilities.KubeVersion.Version) }}
{{- end }}

{{- $labels := (include "nodeward.settings" . | fromJson).driver.labels }}
{{- if not (or $labels.prefixes $labels.keys) }}
{{- fail "driver.labels owns no label: list a prefix or a key" }}
{{- end }}

{{- /* By plain prefix, reserved domains too: released sidecars judge their settings that way. */}}
{{- $forbidden := dict "nodeward.io/policy-probe" "the proof needs it to be forbidden" }}
{{- range .Values.restrictions.pools }}
{{- range $key, $_ := .nodeSelector }}
{{- $_ := set $forbidden $key "restrictions.pools selects on it, so the driver could choose its own pool" }}
{{- end }}
{{- end }}
{{- range $key, $why := $forbidden }}
{{- $owned := has $key $labels.keys }}
{{- range $labels.prefixes }}{{ $owned = or $owned (hasPrefix . $key) }}{{ end }}
{{- if $owned }}
{{- fail (printf "driver.labels may not cover %s: %s" $key $why) }}
{{- end }}
{{- end }}

{{- if .Values.restrictions.confineKubelets }}
{{- $frozen := include "nodeward.frozenPoolKeys" . | fromJsonArray }}
{{- range include "nodeward.poolKeys" . | fromJsonArray }}
{{- if not (has . $frozen) }}
{{- fail (printf "restrictions.confineKubelets cannot hold a pool that selects on %s, which a kubelet must be free to change: select on another label" .) }}
{{- end }}
{{- end }}
{{- end }}

{{- if and (include "nodeward.driverEnabled" .) (eq (.Values.driver.action | default "") "audit") (or (ne .Values.mode "policyOnly") .Values.driver.transitionalGrant) }}
{{- fail "driver.action=audit would leave this chart's own grant unconfined: it needs mode=policyOnly and driver.transitionalGrant=false" }}
{{- end }}

{{- range $name, $agent := .Values.agents }}
{{- range (($agent).allow).fields }}
{{- if or (not (regexMatch "^(spec|status)[.][a-z][A-Za-z]*$" .)) (has . (list "spec.taints" "status.conditions")) }}
{{- fail (printf "agents.%s.allow.fields holds %q: give one whole field of the Node's spec or status, such as spec.providerID; taints and conditions have lists of their own" $name .) }}
{{- end }}
{{- end }}
{{- range (($agent).allow).dropFields }}
{{- if not (regexMatch "^status[.]((nodeInfo[.])?[a-z][A-Za-z]*|runtimeHandlers[.]features[.]userNamespaces)$" .) }}
{{- fail (printf "agents.%s.allow.dropFields holds %q: give one whole field of the Node's status or of its nodeInfo, or status.runtimeHandlers.features.userNamespaces" $name .) }}
{{- end }}
{{- end }}
{{- range $field, $patterns := omit (($agent).allow | default dict) "cordon" "fields" "dropFields" }}
{{- range $patterns }}
{{- if not (regexMatch "^([*]|[A-Za-z0-9][-A-Za-z0-9_.]{0,252}(/[-A-Za-z0-9_.]{0,63})?[*]|([A-Za-z0-9][-A-Za-z0-9_.]{0,252}/)?[A-Za-z0-9][-A-Za-z0-9_.]{0,252})$" .) }}
{{- fail (printf "agents.%s.allow.%s holds the malformed pattern %q: give one exact key, such as example.com/key, or a prefix that ends in *, such as example.com/*" $name $field .) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- with (.Values.startupTaint).key }}
{{- if not (include "nodeward.serves" $) }}
{{- fail "without a sidecar nothing would remove the startup taint: unset startupTaint.key, or enable the driver in a mode other than policyOnly" }}
{{- end }}
{{- if regexMatch "^node(-role|[.]cloudprovider)?[.]kubernetes[.]io/" . }}
{{- fail (printf "startupTaint.key %s is a taint of Kubernetes' own: choose a key such as nodeward.io/driver-not-ready" .) }}
{{- end }}
{{- end }}

{{- if eq (int .Values.ports.kubeconfig) (int .Values.ports.http) }}
{{- fail "ports.kubeconfig and ports.http are the same: give each its own" }}
{{- end }}

{{- /* The init container hands stateDir to nodeward's user, which must never happen to a directory that holds other things. */ -}}
{{- $stateDir := clean .Values.stateDir }}
{{- $kubeletDir := printf "%s/" (clean .Values.kubeletDir) }}
{{- if or (not (regexMatch "^/[^/]+/." $stateDir)) (has $stateDir (list "/var/run" "/var/lib" "/dev/shm")) (hasPrefix (printf "%s/" $stateDir) $kubeletDir) (hasPrefix $kubeletDir $stateDir) }}
{{- fail (printf "stateDir %s is not nodeward's alone: use a directory of its own, such as /run/nodeward" $stateDir) }}
{{- end }}
{{- end }}
