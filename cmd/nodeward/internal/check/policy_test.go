package check

import (
	"testing"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
)

func TestCheckPolicyScope(t *testing.T) {
	faults := []string{"it has been given a paramKind"}
	runScenarios(t, checkPolicyScope, map[string]scenario{
		"healthy": {want: expect(passes("No Node is exempt"))},
		"the enforcing policy is narrowed": {
			release: func(r *installed.Release) { r.Enforcing.ScopeFaults = faults },
			want:    expect(fails("The policy nodeward differs from what the chart renders: it has been given")),
		},
		"the policy for kubelets is narrowed": {
			release: func(r *installed.Release) { r.Kubelets.ScopeFaults = faults },
			want:    expect(fails("The policy nodeward-kubelets differs")),
		},
		"the auditing policy is narrowed": {
			release: func(r *installed.Release) { r.Auditing = &installed.Policy{Name: "audit", ScopeFaults: faults} },
			want:    expect(warns("The policy audit differs")),
		},
		"a changed rule is left to policy-rules": {
			release: func(r *installed.Release) { r.Enforcing.RuleFaults = []string{"a rule has been changed"} },
			want:    expect(passes("No Node is exempt")),
		},
	})
}
