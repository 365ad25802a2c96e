package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fixture"
)

// directoryWith returns the directory app in a new tree of files. It has a harmless agent, besides the given files.
// A content that starts with "->" makes a symbolic link.
func directoryWith(t *testing.T, contents map[string]string) string {
	root := t.TempDir()
	contents["app/agent.yaml"] = fixture.DaemonSet("a") + fixture.Bound("a", "system:auth-delegator")
	for name, content := range contents {
		path := filepath.Join(root, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		if target, isLink := strings.CutPrefix(content, "->"); isLink {
			require.NoError(t, os.Symlink(target, path))
		} else {
			require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		}
	}
	return filepath.Join(root, "app")
}

func TestALinkedDirectoryIsReadOnce(t *testing.T) {
	agent := scanOf(t, "", "-f", directoryWith(t, map[string]string{
		"base/rbac.YAML": fixture.Granted("a", "patch nodes"),
		"app/base":       "->../base",
		"app/loop":       "->..",
	})).Accounts[0]
	require.Equal(t, "others", agent.Reach)
	require.Equal(t, "nodes", agent.Rights[0].Cause)
}

func TestFilesThatAreNoManifestsAreSkippedWithANote(t *testing.T) {
	report := scanOf(t, "", "-f", directoryWith(t, map[string]string{
		"app/README.md":     fixture.DaemonSet("b"),
		"app/tsconfig.json": "{\"a\": 1, // a comment\n\"b\": [}",
		"app/values.yaml":   "a: 1",
		"app/._agent.yaml":  "\x00\x05\x16\x07",
		"app/gone.yaml":     "->nowhere",
		"app/.git/x.yaml":   fixture.Granted("a", "patch nodes"),
	}))
	require.True(t, report.OK)
	for _, name := range []string{"README.md", "tsconfig.json", "values.yaml", "._agent.yaml", "gone.yaml", ".git"} {
		require.Contains(t, strings.Join(report.Notes, ""), name)
	}
}

func TestAFileThatMayHideManifestsFailsTheScan(t *testing.T) {
	for name, content := range map[string]string{
		"kustomization.yaml": "resources: [agent.yaml]\npatches: [{path: more.json}]",
		"Kustomization":      "resources: []",
		"Chart.yaml":         "name: a",
		"rbac.yaml.j2":       "",
		"template.yaml":      `{{ include "rbac" . }}`,
		"damaged.yaml":       "kind: ClusterRole\nrules: [",
	} {
		report := scanOf(t, "", "-f", directoryWith(t, map[string]string{"app/" + name: content}))
		require.False(t, report.OK, name)
		require.Equal(t, name, filepath.Base(report.Unread[0].What))
		require.NotEmpty(t, report.Unread[0].Why)
		require.NotEmpty(t, report.Unread[0].Cure)
	}
}
