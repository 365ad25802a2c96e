package nodes

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fleet"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/internal/settings"
)

// facts are what has been read from the cluster about one release.
type facts struct {
	release installed.Release
	rules   policy.Rules
	volumes volumes
	// sidecars is the result of Fleet.Sidecars.
	sidecars map[string]fleet.Pod
	// selectedLabels contains the keys that DaemonSets have in their nodeSelector.
	selectedLabels sets.Set[string]
	// fusePods says whether each FUSE pod is ready.
	fusePods map[snapshot.FUSEPod]bool
}

// describe returns the row for one Node.
func (f facts) describe(node *corev1.Node) Node {
	row := Node{Name: node.Name, Release: f.release.Name, Sidecar: none, Problems: []Problem{}}
	if f.release.NoDriver {
		return row
	}
	labels := slices.Sorted(maps.Keys(f.rules.Owned(node.Labels)))
	limits := f.rules.Restrictions(node)
	state, sidecarProblems := f.sidecarState(node.Name)

	row.Sidecar = state
	row.Labels = len(labels)
	row.MaxLabels = limits.MaxLabels
	row.Problems = append(row.Problems, sidecarProblems...)
	row.Problems = append(row.Problems, restrictionProblems(limits, len(labels))...)
	row.Problems = append(row.Problems, f.podProblems(node)...)
	for _, key := range labels {
		if reason := f.whatIsWrongWithLabel(node.Name, key); reason != "" {
			row.Problems = append(row.Problems, Problem{Kind: labelProblem, Name: key, Reason: reason})
		}
	}
	return row
}

func (f facts) sidecarState(node string) (state string, problems []Problem) {
	pod, hasPod := f.sidecars[node]
	switch {
	case pod.HasReadySidecar():
		return ready, nil
	case pod.Sidecar != nil:
		reason := fmt.Sprintf("The sidecar in the pod %s is not ready, so no new volume can be mounted. %s",
			pod, pod.Sidecar.Reason)
		return notReady, []Problem{{Kind: sidecarProblem, Name: pod.String(), Reason: reason}}
	case hasPod && f.release.Mode != installed.PolicyOnlyMode:
		reason := fmt.Sprintf("The CSI plugin's pod %s runs on this node, but nodeward's sidecar does not. %s",
			pod, howToAddSidecar(f.release))
		return missing, []Problem{{Kind: sidecarProblem, Reason: reason}}
	}
	return none, nil
}

func howToAddSidecar(release installed.Release) string {
	if release.Mode == installed.SidecarMode {
		return "Upgrade Fluid with `nodeward inject` as its post-renderer, and wait for the rollout."
	}
	return "Check that nodeward's DaemonSet exists, and has the same nodeSelector and tolerations as the CSI plugin."
}

// restrictionProblems takes a Node's limits, and the number of the driver's labels on the Node.
func restrictionProblems(limits policy.Restrictions, labels int) []Problem {
	if limits.Unreadable != nil {
		reason := "The CSI driver cannot add any label to this Node. " + console.Sentence(limits.Unreadable.Error())
		return []Problem{{Kind: restrictionProblem, Reason: reason}}
	}
	// A Node with a limit of 0 and no labels is meant to mount no volumes, so that is no problem.
	if labels > 0 && labels >= limits.MaxLabels {
		reason := "The CSI driver has as many labels on this Node as " + policy.MaxLabelsAnnotation +
			" allows, so a volume that needs another label cannot be mounted. " + console.Sentence(policy.MaxLabelsFix)
		return []Problem{{Kind: restrictionProblem, Reason: reason}}
	}
	return nil
}

// podProblems finds the pending pods whose volumes need a label that the rules would refuse.
func (f facts) podProblems(node *corev1.Node) (problems []Problem) {
	for _, pod := range f.volumes.pendingPods[node.Name] {
		refusal := cmp.Or(f.rules.Check(pod.labels), f.rules.Open(node).Admit(pod.labels))
		if refusal == nil {
			continue
		}
		reason := fmt.Sprintf("The pod %s cannot start, because its volume needs a Node label that is not allowed: %s.",
			pod.name, strings.TrimSuffix(refusal.Error(), "."))
		problems = append(problems, Problem{Kind: podProblem, Name: pod.name, Reason: reason})
	}
	return problems
}

// whatIsWrongWithLabel takes one of the driver's labels on the node, and returns "" if the label has no problem.
func (f facts) whatIsWrongWithLabel(node, key string) string {
	// Each of Fluid's labels starts a FUSE pod. Another driver may set a label that starts none.
	shouldStartPod := f.selectedLabels.Has(key) || f.release.Settings.Driver.Name == settings.FluidDriver
	isPodReady, hasPod := f.fusePods[snapshot.FUSEPod{Node: node, Label: key}]
	switch {
	case f.volumes.isOfDeletedVolume(key):
		return "The label " + key + " belongs to a volume that is deleted. You can remove the label."
	case shouldStartPod && !hasPod:
		return "The label " + key + " should start a FUSE pod on this node, but there is none. " +
			"Look at the Events of the DaemonSet that has this label in its nodeSelector."
	case hasPod && !isPodReady:
		return "The FUSE pod that the label " + key + " starts on this node is not ready. " +
			"Look at that pod's Events and logs."
	}
	return ""
}
