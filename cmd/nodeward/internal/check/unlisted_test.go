package check

import (
	"testing"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
)

func TestBlockedControllers(t *testing.T) {
	controller := agentAccount("controller")
	patchesNodes := grant(controller, "patch", "nodes")
	enforcingExcept := func(usernames ...string) func(*installed.Release) {
		return func(r *installed.Release) {
			r.Unlisted = installed.Unlisted{Action: installed.Enforce, Except: usernames}
		}
	}
	runScenarios(t, blockedControllers, map[string]scenario{
		"a controller that writes Nodes": {
			objects: workload("Deployment", controller) + patchesNodes,
			release: enforcingExcept(),
			want:    expect(warns("`- agents/controller`")),
		},
		"an exempt controller": {
			objects: workload("Deployment", controller) + patchesNodes,
			release: enforcingExcept(controller.Username()),
		},
		"a DaemonSet": {
			objects: daemonSet(controller) + patchesNodes,
			release: enforcingExcept(),
		},
	})
}
