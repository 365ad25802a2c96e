package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"
	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fixture"
)

type sarifResult struct{ rule, place, fingerprint, help, suppression string }

// sarifOf validates the output against SARIF's schema, and returns the results by their permission or message.
func sarifOf(t *testing.T, input string, args ...string) (results map[string]sarifResult, scanErr error) {
	t.Helper()
	out, scanErr := nodeward(input, append([]string{"scan", "-o", "sarif", "-f", "-"}, args...)...)
	report, err := sarif.FromString(out, sarif.WithStrictValidation())
	require.NoError(t, err, out)
	require.NoError(t, report.Validate())

	run := report.Runs[0]
	results = map[string]sarifResult{}
	for _, r := range run.Results {
		rule := run.Tool.Driver.Rules[r.RuleIndex]
		require.Equal(t, *rule.ID, *r.RuleID)
		location := r.Locations[0].PhysicalLocation
		result := sarifResult{
			rule:        *r.RuleID,
			place:       fmt.Sprint(*location.ArtifactLocation.URI, ":", *location.Region.StartLine),
			fingerprint: r.PartialFingerprints["primaryLocationLineHash"],
			help:        *rule.Help.Text,
		}
		for _, s := range r.Suppressions {
			result.suppression = *s.Justification
		}
		key := *r.Message.Text
		if parts := strings.Split(key, "`"); len(parts) > 2 {
			key = parts[1]
		}
		results[key] = result
	}
	require.Len(t, results, len(run.Results))
	return results, scanErr
}

const roleInBlockStyle = `apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: role
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
`

func TestSARIFPointsAtTheRuleOrTheBinding(t *testing.T) {
	others := fixture.DaemonSet("a") + fixture.Bound("a", "role")
	asListItem := "- " + strings.ReplaceAll(strings.TrimSpace(roleInBlockStyle), "\n", "\n  ") + "\n"
	fromHelm := "---\n# Source: my chart/templates/rbac.yaml\n" + roleInBlockStyle
	for _, c := range []struct{ input, want string }{
		{roleInBlockStyle + others, "stdin:9"},
		{strings.ReplaceAll(roleInBlockStyle+others, "\n", "\r\n"), "stdin:9"},
		{others + "---\n" + roleInBlockStyle, "stdin:23"},
		{"kind: List\nitems:\n- {kind: ConfigMap}\n" + asListItem + others, "stdin:12"},
		{others + fromHelm, "my%20chart/templates/rbac.yaml:9"},
		// The role is one of Kubernetes' own, so the result points at the binding.
		{fixture.DaemonSet("a") + fixture.Bound("a", "system:node"), "stdin:9"},
	} {
		results, err := sarifOf(t, c.input)
		require.Error(t, err)
		require.Equal(t, c.want, results["get secrets"].place, c.input)
		require.Equal(t, "nodeward/secrets", results["get secrets"].rule)
		require.Contains(t, results["get secrets"].help, "Remove the permission")
	}
}

func TestSARIFKeepsFingerprintsAndSuppressesAcceptedRisks(t *testing.T) {
	before, _ := sarifOf(t, fixture.Agent("get secrets"))
	values := tempFile(t, acceptAll(t, fixture.Agent("get secrets")))

	accepted, err := sarifOf(t, roleInBlockStyle+fixture.DaemonSet("a")+fixture.Bound("a", "role"), "--values", values)
	require.NoError(t, err)
	require.Equal(t, before["get secrets"].fingerprint, accepted["get secrets"].fingerprint)
	require.Equal(t, "It must", accepted["get secrets"].suppression)

	after, err := sarifOf(t, fixture.Agent("get,list secrets"), "--values", values)
	require.Error(t, err)
	require.Equal(t, before["get secrets"].fingerprint, after["get secrets"].fingerprint)
	require.NotEqual(t, after["get secrets"].fingerprint, after["list secrets"].fingerprint)
	require.Empty(t, after["list secrets"].suppression)
}

func TestSARIFHasAResultWheneverTheScanFails(t *testing.T) {
	for input, want := range map[string][]string{
		fixture.DaemonSet("a"):                                       nil,
		fixture.Granted("a", "get secrets"):                          {"nodeward/nothing-judged"},
		fixture.DaemonSet("a") + fixture.Bound("a", "$ROLE"):         {"nodeward/missing-role", "nodeward/unread-input"},
		fixture.DaemonSet("a") + fixture.Bound("a", "cluster-admin"): {"nodeward/admin"},
	} {
		results, err := sarifOf(t, input)
		require.Equal(t, want == nil, err == nil)
		var rules []string
		for result := range maps.Values(results) {
			rules = append(rules, result.rule)
		}
		slices.Sort(rules)
		require.Equal(t, want, rules)
	}
}
