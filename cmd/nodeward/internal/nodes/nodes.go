// Package nodes implements `nodeward nodes`, which shows why a volume cannot be mounted on a node. It only reads.
package nodes

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/internal/policy"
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

func (n Node) hasProblems() bool { return len(n.Problems) > 0 }

// Problem is something wrong on a node.
type Problem struct {
	Kind string `json:"kind"`
	// Name is the name of the pod or label that the problem is about, if there is one.
	Name   string `json:"name,omitempty"`
	Reason string `json:"reason"`
}

// The kinds of a problem.
const (
	sidecarProblem     = "sidecar"
	restrictionProblem = "restriction"
	podProblem         = "pod"
	labelProblem       = "label"
)

// Read builds the report for the chosen releases. daemonSet is the name of the CSI plugin's DaemonSet.
func Read(ctx context.Context, client cluster.Client, choice installed.Choice, daemonSet string) (Report, error) {
	report := Report{Nodes: []Node{}}
	workloads, err := snapshot.Workloads(ctx, client, daemonSet)
	if err := cmp.Or(workloads.PoliciesErr, err); err != nil {
		return report, err
	}
	nodes, err := workloads.ReadNodes(ctx, client)
	if err != nil {
		return report, err
	}
	chosen, err := choice.Of(workloads.Releases, workloads.DaemonSets)
	if err != nil {
		return report, fmt.Errorf(
			"%w. Install nodeward's chart, or choose a release with --namespace or --release", err)
	}
	for _, release := range chosen {
		driverVolumes, err := readVolumes(ctx, client, release)
		if err != nil {
			return report, err
		}
		f := facts{
			release:        release,
			rules:          policy.NewRules(release.Settings),
			volumes:        driverVolumes,
			sidecars:       workloads.Fleets[release.Enforcing.Name].Sidecars(),
			selectedLabels: selectedLabels(workloads.DaemonSets),
			fusePods:       workloads.FUSEPods,
		}
		for _, node := range nodes {
			report.Nodes = append(report.Nodes, f.describe(&corev1.Node{ObjectMeta: node.ObjectMeta}))
		}
	}
	slices.SortStableFunc(report.Nodes, problemsFirst)
	return report, nil
}

// selectedLabels returns the keys that any of the DaemonSets has in its nodeSelector.
func selectedLabels(daemonSets []appsv1.DaemonSet) sets.Set[string] {
	keys := sets.New[string]()
	for _, set := range daemonSets {
		for key := range set.Spec.Template.Spec.NodeSelector {
			keys.Insert(key)
		}
	}
	return keys
}

func problemsFirst(a, b Node) int {
	switch {
	case a.hasProblems() == b.hasProblems():
		return cmp.Compare(a.Name, b.Name)
	case a.hasProblems():
		return -1
	default:
		return 1
	}
}
