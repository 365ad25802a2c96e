package main

import (
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fixture"
)

// scanned is the JSON output of scan.
type scanned struct {
	OK       bool
	Accounts []scannedAccount
	Unread   []struct{ What, Why, Cure string }
	Notes    []string
}

type scannedAccount struct {
	Namespace, Name, Reach, Accepted, Nodes, Profile string
	DaemonSet                                        bool
	Rights                                           []struct{ Cause, Cure, Namespace, Through string }
	Notes, NotAccepted                               []string
}

func nodeward(stdin string, args ...string) (string, error) {
	var out strings.Builder
	root := newRoot()
	root.SetArgs(args)
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(io.Discard)
	err := root.Execute()
	return out.String(), err
}

func scanOf(t *testing.T, input string, args ...string) (report scanned) {
	t.Helper()
	out, err := nodeward(input, append([]string{"scan", "-o", "json", "-f", "-"}, args...)...)
	require.NoError(t, json.Unmarshal([]byte(out), &report), "%v\n%s", err, input)
	require.Equal(t, report.OK, err == nil, err)
	return report
}

func TestTheJSONHasTheVerdictWithItsReasons(t *testing.T) {
	const createsTokenOfB = "create serviceaccounts/token core b"
	daemonSet := fixture.Workload{Account: "a", Image: "kured", PodFields: "volumes: [{name: v, hostPath: {path: /}}]"}
	grants := fixture.InNamespace("tools", fixture.Granted("a", createsTokenOfB)) + fixture.Granted("b", "get secrets")
	report := scanOf(t, daemonSet.String()+grants+fixture.Bound("a", "system:node-problem-detector"))
	require.False(t, report.OK)

	a := report.Accounts[0]
	require.Equal(t, "tools/a", a.Namespace+"/"+a.Name)
	require.True(t, a.DaemonSet)
	require.Equal(t, "cluster", a.Reach)
	require.Equal(t, "unconfined", a.Nodes)
	require.Equal(t, "kured", a.Profile)
	require.Contains(t, a.Notes[0], "mount / from the host")

	worst := a.Rights[0]
	require.Equal(t, "tokens", worst.Cause)
	require.Equal(t, "tools", worst.Namespace)
	require.Equal(t, "may get secrets as tools/b", worst.Through)
	require.NotEmpty(t, worst.Cure)
}

func TestFailOnChoosesWhichReachFails(t *testing.T) {
	require.False(t, scanOf(t, fixture.Agent("delete pods")).OK)
	require.True(t, scanOf(t, fixture.Agent("delete pods"), "--fail-on", "cluster").OK)
	require.False(t, scanOf(t, fixture.Agent("get secrets"), "--fail-on", "cluster").OK)
}

func TestTheNamespaceFlagAppliesToObjectsWithNone(t *testing.T) {
	require.Equal(t, "other", scanOf(t, fixture.Agent("get pods"), "-n", "other").Accounts[0].Namespace)
}

func TestTheEntriesOfARenderedReleaseCount(t *testing.T) {
	release := fixture.Release(t, fixture.Acceptance{Account: "a", Permission: "get secrets"})
	out, err := nodeward(release+fixture.InFluidNamespace(fixture.Agent("get secrets")), "scan", "-f", "-")
	require.NoError(t, err)
	require.Contains(t, unwrapped(out), "MAIN REASON cluster fluid-system/a reads Secrets (accepted) node")
}
