package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func valuesOf(t *testing.T, input, file string) (string, error) {
	path := filepath.Join(t.TempDir(), "values.yaml")
	require.NoError(t, os.WriteFile(path, []byte(file), 0o600))
	return nodeward(input, "scan", "-f", "-", "-o", "values", "--values", path)
}

func TestScanAddsToAFileAsPeopleSaveIt(t *testing.T) {
	input := daemonSet("a") + granted("a", "patch nodes") + running("DaemonSet", "kured", "kured", "") + granted("kured", "patch nodes")
	const (
		given = "mode: sidecar\nagents:\n  reboots: {profile: kured, serviceAccount: {namespace: tools}, action: enforce}\n"
		added = "  tools_a: {serviceAccount: {namespace: tools, name: a}, action: audit}\nunlisted: {action: audit}\n"
	)
	for _, file := range []string{
		given, "\ufeff" + strings.ReplaceAll(given, "\n", "\r\n"), "---\n" + given + "---\n", "USER-SUPPLIED VALUES:\n" + given, given + "unlisted:\n",
		`{"mode": "sidecar", "agents": {"reboots": {"profile": "kured", "serviceAccount": {"namespace": "tools"}, "action": "enforce"}}}`,
		"<<: {mode: daemonset}\n" + given,
		"mode: sidecar\nagents: {<<: {reboots: {profile: kured, serviceAccount: {namespace: tools}, action: enforce}}}",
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
		"": "the file is empty", "- a": "must be a map", "mode: sidecar\n---\nauditOnly: true": "how Helm 4 reads auditOnly", "a: 1\na: 2": "already defined",
		"a:\n\tb: 1": "Look for a tab", "agents: [a]": "agents", "apiVersion: v2\nkind: HelmRelease": "a Kubernetes object", "a: &a [*a]": "a",
	} {
		_, err := valuesOf(t, input, file)
		require.ErrorContains(t, err, want, file)
	}
}

func TestAReleaseThatHasRecordedNoValuesIsRefused(t *testing.T) {
	out, err := nodeward(installYAML(t, ""), "scan", "-f", "-", "-o", "values")
	require.NoError(t, err)
	require.YAMLEq(t, "unlisted: {action: audit}", out, "the defaults are left out")
	_, err = nodeward(strings.Replace(installYAML(t, ""), "nodeward.io/values", "other", 1), "scan", "-f", "-", "-o", "values")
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
