package check

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Scripts and the manual depend on which checks a stage has, and readers on their order.
func TestTheChecksOfEachStage(t *testing.T) {
	for stage, want := range map[Stage]string{
		PreInstall:   "version workloads node-claim permissions pod node-writers",
		PreUninstall: "version installation workloads dependents leftover-rights",
		PolicyOnly: "version installation policy-rules policy-accounts policy-scope kubelet-policy " +
			"agents objects unlisted in-force",
		Installed: "version installation workloads node-claim node-restriction " +
			"policy-rules policy-accounts policy-scope kubelet-policy " +
			"pools rbac sidecars kubelet-key plugin-kubeconfig plugin-age plugin-proxy mounts " +
			"agents objects unlisted node-writers accepted reach in-force",
	} {
		var names []string
		for _, c := range allChecks() {
			if slices.Contains(c.stages, stage) {
				names = append(names, c.name)
			}
		}
		require.Equal(t, strings.Fields(want), names)
	}
}

func TestEveryRowIsComplete(t *testing.T) {
	const statusWidth = len("FAIL  ")
	for _, c := range allChecks() {
		require.NotEmpty(t, c.stages, c.name)
		require.NotNil(t, c.run, c.name)
		require.Less(t, statusWidth+len(c.name), messageColumn, "the name %s does not fit before the message", c.name)
	}
}

func TestTheManualListsExactlyTheChecksOfTheTable(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/formats.md")
	require.NoError(t, err)
	_, rest, hasTable := strings.Cut(string(page), "\n| Check |")
	require.True(t, hasTable, "docs/formats.md has no table whose first column is Check")
	table, _, _ := strings.Cut(rest, "\n\n")

	var documented []string
	firstCell := regexp.MustCompile(`(?m)^\|[^|]*`)
	checkName := regexp.MustCompile("`([a-z][-a-z]*)`") // This does not match a flag, such as `--pre`.
	for _, cell := range firstCell.FindAllString(table, -1) {
		for _, match := range checkName.FindAllStringSubmatch(cell, -1) {
			documented = append(documented, match[1])
		}
	}
	var declared []string
	for _, c := range allChecks() {
		declared = append(declared, c.name)
	}
	require.ElementsMatch(t, declared, documented, "the list A is table.go, and the list B is docs/formats.md")
}
