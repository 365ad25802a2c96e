package check

import (
	"context"
	"testing"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/accepted"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

func acceptingSecrets(who serviceaccount.Account) func(*installed.Release) {
	return func(r *installed.Release) {
		r.Accepted = []accepted.Entry{{Account: who, Rights: []string{"get secrets"}, Reason: "The agent needs it"}}
	}
}

func TestCheckAccepted(t *testing.T) {
	logger := agentAccount("logger")
	readsSecrets := daemonSet(logger) + grant(logger, "get", "secrets")
	runScenarios(t, checkAccepted, map[string]scenario{
		"no entry":                   {objects: readsSecrets},
		"the entry has a permission": {objects: readsSecrets, release: acceptingSecrets(logger)},
		"the entry lacks a permission": {
			objects: readsSecrets + grant(logger, "list", "secrets"),
			release: acceptingSecrets(logger),
			want:    expect(fails("These are not accepted: list secrets.")),
		},
		"the service account is on no node": {
			objects: workload("Deployment", logger) + grant(logger, "list", "secrets"),
			release: acceptingSecrets(logger),
		},
	})
}

func TestCheckReach(t *testing.T) {
	logger := agentAccount("logger")
	readsSecrets := daemonSet(logger) + grant(logger, "get", "secrets")
	healthy := expect(passes("Every DaemonSet's token is limited"))
	runScenarios(t, checkReach, map[string]scenario{
		"healthy":      {want: healthy},
		"a Deployment": {objects: workload("Deployment", logger) + grant(logger, "get", "secrets"), want: healthy},
		"the whole cluster": {
			objects: readsSecrets,
			want:    expect(warns("whole cluster with the token of any of these service accounts: agents/logger.")),
		},
		"other nodes' objects": {
			objects: daemonSet(logger) + grant(logger, "delete", "pods"),
			want:    expect(warns("can change objects that do not belong to that node")),
		},
		"an accepted risk is not a pass": {
			objects: readsSecrets,
			release: acceptingSecrets(logger),
			want:    expect(informs("agents/logger (reach: cluster).")),
		},
	})
}

func TestCheckNodeWriters(t *testing.T) {
	labeler := agentAccount("labeler")
	patchesNodes := daemonSet(labeler) + grant(labeler, "patch", "nodes")
	none := informs("No DaemonSet that the values do not list")
	runScenarios(t, checkNodeWriters, map[string]scenario{
		"healthy": {want: expect(none)},
		"an unlisted agent": {
			objects: patchesNodes,
			want:    expect(informs("The DaemonSet agents/labeler runs as agents/labeler, which may write any Node")),
		},
		"a listed agent": {
			objects: patchesNodes,
			release: func(r *installed.Release) { listAgent(r, "labeler", labeler, installed.Enforce) },
			want:    expect(none),
		},
		"no roles": {facts: withoutRBAC, want: expect(warns("permissions on Nodes other than patch"))},
		"no reviews": {
			facts: func(f *facts) { f.reviewsErr = context.DeadlineExceeded },
			want:  expect(none, fails("deadline exceeded")),
		},
		"neither roles nor reviews": {
			facts: func(f *facts) {
				withoutRBAC(f)
				f.reviewsErr = context.DeadlineExceeded
			},
			want: expect(warns("could not finish")),
		},
	})
}
