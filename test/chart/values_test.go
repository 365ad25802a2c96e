package chart

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/test/internal/rig"
)

func TestNullMeansUnset(t *testing.T) {
	t.Parallel()
	// Each optional value, with what null must give the same as.
	optional := map[string]string{
		"fullnameOverride": `""`, "commonLabels": "{}", "commonLabels.team": "", "agents": "{}",
		"driver.enabled": "true", "driver.action": `""`, "driver.transitionalGrant": "false",
		"driver.labels.prefixes": "[]", "driver.labels.keys": "[]", "driver.volumes.keyAttribute": `""`, "driver.volumes.extraLabels": "[]",
		"driver.volumes":     `{keyAttribute: "", keyPrefix: "", nameAttributes: [], pvLabelPrefix: "", extraLabels: [], typeAttribute: "", pathAttribute: ""}`,
		"restrictions.pools": "[]", "restrictions.confineKubelets": "false", "proof": "{}", "proof.interval": `""`, "proof.strict": "false",
		"startupTaint": "{}", "startupTaint.key": `""`, "image.tag": `""`, "image.digest": `""`, "image.pullPolicy": `""`, "image.pullSecrets": "[]",
		"monitoring": "{}", "monitoring.rules": "{}", "monitoring.podMonitor.enabled": "false", "logging": "{}", "logging.format": `""`, "logging.verbosity": "0",
		"priorityClass": `{name: ""}`, "priorityClass.name": `""`, "priorityClass.quota": "false", "seLinuxOptions": "{}", "tolerations": "[]",
		"podAnnotations": "{}", "podAnnotations.note": "", "maxUnavailable": `""`,
		"global": "", "mounts": "", "mounts.enabled": "", "mounts.repair": "", "resources.limits.cpu": "", "resources.limits.memory": `""`,
	}
	for _, helm := range []string{"3.19.0", "4.2.0"} {
		t.Run(helm, func(t *testing.T) {
			t.Parallel()
			with := func(path, value string) (string, error) {
				nested := "{" + strings.ReplaceAll(path, ".", ": {") + ": " + value + strings.Repeat("}", 1+strings.Count(path, "."))
				return template(t, helm, rig.Chart(t), valuesFile(t, nested))
			}
			stock := rig.Must(with("global", "{}"))(t)
			for path, empty := range optional {
				want := stock
				if empty != "" {
					want = rig.Must(with(path, empty))(t)
				}
				require.Equal(t, want, rig.Must(with(path, "null"))(t), path)
			}
			require.Equal(t, rig.Must(with("restrictions.pools", "[{nodeSelector: {a: b}}]"))(t),
				rig.Must(with("restrictions.pools", "[{nodeSelector: {a: b}, maxLabels: null, allowedLabels: null}]"))(t))

			require.Equal(t, rig.Must(with("agents.a", "{profile: kured, action: audit}"))(t),
				rig.Must(with("agents.a", `{profile: kured, action: audit, serviceAccount: {name: null, namespace: ""}}`))(t))

			bare := pod(t, parse(t, rig.Must(template(t, helm, rig.Chart(t), "--set", "resources=null,nodeSelector=null,affinity=null,image.tag=null"))(t)))
			require.Equal(t, "localhost/nodeward:v0.3.0", bare.Containers[0].Image)
			require.True(t, bare.NodeSelector == nil && bare.Affinity == nil && bare.Containers[0].Resources.Limits == nil)

			// Unset, each of these would have to be guessed, and could allow more than was meant.
			for _, path := range []string{"restrictions.maxLabels", "restrictions.allowedLabels", "rbac.nodeAccess", "image.repository"} {
				_, err := with(path, "null")
				require.ErrorContains(t, err, path[strings.Index(path, ".")+1:])
			}
			_, err := with("restrictions.pools", "[{nodeSelector: {tier: null}}]")
			require.ErrorContains(t, err, "tier")
		})
	}
}

func TestANumberOrABooleanIsRefusedWhereTextIsMeant(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"image: {tag: 0123456}": "image.tag must be text, and was read as 42798. Put it in quotes",
		"image: {tag: 1.10}":    "image.tag must be text, and was read as 1.1",
		"image: {tag: 0}":       "image.tag must be text",
		"restrictions: {pools: [{nodeSelector: {tier: yes}, maxLabels: 1}]}": "restrictions.pools[0].nodeSelector.tier must be text, and was read as true",
		"restrictions: {pools: [{nodeSelector: {maxLabels: 1}}]}":            "nodeSelector.maxLabels must be text",
		"driver: {labels: {values: [a, 010]}}":                               "driver.labels.values[1] must be text",
		"commonLabels: {team: 7}":                                            "commonLabels.team must be text",
		"nodeSelector: {gpu: no}":                                            "nodeSelector.gpu must be text",
		"podAnnotations: {port: 9742}":                                       "podAnnotations.port must be text",
		"monitoring: {rules: {labels: {tier: 1}}}":                           "monitoring.rules.labels.tier must be text",
		"tolerations: [{key: gpu, value: true, tolerationSeconds: 1}]":       "tolerations[0].value must be text",
		"affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{values: [1]}]}}]}}": "matchExpressions[0].values[0] must be text",
		"driver: {serviceAccount: {namespace: 010}}": "namespace",
	} {
		for _, helm := range []string{"3.19.0", "4.2.0"} {
			_, err := template(t, helm, rig.Chart(t), valuesFile(t, values))
			require.ErrorContains(t, err, want, values)
		}
	}
	quoted := valuesFile(t, `{image: {tag: "0123456"}, tolerations: [{key: a, tolerationSeconds: 1}], affinity: {podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1}]}}}`)
	require.Equal(t, "localhost/nodeward:0123456", pod(t, render(t, quoted)).Containers[0].Image)
}
