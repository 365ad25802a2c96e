package main

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fixture"
)

// unwrapped joins the lines of a page, so that a test does not depend on where they break.
func unwrapped(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestTheSummaryLeadsWithTheWorstAndFitsTwoScreens(t *testing.T) {
	var input string
	roles := []string{"system:auth-delegator", "system:node-problem-detector", "elsewhere", "edit", "cluster-admin"}
	for i := range 50 {
		name := fmt.Sprint("agent-", i)
		input += fixture.DaemonSet(name) + fixture.Bound(name, roles[i%len(roles)])
	}
	out, err := nodeward(input, "scan", "-f", "-")
	require.ErrorContains(t, err, "failed for 40 service accounts")

	var reaches string
	for _, row := range regexp.MustCompile(`(?m)^(\w+) +tools/agent-\d+ +\w`).FindAllStringSubmatch(out, -1) {
		reaches += row[1]
	}
	var want string
	for _, reachOfTen := range []string{"cluster", "cluster", "unknown", "others", "node"} {
		want += strings.Repeat(reachOfTen, 10)
	}
	require.Equal(t, want, reaches)
	for line := range strings.Lines(out) {
		require.LessOrEqual(t, len(line), 81, line)
	}
	require.Less(t, strings.Count(out, "\n"), 80)
	require.Contains(t, out, "\n  nodeward scan -f - tools/agent-14\n")
	ending := "\n  nodeward scan -f - -o values\n" +
		"Applying the 20 fixes would limit 20 of 50 service accounts to their own node.\n"
	require.True(t, strings.HasSuffix(out, ending), out)
}

func TestTheSummarySaysWhatWasNotJudged(t *testing.T) {
	controller := func(name, rule string) string { return fixture.Deployment(name) + fixture.Granted(name, rule) }
	controllers := controller("operator", "get secrets") + controller("scaler", "patch nodes")
	input := fixture.DaemonSet("a") + controllers + fixture.Granted("idle", "patch nodes")

	out, err := nodeward(input, "scan", "-f", "-")
	require.NoError(t, err)
	for _, want := range []string{
		"Not judged: 3 service accounts", "never fail the scan, because", "1 of them could take over the cluster.",
		"write any Node: tools/scaler.", "used by no workload: tools/idle.", "add --all",
	} {
		require.Contains(t, unwrapped(out), want)
	}
	require.NotContains(t, out, "tools/operator")

	out, err = nodeward(input, "scan", "-f", "-", "--all")
	require.NoError(t, err)
	require.Contains(t, unwrapped(out), "cluster tools/operator reads Secrets")
}

func TestTheDetailsShowEachPermissionWithItsRoleAndFix(t *testing.T) {
	inTools := fixture.InNamespace("tools", fixture.Granted("a", "get secrets"))
	inRole := strings.ReplaceAll(inTools, "ClusterRole", "Role")
	input := fixture.DaemonSet("a") + inRole + fixture.DaemonSet("b") + fixture.Granted("unused", "get secrets")

	for _, name := range []string{"tools/a", "system:serviceaccount:tools:a"} {
		out, err := nodeward(input, "scan", "-f", "-", name)
		require.ErrorContains(t, err, "failed for 1 service account")
		require.Regexp(t, `1. get secrets in namespace tools Reach: cluster `+
			`Granted by: Role tools/a, through RoleBinding tools/a-a Rule: rules\[0\], at stdin:\d+ `+
			`Risk: An attacker can read credentials.* Fix: Remove the permission`, unwrapped(out))
	}
	for name, want := range map[string]string{"default/b": "passes the scan", "tools/unused": "does not fail the scan"} {
		out, err := nodeward(input, "scan", "-f", "-", name)
		require.NoError(t, err)
		require.Contains(t, out, want)
	}
	require.Len(t, scanOf(t, input, "tools/a").Accounts, 1)

	_, err := nodeward(input, "scan", "-f", "-", "tools/typo")
	require.ErrorContains(t, err, "no workload or RBAC binding mentions the service account tools/typo")
	require.Equal(t, exitUsage, run([]string{"scan", "manifests.yaml"}))
}

func TestASuggestedCommandHasTheInputAndNoCredential(t *testing.T) {
	out, _ := nodeward(fixture.Agent("patch nodes"), "scan", "-f", "-", "--context", "my cluster", "--token", "secret")
	require.Contains(t, out, "  nodeward scan -f - --context 'my cluster' -o values\n")
	require.NotContains(t, out, "secret")
}

func TestTheHelpHasExamplesAndKeepsConnectionFlagsApart(t *testing.T) {
	for _, name := range []string{"scan", "learn", "check", "nodes", "status", "chart", "inject", "version"} {
		out, err := nodeward("", name, "--help")
		require.NoError(t, err)
		require.Contains(t, out, "\nExamples:\n", name)
		own, _, _ := strings.Cut(out, "Connection flags")
		require.NotContains(t, own, "--client-key", name)
	}
	out, err := nodeward("", "--help")
	require.NoError(t, err)
	require.Regexp(t, `only the chart runs.*:\n  prepare .*\n  probe .*\n  serve .*\n\n`, out)
}
