package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fixture"
)

func valuesOf(t *testing.T, input, file string) (string, error) {
	return nodeward(input, "scan", "-f", "-", "-o", "values", "--values", tempFile(t, file))
}

func TestScanAddsToAFileAsPeopleSaveIt(t *testing.T) {
	kured := fixture.Workload{Account: "kured", Image: "kured"}.String() + fixture.Granted("kured", "patch nodes")
	input := fixture.Agent("patch nodes") + kured
	const (
		entry = "reboots: {profile: kured, serviceAccount: {namespace: tools}, action: enforce}"
		given = "mode: sidecar\nagents:\n  " + entry + "\n"
		added = "  tools_a: {serviceAccount: {namespace: tools, name: a}, action: audit}\nunlisted: {action: audit}\n"

		givenAsJSON = `{"mode": "sidecar", "agents": {
  "reboots": {"profile": "kured", "serviceAccount": {"namespace": "tools"}, "action": "enforce"}}}`
	)
	for _, file := range []string{
		given,
		"\ufeff" + strings.ReplaceAll(given, "\n", "\r\n"),
		"---\n" + given + "---\n",
		"USER-SUPPLIED VALUES:\n" + given,
		given + "unlisted:\n",
		givenAsJSON,
		"<<: {mode: daemonset}\n" + given,
		"mode: sidecar\nagents: {<<: {" + entry + "}}",
	} {
		out, err := valuesOf(t, input, file)
		require.NoError(t, err, file)
		require.YAMLEq(t, given+added, out, file)
		again, err := valuesOf(t, input, out)
		require.NoError(t, err)
		require.Equal(t, out, again)
	}
	out, err := valuesOf(t, input, "# Nothing yet.\n---\n")
	require.NoError(t, err)
	require.Contains(t, out, "# Nothing yet.\n")
	const folded = "a: >\n  b\n    c\n  d\n"
	out, err = valuesOf(t, input, given+folded)
	require.NoError(t, err)
	require.YAMLEq(t, given+added+folded, out)

	for file, want := range map[string]string{
		"":                                    "the file is empty",
		"- a":                                 "must be a map",
		"mode: sidecar\n---\nauditOnly: true": "how Helm 4 reads auditOnly",
		"a: 1\na: 2":                          "already defined",
		"a:\n\tb: 1":                          "Look for a tab",
		"agents: [a]":                         "agents",
		"apiVersion: v2\nkind: HelmRelease":   "a Kubernetes object",
		"a: &a [*a]":                          "a",
	} {
		_, err := valuesOf(t, input, file)
		require.ErrorContains(t, err, want, file)
	}
}

func TestAReleaseThatHasRecordedNoValuesIsRefused(t *testing.T) {
	out, err := nodeward(fixture.Release(t), "scan", "-f", "-", "-o", "values")
	require.NoError(t, err)
	require.YAMLEq(t, "unlisted: {action: audit}", out, "the defaults are left out")
	withoutValues := strings.Replace(fixture.Release(t), "nodeward.io/values", "other", 1)
	_, err = nodeward(withoutValues, "scan", "-f", "-", "-o", "values")
	require.ErrorContains(t, err, "`helm get values nodeward --namespace nodeward-system`")
}

func TestChartNeverOverwrites(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a", "chart")
	_, err := nodeward("", "chart", dir)
	require.NoError(t, err)
	require.FileExists(t, filepath.Join(dir, "templates", "_policy.tpl"))
	require.FileExists(t, filepath.Join(dir, "extras", "reader.yaml"))
	_, err = nodeward("", "chart", dir)
	require.ErrorContains(t, err, "is not empty")
}
