package chart

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// renderer renders nodeward's chart with one version of Helm.
type renderer struct {
	t    *testing.T
	helm string
}

// tryWith sets the value at a path such as image.tag. The value is YAML.
func (r renderer) tryWith(path, value string) (string, error) {
	keys := strings.Split(path, ".")
	nested := "{" + strings.Join(keys, ": {") + ": " + value + strings.Repeat("}", len(keys))
	return helmTemplate(r.t, r.helm, rig.Chart(r.t), valuesFlag(r.t, nested))
}

func (r renderer) with(path, value string) string { return rig.Must(r.tryWith(path, value))(r.t) }

func TestNullMeansUnset(t *testing.T) {
	t.Parallel()
	for _, helm := range []string{helm3, helm4} {
		t.Run(helm, func(t *testing.T) {
			t.Parallel()
			r := renderer{t: t, helm: helm}
			r.requireNullMeansEmpty()
			r.requireNullChangesNothing()
			r.requireNullRemovesDefaultsOfThePod()
			r.requireNullIsRefusedWhereItWouldBeUnsafe()
		})
	}
}

func (r renderer) requireNullMeansEmpty() {
	pathsByEquivalent := map[string][]string{
		`""`: {
			"fullnameOverride", "driver.action", "driver.volumes.keyAttribute", "proof.interval", "startupTaint.key",
			"image.tag", "image.digest", "image.pullPolicy", "logging.format", "priorityClass.name", "maxUnavailable",
			"resources.limits.memory",
		},
		"{}": {
			"commonLabels", "agents", "proof", "startupTaint", "monitoring", "monitoring.rules", "logging",
			"seLinuxOptions", "podAnnotations",
		},
		"[]": {
			"driver.labels.prefixes", "driver.labels.keys", "driver.volumes.extraLabels", "restrictions.pools",
			"image.pullSecrets", "tolerations",
		},
		"false": {
			"driver.transitionalGrant", "restrictions.confineKubelets", "proof.strict",
			"monitoring.podMonitor.enabled", "priorityClass.quota",
		},
		"true":       {"driver.enabled"},
		"0":          {"logging.verbosity"},
		`{name: ""}`: {"priorityClass"},
	}
	const noVolumeRules = `{keyAttribute: "", keyPrefix: "", nameAttributes: [], pvLabelPrefix: "", extraLabels: [], ` +
		`typeAttribute: "", pathAttribute: ""}`
	pathsByEquivalent[noVolumeRules] = []string{"driver.volumes"}

	for equivalent, paths := range pathsByEquivalent {
		for _, path := range paths {
			require.Equal(r.t, r.with(path, equivalent), r.with(path, "null"), path)
		}
	}
}

func (r renderer) requireNullChangesNothing() {
	withDefaults := r.with("global", "{}")
	for _, path := range []string{
		"commonLabels.team", "podAnnotations.note", "global", "mounts", "mounts.enabled", "mounts.repair",
		"resources.limits.cpu",
	} {
		require.Equal(r.t, withDefaults, r.with(path, "null"), path)
	}
	require.Equal(r.t,
		r.with("restrictions.pools", "[{nodeSelector: {a: b}}]"),
		r.with("restrictions.pools", "[{nodeSelector: {a: b}, maxLabels: null, allowedLabels: null}]"))
	require.Equal(r.t,
		r.with("agents.a", "{profile: kured, action: audit}"),
		r.with("agents.a", `{profile: kured, action: audit, serviceAccount: {name: null, namespace: ""}}`))
}

func (r renderer) requireNullRemovesDefaultsOfThePod() {
	const nulls = "resources=null,nodeSelector=null,affinity=null,image.tag=null"
	pod := podIn(r.t, rig.Must(helmTemplate(r.t, r.helm, rig.Chart(r.t), "--set", nulls))(r.t))
	require.Equal(r.t, "localhost/nodeward:v0.3.0", pod.Containers[0].Image)
	require.Nil(r.t, pod.NodeSelector)
	require.Nil(r.t, pod.Affinity)
	require.Nil(r.t, pod.Containers[0].Resources.Limits)
}

// The chart would have to guess each of these values, and could then allow more than the user meant.
func (r renderer) requireNullIsRefusedWhereItWouldBeUnsafe() {
	for _, path := range []string{
		"restrictions.maxLabels", "restrictions.allowedLabels", "rbac.nodeAccess", "image.repository",
	} {
		_, lastKey, _ := strings.Cut(path, ".")
		_, err := r.tryWith(path, "null")
		require.ErrorContains(r.t, err, lastKey)
	}
	_, err := r.tryWith("restrictions.pools", "[{nodeSelector: {tier: null}}]")
	require.ErrorContains(r.t, err, "tier")
}

func TestANumberOrABooleanIsRefusedWhereTextIsMeant(t *testing.T) {
	t.Parallel()
	cases := []badValues{
		{values: "image: {tag: 0123456}", wantError: "image.tag must be text, and was read as 42798. Put it in quotes"},
		{values: "image: {tag: 1.10}", wantError: "image.tag must be text, and was read as 1.1"},
		{values: "image: {tag: 0}", wantError: "image.tag must be text"},
		{
			values:    "restrictions: {pools: [{nodeSelector: {tier: yes}, maxLabels: 1}]}",
			wantError: "restrictions.pools[0].nodeSelector.tier must be text, and was read as true",
		},
		{
			values:    "restrictions: {pools: [{nodeSelector: {maxLabels: 1}}]}",
			wantError: "nodeSelector.maxLabels must be text",
		},
		{values: "driver: {labels: {values: [a, 010]}}", wantError: "driver.labels.values[1] must be text"},
		{values: "driver: {serviceAccount: {namespace: 010}}", wantError: "namespace"},
		{values: "commonLabels: {team: 7}", wantError: "commonLabels.team must be text"},
		{values: "nodeSelector: {gpu: no}", wantError: "nodeSelector.gpu must be text"},
		{values: "podAnnotations: {port: 9742}", wantError: "podAnnotations.port must be text"},
		{values: "monitoring: {rules: {labels: {tier: 1}}}", wantError: "monitoring.rules.labels.tier must be text"},
		{
			values:    "tolerations: [{key: gpu, value: true, tolerationSeconds: 1}]",
			wantError: "tolerations[0].value must be text",
		},
		{
			values: `
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, preference: {matchExpressions: [{values: [1]}]}}`,
			wantError: "matchExpressions[0].values[0] must be text",
		},
	}
	requireAllRefused(t, helm3, cases)
	requireAllRefused(t, helm4, cases)

	const valid = `
image: {tag: "0123456"}
tolerations: [{key: a, tolerationSeconds: 1}]
affinity: {podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1}]}}
`
	require.Equal(t, "localhost/nodeward:0123456", podIn(t, renderText(t, valuesFlag(t, valid))).Containers[0].Image)
}
