package check

import (
	"testing"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
)

func TestCheckRBAC(t *testing.T) {
	healthy := expect(passes("Neither the CSI plugin nor nodeward has more"))
	runScenarios(t, checkRBAC, map[string]scenario{
		"healthy": {want: healthy},
		"no RBAC": {facts: withoutRBAC, want: expect(warns("could not finish"))},
		"nodeward may list ConfigMaps": {
			objects: grant(ownAccount(), "list", "configmaps"),
			want:    expect(fails("does not need: ClusterRoleBinding nodeward-list (list configmaps).")),
		},
		"nodeward may create Events in every namespace": {
			objects: grant(ownAccount(), "create", "events"),
			want:    expect(fails("(create events)")),
		},
		"the driver may list ConfigMaps": {
			objects: grant(driverAccount(), "list", "configmaps"),
			want:    healthy,
		},
		"the driver may delete Nodes": {
			objects: grant(driverAccount(), "delete", "nodes"),
			want:    expect(fails("(delete nodes)")),
		},
		"the driver may still patch Nodes": {
			objects: grant(driverAccount(), "patch", "nodes"),
			want:    expect(warns("driver.transitionalGrant=false")),
		},
		"the driver may read all Secrets": {
			objects: grant(driverAccount(), "get", "secrets"),
			want:    expect(fails(`has the reach "cluster", because these permissions let it bypass the policy`)),
		},
		"the driver may not patch Nodes in policyOnly mode": {
			release: inMode(installed.PolicyOnlyMode),
			facts:   func(f *facts) { f.fleet.Own = nil },
			want:    expect(fails("csi.useNodeAuthorization=false"), warns("nodeward-system/nodeward may patch Nodes")),
		},
	})
}
