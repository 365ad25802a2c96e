{{- /*
Refuses an install or an upgrade that would stop restricting an enforced agent, or turn off an enforced `unlisted`,
just because the new values lack it. That happens when someone applies the wrong values file. This file renders
nothing, and an offline render passes, because it cannot see the cluster.
*/ -}}
{{- if and .Values.enabled (not .Values.auditOnly) }}
{{- $dropped := (include "nodeward.agentsNoLongerListed" . | fromJson).dropped }}
{{- $installed := include "nodeward.installed" . | fromJson }}

{{- /*
In policyOnly mode the driver's permissions come from its own chart. If the new values lack driver.serviceAccount, the
policy would restrict the default, which is Fluid's, and the real driver would keep its permissions.
*/}}
{{- $wasPolicyOnly := and (eq ($installed.mode | default "") "policyOnly") (not $installed.noDriver) }}
{{- if and $wasPolicyOnly (include "nodeward.driverEnabled" .) }}
  {{- $oldUsername := include "nodeward.username" $installed.driverAccount }}
  {{- $newUsername := include "nodeward.username" .Values.driver.serviceAccount }}
  {{- $wasEnforced := eq (dig "actions" $oldUsername "" $installed) "enforce" }}
  {{- $isStillListed := hasKey (include "nodeward.accounts" . | fromJson) $oldUsername }}
  {{- $usesDefault := eq $newUsername "system:serviceaccount:fluid-system:fluid-csi" }}
  {{- if and $wasEnforced $usesDefault (not $isStillListed) }}
    {{- $dropped = append $dropped (printf "%s (driver.serviceAccount)" (include "nodeward.shortName" $oldUsername)) }}
  {{- end }}
{{- end }}

{{- $wasUnlistedEnforced := eq (dig "unlisted" "action" "" $installed) "enforce" }}
{{- if and $wasUnlistedEnforced (not (include "nodeward.unlistedAction" .)) }}
  {{- $dropped = append $dropped "every service account that is not listed (unlisted)" }}
{{- end }}

{{- if $dropped }}
  {{- fail (join "\n" (list
    "These values would stop restricting service accounts that are enforced now:"
    (join "\n" $dropped | indent 2)
    "Nothing was changed. If this is the wrong values file, `nodeward scan -o values` prints the installed values."
    "To remove a restriction on purpose, first upgrade with its action set to audit, and then remove it."
    "To rename a service account, keep the agent's key and profile, and set the new name in its serviceAccount."
    "In an emergency, auditOnly=true turns all enforcement for agents off in one step.")) }}
{{- end }}
{{- end }}
