// Package nodes implements `nodeward nodes`, which shows why a volume cannot be mounted on a node. It only reads.
package nodes

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fleet"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/internal/settings"
)

// The states of a node's sidecar.
const (
	ready    = "ready"
	notReady = "not-ready"
	// missing means that the CSI plugin runs on the node without a sidecar.
	missing = "missing"
	// none means that the node needs no sidecar.
	none = "none"
)

// Report has a row for each Linux Node and release. The rows with problems come first.
type Report struct {
	Nodes []Node `json:"nodes"`
}

// Node is the state of one Node, as one release sees it.
type Node struct {
	Name    string `json:"name"`
	Release string `json:"release"`
	Sidecar string `json:"sidecar"`
	// Labels is the number of the CSI driver's labels on the Node, and MaxLabels is the limit for that number.
	Labels    int       `json:"labels"`
	MaxLabels int       `json:"maxLabels"`
	Problems  []Problem `json:"problems"`
}

// Problem is something wrong on a node.
type Problem struct {
	// Kind is sidecar, restriction, pod or label. Name is the name of the pod or label, if there is one.
	Kind   string `json:"kind"`
	Name   string `json:"name,omitempty"`
	Reason string `json:"reason"`
}

// Read builds the report for the chosen releases. daemonSet is the name of the CSI plugin's DaemonSet.
func Read(ctx context.Context, client cluster.Client, choice installed.Choice, daemonSet string) (Report, error) {
	report := Report{Nodes: []Node{}}
	all, err := snapshot.Workloads(ctx, client, daemonSet)
	if err = cmp.Or(all.PoliciesErr, err); err != nil {
		return report, err
	}
	nodes, err := all.ReadNodes(ctx, client)
	if err != nil {
		return report, err
	}
	chosen, err := choice.Of(all.Releases, all.DaemonSets)
	if err != nil {
		return report, fmt.Errorf(
			"%w. Install nodeward's chart, or choose a release with --namespace or --release", err)
	}
	selected := sets.New[string]()
	for _, set := range all.DaemonSets {
		selected.Insert(slices.Collect(maps.Keys(set.Spec.Template.Spec.NodeSelector))...)
	}
	for _, release := range chosen {
		needs, err := readVolumes(ctx, client, release)
		if err != nil {
			return report, err
		}
		needs.fusePods = all.FUSEPods
		needs.selected = selected
		sidecars := all.Fleets[release.Enforcing.Name].Sidecars()
		for _, node := range nodes {
			row := describe(&corev1.Node{ObjectMeta: node.ObjectMeta}, release, sidecars[node.Name], needs)
			report.Nodes = append(report.Nodes, row)
		}
	}
	slices.SortStableFunc(report.Nodes, func(a, b Node) int {
		return cmp.Or(cmp.Compare(min(len(b.Problems), 1), min(len(a.Problems), 1)), cmp.Compare(a.Name, b.Name))
	})
	return report, nil
}

// describe returns the row for one Node. The pod is the one with the node's sidecar. If the node has no sidecar, it is
// the CSI plugin's pod, or else the zero value.
func describe(node *corev1.Node, release installed.Release, pod fleet.Pod, needs volumes) Node {
	row := Node{Name: node.Name, Release: release.Name, Sidecar: none, Problems: []Problem{}}
	if release.NoDriver {
		return row
	}
	problem := func(kind, name, reason string) { row.Problems = append(row.Problems, Problem{kind, name, reason}) }
	switch {
	case pod.Sidecar != nil && pod.Sidecar.Ready:
		row.Sidecar = ready
	case pod.Sidecar != nil:
		row.Sidecar = notReady
		problem("sidecar", pod.String(), fmt.Sprintf(
			"The sidecar in the pod %s is not ready, so no new volume can be mounted. %s", pod, pod.Sidecar.Reason))
	case pod.Name != "" && release.Mode != installed.PolicyOnlyMode:
		row.Sidecar = missing
		problem("sidecar", "", fmt.Sprintf(
			"The CSI plugin's pod %s runs on this node, but nodeward's sidecar does not. %s", pod, addSidecar(release)))
	}

	rules := policy.NewRules(release.Settings)
	owned := rules.Owned(node.Labels)
	limits := rules.Restrictions(node)
	row.Labels = len(owned)
	row.MaxLabels = limits.MaxLabels
	if limits.Unreadable != nil {
		problem("restriction", "", "The CSI driver cannot add any label to this Node. "+
			console.Sentence(limits.Unreadable.Error()))
	} else if row.Labels >= row.MaxLabels && row.Labels > 0 {
		problem("restriction", "", "The CSI driver has as many labels on this Node as "+policy.MaxLabelsAnnotation+
			" allows, so a volume that needs another label cannot be mounted. "+console.Sentence(policy.QuotaCure))
	}
	for _, waiting := range needs.pending[node.Name] {
		if err := cmp.Or(rules.Check(waiting.labels), rules.Open(node).Admit(waiting.labels)); err != nil {
			problem("pod", waiting.name, fmt.Sprintf(
				"The pod %s cannot start, because its volume needs a Node label that is not allowed: %s.",
				waiting.name, strings.TrimSuffix(err.Error(), ".")))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(owned)) {
		// Each of Fluid's labels starts a FUSE pod. Another driver may set a label that starts none.
		expected := needs.selected.Has(key) || release.Settings.Driver.Name == settings.FluidDriver
		switch isReady, found := needs.fusePods[snapshot.FUSEPod{Node: node.Name, Label: key}]; {
		case needs.isOrphan(key):
			problem("label", key, "The label "+key+" belongs to a volume that is deleted. You can remove the label.")
		case !found && expected:
			problem("label", key, "The label "+key+" should start a FUSE pod on this node, but there is none. "+
				"Look at the Events of the DaemonSet that has this label in its nodeSelector.")
		case found && !isReady:
			problem("label", key, "The FUSE pod that the label "+key+" starts on this node is not ready. "+
				"Look at that pod's Events and logs.")
		}
	}
	return row
}

// addSidecar says how to get a sidecar onto a node that has only the CSI plugin.
func addSidecar(release installed.Release) string {
	if release.Mode == installed.SidecarMode {
		return "Upgrade Fluid with `nodeward inject` as its post-renderer, and wait for the rollout."
	}
	return "Check that nodeward's DaemonSet exists, and has the same nodeSelector and tolerations as the CSI plugin."
}
