package check

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
)

func TestAgentsToCheck(t *testing.T) {
	first := agentAccount("first")
	second := agentAccount("second")
	for name, test := range map[string]struct {
		// entry is the name of the one entry that lists both service accounts.
		entry   string
		objects string
		want    []serviceaccount.Account
	}{
		"one is in use":          {entry: "a", objects: daemonSet(second), want: []serviceaccount.Account{second}},
		"neither is in use":      {entry: "a", want: []serviceaccount.Account{first}},
		"the entry is not known": {objects: daemonSet(second), want: []serviceaccount.Account{first, second}},
	} {
		t.Run(name, func(t *testing.T) {
			listBoth := func(r *installed.Release) {
				listAgent(r, test.entry, first, installed.Enforce)
				listAgent(r, test.entry, second, installed.Enforce)
			}
			require.Equal(t, test.want, agentsToCheck(scenario{objects: test.objects, release: listBoth}.build(t)))
		})
	}
}

func TestWrongServiceAccount(t *testing.T) {
	labeler := agentAccount("labeler")
	listLabeler := func(r *installed.Release) { listAgent(r, "labeler", labeler, installed.Enforce) }
	renamed := agentAccount("renamed")
	elsewhere := serviceaccount.Account{Namespace: "elsewhere", Name: "labeler"}
	notInstalled := expect(warns("No DaemonSet runs as agents/labeler, which the values list as an agent"))

	for name, test := range map[string]struct {
		objects string
		former  []snapshot.Workload
		want    []expectation
	}{
		"the agent runs as listed":    {objects: daemonSet(labeler)},
		"the agent is not installed":  {want: notInstalled},
		"a harmless DaemonSet nearby": {objects: daemonSet(renamed), want: notInstalled},
		"an earlier revision ran as the agent": {
			objects: daemonSet(renamed),
			former:  []snapshot.Workload{{Kind: "DaemonSet", Name: "renamed"}},
			want:    expect(fails("the current one runs as agents/renamed")),
		},
		"a DaemonSet in the same namespace writes Nodes": {
			objects: daemonSet(renamed) + grant(renamed, "patch", "nodes"),
			want:    expect(warns("that agent may run as agents/renamed")),
		},
		"a DaemonSet in another namespace has the name": {
			objects: daemonSet(elsewhere) + grant(elsewhere, "patch", "nodes"),
			want:    expect(warns("that agent may run as elsewhere/labeler")),
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := scenario{objects: test.objects, release: listLabeler}.build(t)
			requireFindings(t, test.want, wrongServiceAccount(f, f.verdict.Of(labeler), test.former))
		})
	}
}
