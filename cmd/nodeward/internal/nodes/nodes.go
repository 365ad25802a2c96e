// Package nodes shows the state of each node, from reads alone.
package nodes

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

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
	// missing is for a node with the driver's plugin, and none for one that needs no sidecar.
	missing = "missing"
	none    = "none"
)

// Report has a row for each Linux Node and release, those with problems first.
type Report struct {
	Nodes []Node `json:"nodes"`
}

// Node is one row.
type Node struct {
	Name    string `json:"name"`
	Release string `json:"release"`
	Sidecar string `json:"sidecar"`
	// Labels counts those that the driver owns.
	Labels    int       `json:"labels"`
	MaxLabels int       `json:"maxLabels"`
	Problems  []Problem `json:"problems"`
}

// Problem is something wrong on a node.
type Problem struct {
	// Kind is sidecar, restriction, pod or label. Name is that pod's or label's.
	Kind   string `json:"kind"`
	Name   string `json:"name,omitempty"`
	Reason string `json:"reason"`
}

// Read takes the name of the CSI DaemonSet.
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
		return report, fmt.Errorf("%w: install the chart, or choose a release with --namespace or --release", err)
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
		needs.daemons, needs.selected = all.Daemons, selected
		sidecars := all.Fleets[release.Enforcing.Name].Sidecars()
		for _, node := range nodes {
			report.Nodes = append(report.Nodes, describe(&corev1.Node{ObjectMeta: node.ObjectMeta}, release, sidecars[node.Name], needs))
		}
	}
	slices.SortStableFunc(report.Nodes, func(a, b Node) int {
		return cmp.Or(cmp.Compare(min(len(b.Problems), 1), min(len(a.Problems), 1)), cmp.Compare(a.Name, b.Name))
	})
	return report, nil
}

// describe takes the node's pod with the sidecar, else the driver's, else an empty one.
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
		problem("sidecar", pod.String(), "not ready: "+pod.Sidecar.Reason)
	case pod.Name != "" && release.Mode != installed.PolicyOnlyMode:
		row.Sidecar = missing
		problem("sidecar", "", "none runs beside the driver's pod "+pod.String())
	}

	rules := policy.NewRules(release.Settings)
	owned, limits := rules.Owned(node.Labels), rules.Restrictions(node)
	row.Labels, row.MaxLabels = len(owned), limits.MaxLabels
	if limits.Unreadable != nil {
		problem("restriction", "", limits.Unreadable.Error())
	} else if row.Labels >= row.MaxLabels && row.Labels > 0 {
		problem("restriction", "", policy.MaxLabelsAnnotation+" leaves no room for another label: "+policy.QuotaCure)
	}
	for _, waiting := range needs.pending[node.Name] {
		if err := cmp.Or(rules.Check(waiting.labels), rules.Open(node).Admit(waiting.labels)); err != nil {
			problem("pod", waiting.name, err.Error())
		}
	}
	for _, key := range slices.Sorted(maps.Keys(owned)) {
		// Another driver may set a label that starts no pod.
		expected := needs.selected.Has(key) || release.Settings.Driver.Name == settings.FluidDriver
		switch isReady, found := needs.daemons[snapshot.Daemon{Node: node.Name, Label: key}]; {
		case needs.isOrphan(key):
			problem("label", key, "its volume is gone, so it can be removed")
		case !found && expected:
			problem("label", key, "its FUSE pod is missing: describe the DaemonSet that selects on it")
		case found && !isReady:
			problem("label", key, "its FUSE pod is not ready")
		}
	}
	return row
}

// Print writes a table, with a line for each of a node's first few problems.
func (r Report) Print(out io.Writer) error {
	const most = 5
	several := slices.ContainsFunc(r.Nodes, func(n Node) bool { return n.Release != r.Nodes[0].Release })
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "NODE\tSIDECAR\tLABELS\tPROBLEMS")
	for _, node := range r.Nodes {
		if several {
			node.Name += " (" + node.Release + ")"
		}
		cells := fmt.Sprintf("%s\t%s\t%d/%d\t", console.Printable(node.Name), node.Sidecar, node.Labels, node.MaxLabels)
		if len(node.Problems) == 0 {
			fmt.Fprintln(table, cells+"-")
		}
		for _, p := range node.Problems[:min(len(node.Problems), most)] {
			fmt.Fprintln(table, cells+console.Printable(strings.TrimSpace(p.Kind+" "+p.Name)+": "+p.Reason))
			cells = "\t\t\t"
		}
		if more := len(node.Problems) - most; more > 0 {
			fmt.Fprintln(table, cells+fmt.Sprintf("and %d more, which -o json lists", more))
		}
	}
	return table.Flush()
}
