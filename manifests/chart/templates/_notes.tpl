{{/* These templates are the parts of NOTES.txt. */}}

{{/* Returns a non-empty string if the CSI driver is Fluid's. */}}
{{- define "nodeward.isForFluid" -}}
{{- if eq .Values.driver.name "fuse.csi.fluid.io" }}true{{ end -}}
{{- end }}

{{/*
Renders the next steps for Fluid. The helm command sets all three of Fluid's values in every mode, so that it undoes the
settings of another mode.
*/}}
{{- define "nodeward.notes.fluid" -}}
{{- $isDaemonSetMode := eq .Values.mode "daemonset" -}}
{{- $kubeconfig := "/etc/kubernetes/kubelet.conf" -}}
{{- $certDir := printf "%s/pki" (clean .Values.kubeletDir) -}}
{{- if $isDaemonSetMode -}}
  {{- $kubeconfig = printf "%s/kubeconfig" (clean .Values.stateDir) -}}
  {{- $certDir = clean .Values.stateDir -}}
{{- end -}}
{{- if and $isDaemonSetMode (not .Values.driver.transitionalGrant) -}}
First check whether Fluid runs with csi.useNodeAuthorization=false.
If it does, its old pods would lose their permissions on Nodes during the rollout.
To prevent that, first upgrade this release with driver.transitionalGrant set to true
in your values. Set it back to false when the rollout of Fluid has finished.

{{ end -}}
Upgrade Fluid so that its CSI plugin stops using the kubelet's credentials.
Set FLUID_VERSION to the version of the Fluid chart that you run, and FLUID_VALUES
to its values file. Change the release name and add --namespace if yours differ.
Also add the three --set values to that file, so that later upgrades keep them.
{{ if $isDaemonSetMode }}
  kubectl rollout status daemonset/{{ include "nodeward.fullname" . }} --namespace {{ .Release.Namespace }}
{{- end }}
  helm upgrade fluid fluid/fluid --version "$FLUID_VERSION" --values "$FLUID_VALUES" \
    --set csi.useNodeAuthorization={{ ne .Values.mode "policyOnly" }} \
    --set csi.kubelet.kubeConfigFile={{ $kubeconfig }} \
    --set csi.kubelet.certDir={{ $certDir }}
{{- if eq .Values.mode "sidecar" }} \
    --post-renderer nodeward --post-renderer-args inject \
    --post-renderer-args --image={{ include "nodeward.image" . }}
{{- if not (include "nodeward.unlessFalse" (.Values.mounts).enabled) }} \
    --post-renderer-args --mounts=false
{{- end }}

With Helm 4, first run `nodeward chart DIR`, and put HELM_PLUGINS=DIR/extras before
the helm command. Pass the same post-renderer flags to every later upgrade of Fluid.
An upgrade without them removes the sidecar.
{{- end }}
{{- if not $isDaemonSetMode }}

If your kubelet keeps its kubeconfig and certificates elsewhere, use those paths
in the command.
{{- end }}

Then check the result:

  kubectl rollout status daemonset/csi-nodeplugin-fluid --namespace {{ .Values.driver.serviceAccount.namespace }}
  nodeward check --namespace {{ .Release.Namespace }}
{{- end }}

{{/* Renders the next steps for any other CSI driver. */}}
{{- define "nodeward.notes.otherDriver" -}}
{{- if eq .Values.mode "daemonset" -}}
Next, mount the host directory {{ clean .Values.stateDir }} into the node plugin of
{{ .Values.driver.name }}. Have the plugin label its Node through the socket
nodeward.sock in that directory. The manual's page for CSI drivers shows how.
{{- else if eq .Values.mode "sidecar" -}}
Next, add nodeward's container to the node plugin's pod of {{ .Values.driver.name }}.
`nodeward chart DIR` writes an example to DIR/extras/kustomize/sidecar.yaml.
Have the plugin label its Node through the container's socket, nodeward.sock.
{{- else -}}
The admission policy for {{ .Values.driver.name }} is installed. No sidecar runs
in this mode, so the driver goes on patching its Node itself.
{{- end }}

Then check the result:

  nodeward check --namespace {{ .Release.Namespace }} --release {{ .Release.Name }}
{{- end }}

{{/* Returns the defaults for Fluid that a release for another CSI driver has not replaced, as a JSON list. */}}
{{- define "nodeward.notes.remainingFluidDefaults" -}}
{{- $remaining := list -}}
{{- if and (include "nodeward.driverEnabled" .) (not (include "nodeward.isForFluid" .)) -}}
  {{- range $field, $entries := pick .Values.driver.labels "prefixes" "keys" -}}
    {{- range $entry := $entries -}}
      {{- if hasPrefix "fluid.io/" $entry -}}
        {{- $remaining = append $remaining (printf "driver.labels.%s: %s" $field $entry) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- if eq .Values.driver.serviceAccount.name "fluid-csi" -}}
    {{- $remaining = append $remaining "driver.serviceAccount.name: fluid-csi" -}}
  {{- end -}}
{{- end -}}
{{- toJson $remaining -}}
{{- end }}

{{/* Returns the paths of the values whose action is audit, as a sorted JSON list. */}}
{{- define "nodeward.notes.entriesInAudit" -}}
{{- $paths := list -}}
{{- range $account := include "nodeward.accounts" . | fromJson -}}
  {{- if eq $account.action "audit" -}}
    {{- $paths = append $paths $account.source -}}
  {{- else if and $account.resources (eq $account.objectsAction "audit") -}}
    {{- $paths = append $paths (printf "%s.objects" $account.source) -}}
  {{- end -}}
{{- end -}}
{{- if eq (include "nodeward.unlistedAction" .) "audit" -}}
  {{- $paths = append $paths "unlisted" -}}
{{- end -}}
{{- sortAlpha $paths | toJson -}}
{{- end }}
