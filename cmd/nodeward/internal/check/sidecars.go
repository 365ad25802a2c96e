package check

import (
	"fmt"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
)

// checkSidecars checks that a sidecar is ready on every node that needs one.
func checkSidecars(f facts) []Finding {
	if f.release.Mode == installed.PolicyOnlyMode {
		return nil
	}
	if f.release.Mode == installed.SidecarMode && len(f.fleet.Plugins) == 0 {
		return nil // The sidecars would be in the plugin's pods, and the check `workloads` reports their absence.
	}
	if f.release.Mode == installed.DaemonSetMode && len(f.fleet.Own) == 0 {
		return []Finding{fail("nodeward's DaemonSet is missing, so no node has a sidecar.", f.release.Restore())}
	}

	sidecars := f.fleet.Sidecars()
	var notReady []string
	for node, pod := range sidecars {
		if !pod.HasReadySidecar() {
			notReady = append(notReady, node)
		}
	}
	desired := 0
	if len(f.fleet.Own) > 0 {
		desired = int(f.fleet.Own[0].Status.DesiredNumberScheduled)
	}
	const fix = "If a node has no nodeward pod, give nodeward's chart the same nodeSelector and tolerations as the " +
		"CSI plugin. To see the cause on each node, run: `nodeward nodes`"
	switch {
	case len(notReady) > 0:
		const message = "These nodes have no ready sidecar, so they cannot mount new volumes: "
		return []Finding{fail(message, fix, notReady...)}
	case len(sidecars) == 0:
		return []Finding{fail("No node has a ready sidecar, so no new volume can be mounted.", fix)}
	case len(sidecars) < desired:
		return []Finding{fail(fmt.Sprintf("A sidecar is ready on only %d of %d nodes.", len(sidecars), desired), fix)}
	}
	nodes := console.Count(len(sidecars), "node")
	return []Finding{pass("A sidecar is ready on every node that needs one (" + nodes + ").")}
}
