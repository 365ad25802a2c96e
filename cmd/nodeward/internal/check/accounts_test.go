package check

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/internal/policy"
)

func TestAccountToTestWith(t *testing.T) {
	labeler := agentAccount("labeler")
	patchesNodes := grant(labeler, "patch", "nodes")
	for name, test := range map[string]struct {
		action  string
		objects string
		want    serviceaccount.Account
	}{
		"an agent that may patch Nodes": {action: installed.Enforce, objects: patchesNodes, want: labeler},
		"an agent that may not":         {action: installed.Enforce, want: ownAccount()},
		"an agent in audit":             {action: installed.Audit, objects: patchesNodes, want: ownAccount()},
	} {
		t.Run(name, func(t *testing.T) {
			listLabeler := func(r *installed.Release) { listAgent(r, "labeler", labeler, test.action) }
			who, found := accountToTestWith(scenario{objects: test.objects, release: listLabeler}.build(t))
			require.True(t, found)
			require.Equal(t, test.want, who)
		})
	}
}

func TestOnlyADenialByTheReleasesOwnPolicyShowsThatItIsInForce(t *testing.T) {
	f := scenario{}.build(t)
	for denial, want := range map[policy.Refusal]expectation{
		{}: fails("is not restricted"),
		{Rule: policy.OwnNode, Policy: f.release.Enforcing.Name}: passes("The policy is in force"),
		{Rule: policy.OwnNode, Policy: "other-nodeward"}:         warns("could not confirm"),
	} {
		requireFindings(t, expect(want), []Finding{judgeInForce(f, ownAccount(), denial)})
	}
}

func TestInAudit(t *testing.T) {
	withOtherRelease := func(isBound bool) func(*facts) {
		return func(f *facts) {
			other := installed.Release{Name: "other", Enforcing: &installed.Policy{Name: "other", Bound: isBound}}
			other.Unlisted.Action = installed.Enforce
			f.cluster.Releases = append(f.cluster.Releases, other)
		}
	}
	judge := func(f facts) []Finding { return []Finding{inAudit(f, agentAccount("labeler"), "its action")} }
	notDenied := expect(warns("Then set its action to enforce."))
	runScenarios(t, judge, map[string]scenario{
		"no other release":                    {want: notDenied},
		"another release's policy is unbound": {facts: withOtherRelease(false), want: notDenied},
		"another release enforces":            {facts: withOtherRelease(true), want: expect(fails("still denies"))},
	})
}
