package check

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func printed(t *testing.T, report Report) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, report.Print(&out))
	return out.String()
}

func TestPrint(t *testing.T) {
	report := Report{OK: true}
	report.add(installationCheck, "storage", pass("The first release is installed."))
	report.add("sidecars", "storage",
		fail("These nodes: ", "To see why, run: `nodeward nodes`", strings.Fields("a b c d e f g h i j")...))
	report.add(installationCheck, "agents", pass("The second release is installed."))

	require.Equal(t, `PASS  installation      The first release is installed.
FAIL  sidecars          These nodes: a, b, c, d, e, f, g, h and 2 more.
                   Fix: To see why, run:
                          nodeward nodes

PASS  installation      The second release is installed.

Failed. The checks found 1 failure and 0 warnings.
`, printed(t, report))
}

func TestTheTextEndsWithANoteIfFlagsChoseTheCluster(t *testing.T) {
	for name, test := range map[string]struct {
		flags    ClusterFlags
		wantNote string
	}{
		"no flag": {},
		"--kubeconfig": {
			flags: ClusterFlags{Kubeconfig: true},
			wantNote: "You ran this check with --kubeconfig. Add the same flag to any command that this report " +
				"suggests, so that it reaches the same cluster.",
		},
		"--context": {
			flags: ClusterFlags{Context: true},
			wantNote: "You ran this check with --context. Add the same flag to any command that this report " +
				"suggests, so that it reaches the same cluster. For helm, write --kube-context in place of --context.",
		},
		"both flags": {
			flags: ClusterFlags{Context: true, Kubeconfig: true},
			wantNote: "You ran this check with --kubeconfig and --context. Add the same flags to any command that " +
				"this report suggests, so that it reaches the same cluster. " +
				"For helm, write --kube-context in place of --context.",
		},
	} {
		t.Run(name, func(t *testing.T) {
			const result = "Passed. The checks found 0 failures and 0 warnings."
			report := Report{OK: true, clusterFlags: test.flags}.withSummary()
			_, afterResult, hasResult := strings.Cut(printed(t, report), result)
			require.True(t, hasResult)
			require.Equal(t, test.wantNote, strings.Join(strings.Fields(afterResult), " "))
			require.Equal(t, result, report.Summary, "the note is not a part of the JSON output")
		})
	}
}
