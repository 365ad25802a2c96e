package check

import (
	"testing"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fleet"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
)

func TestCheckSidecars(t *testing.T) {
	noDaemonSets := func(f *facts) { f.fleet = fleet.Fleet{} }
	runScenarios(t, checkSidecars, map[string]scenario{
		"healthy":                       {want: expect(passes("(1 node)"))},
		"policyOnly mode":               {release: inMode(installed.PolicyOnlyMode)},
		"sidecar mode without a plugin": {release: inMode(installed.SidecarMode), facts: noDaemonSets},
		"no DaemonSet":                  {facts: noDaemonSets, want: expect(fails("DaemonSet is missing"))},
		"a sidecar is not ready": {
			facts: func(f *facts) { f.fleet.Own[0].Pods[0].Sidecar.Ready = false },
			want:  expect(fails("cannot mount new volumes: node-a.")),
		},
		"a node has only the plugin": {
			facts: func(f *facts) { f.fleet.Plugins[0].Pods[0].Node = "node-b" },
			want:  expect(fails("cannot mount new volumes: node-b.")),
		},
		"no pods": {
			facts: func(f *facts) {
				f.fleet.Own[0].Pods = nil
				f.fleet.Plugins[0].Pods = nil
			},
			want: expect(fails("No node has a ready sidecar")),
		},
		"fewer pods than desired": {
			facts: func(f *facts) { f.fleet.Own[0].Status.DesiredNumberScheduled = 3 },
			want:  expect(fails("only 1 of 3 nodes")),
		},
	})
}
