package check

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
)

// checkPools warns about entries of restrictions.pools that have no effect, or that may have a harmful one.
func checkPools(f facts) (findings []Finding) {
	pools := f.release.Settings.Restrictions.Pools
	if len(pools) == 0 {
		return nil
	}
	for i, pool := range pools {
		selector := labels.SelectorFromValidatedSet(pool.NodeSelector)
		isInPool := func(node cluster.Node) bool { return selector.Matches(labels.Set(node.Labels)) }
		if !slices.ContainsFunc(f.nodes, isInPool) {
			findings = append(findings, warn(
				fmt.Sprintf("The value restrictions.pools[%d] selects %s, but no Node matches that.", i, selector),
				"If that pool is scaled to zero, nothing is needed. Otherwise correct its nodeSelector."))
		}
	}
	return append(findings, conflictWithTalos(f.nodes)...)
}

// conflictWithTalos warns of a conflict with the rule kubelet-pool. A Talos worker writes its machine.nodeLabels and
// its own cordon in one update, with the kubelet's credential.
func conflictWithTalos(nodes []cluster.Node) []Finding {
	var talos []string
	for _, node := range nodes {
		if node.RunsTalos {
			talos = append(talos, node.Name)
		}
	}
	if len(talos) == 0 {
		return nil
	}
	return []Finding{warn(
		"The policy denies a Talos node's update of its own labels if a pool in restrictions.pools selects on a label "+
			"from machine.nodeLabels. The node can then no longer cordon and drain itself. These Nodes run Talos: ",
		"Set such a label when the Node registers, with node-labels in machine.kubelet.extraArgs, "+
			"or as a cluster administrator, with `kubectl label node`.", talos...)}
}
