{{/* The parts of NOTES.txt. */}}

{{- define "nodeward.forFluid" -}}
{{- if eq .Values.driver.name "fuse.csi.fluid.io" }}true{{ end -}}
{{- end }}

{{/* Each mode sets all three of Fluid's values, and so undoes what another mode has set. */}}
{{- define "nodeward.notes.fluid" -}}
{{- $daemonSet := eq .Values.mode "daemonset" -}}
{{- $stateDir := clean .Values.stateDir -}}
{{- if and $daemonSet (not .Values.driver.transitionalGrant) -}}
If Fluid has useNodeAuthorization=false now, its old pods would lose their rights
mid-rollout. First upgrade this release with driver.transitionalGrant set to true
in your values, and set that to false when Fluid has moved.

{{ end -}}
Next, with FLUID_VERSION set to the version of the Fluid chart that you run and
FLUID_VALUES to its values file, and with Fluid's release name and --namespace if
they differ. Add these settings to that file too:
{{ if $daemonSet }}
  kubectl rollout status daemonset/{{ include "nodeward.fullname" . }} --namespace {{ .Release.Namespace }}
{{- end }}
  helm upgrade fluid fluid/fluid --version "$FLUID_VERSION" --values "$FLUID_VALUES" \
    --set csi.useNodeAuthorization={{ ne .Values.mode "policyOnly" }} \
    --set csi.kubelet.kubeConfigFile={{ $daemonSet | ternary (printf "%s/kubeconfig" $stateDir) "/etc/kubernetes/kubelet.conf" }} \
    --set csi.kubelet.certDir={{ $daemonSet | ternary $stateDir (printf "%s/pki" (clean .Values.kubeletDir)) }}
{{- if eq .Values.mode "sidecar" }} \
    --post-renderer nodeward --post-renderer-args inject \
    --post-renderer-args --image={{ include "nodeward.image" . }}
{{- if not (include "nodeward.unlessFalse" (.Values.mounts).enabled) }} \
    --post-renderer-args --mounts=false
{{- end }}

Helm 4 needs HELM_PLUGINS=DIR/extras before that command, where `nodeward chart DIR`
has written the chart. Every later upgrade of Fluid needs the same post-renderer flags.
{{- end }}
{{- if not $daemonSet }}

If your kubelet's kubeconfig and certificates are elsewhere, give those paths.
{{- end }}

Then see that it worked:

  kubectl rollout status daemonset/csi-nodeplugin-fluid --namespace {{ .Values.driver.serviceAccount.namespace }}
  nodeward check --namespace {{ .Release.Namespace }}
{{- end }}

{{- define "nodeward.notes.otherDriver" -}}
{{- if eq .Values.mode "daemonset" -}}
Next, mount the host's {{ clean .Values.stateDir }} into the plugin of {{ .Values.driver.name }},
and have it call nodeward.sock there, as the manual shows for drivers.
{{- else if eq .Values.mode "sidecar" -}}
Next, add nodeward's container to the pod of {{ .Values.driver.name }}, as in the
extras/kustomize/sidecar.yaml that `nodeward chart` writes, and have the plugin call its nodeward.sock.
{{- else -}}
The policy is installed for {{ .Values.driver.name }}, which patches its Node itself.
{{- end }}

Then see that it worked:

  nodeward check --namespace {{ .Release.Namespace }} --release {{ .Release.Name }}
{{- end }}

{{/* What another driver's release has kept of Fluid's defaults, in JSON. */}}
{{- define "nodeward.notes.fluidsDefaults" -}}
{{- $kept := list -}}
{{- if and (include "nodeward.driverEnabled" .) (not (include "nodeward.forFluid" .)) -}}
{{- range $field, $entries := pick .Values.driver.labels "prefixes" "keys" -}}
{{- range $entries }}{{ if hasPrefix "fluid.io/" . }}{{ $kept = append $kept (printf "driver.labels.%s: %s" $field .) }}{{ end }}{{ end -}}
{{- end -}}
{{- if eq .Values.driver.serviceAccount.name "fluid-csi" }}{{ $kept = append $kept "driver.serviceAccount.name: fluid-csi" }}{{ end -}}
{{- end -}}
{{- toJson $kept -}}
{{- end }}
