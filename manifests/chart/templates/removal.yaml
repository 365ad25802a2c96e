{{- /*
Refuses an install or an upgrade that would stop restricting an enforced agent, or turn off an enforced `unlisted`,
just because the new values lack it. That happens when someone applies the wrong values file. This file renders
nothing, and an offline render passes, because it cannot see the cluster.
*/ -}}
{{- if and .Values.enabled (not .Values.auditOnly) }}
{{- $dropped := (include "nodeward.departingAgents" . | fromJson).dropped }}
{{- $installed := include "nodeward.installed" . | fromJson }}

{{- /* In policyOnly mode the driver keeps its own permissions. Values that lack its service account get Fluid's. */}}
{{- if and (eq ($installed.mode | default "") "policyOnly") (not $installed.noDriver)
  (include "nodeward.driverEnabled" .) }}
{{- $old := $installed.driverAccount }}
{{- $oldUsername := include "nodeward.username" $old }}
{{- $isDefault := eq (include "nodeward.username" .Values.driver.serviceAccount)
  "system:serviceaccount:fluid-system:fluid-csi" }}
{{- $isListed := hasKey (include "nodeward.accounts" . | fromJson) $oldUsername }}
{{- if and $isDefault (not $isListed) (eq (dig "actions" $oldUsername "" $installed) "enforce") }}
{{- $dropped = append $dropped (printf "%s/%s (driver.serviceAccount)" $old.namespace $old.name) }}
{{- end }}
{{- end }}

{{- $wasUnlistedEnforced := eq (dig "unlisted" "action" "" $installed) "enforce" }}
{{- if and $wasUnlistedEnforced (not (include "nodeward.unlistedAction" .)) }}
{{- $dropped = append $dropped "every service account that is not listed (unlisted)" }}
{{- end }}

{{- with $dropped }}
{{- fail (join "\n" (list
  "These values would stop restricting service accounts that are enforced now:"
  (join "\n" . | indent 2)
  "Nothing was changed. If this is the wrong values file, `nodeward scan -o values` prints the installed values."
  "To remove a restriction on purpose, first upgrade with its action set to audit, and then remove it."
  "To rename a service account, keep the agent's key and profile, and set the new name in its serviceAccount."
  "In an emergency, auditOnly=true turns all enforcement for agents off in one step.")) }}
{{- end }}
{{- end }}
