package nodes

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fleet"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/internal/settings"
)

const label = "fluid.io/f-data"

// healthy returns a Node named "a" that has a ready sidecar, and one label whose volume and FUSE pod are both well.
func healthy() (facts, *corev1.Node) {
	defaults := settings.Default()
	f := facts{
		release:  installed.Release{Installation: installed.Installation{Settings: defaults}},
		rules:    policy.NewRules(defaults),
		volumes:  volumes{settings: defaults.Driver.Volumes, liveLabels: sets.New(label)},
		sidecars: map[string]fleet.Pod{"a": {Sidecar: &fleet.Sidecar{Ready: true}}},
		fusePods: map[snapshot.FUSEPod]bool{{Node: "a", Label: label}: true},
	}
	metadata := metav1.ObjectMeta{Name: "a", Labels: map[string]string{label: "true"}, Annotations: map[string]string{}}
	return f, &corev1.Node{ObjectMeta: metadata}
}

func TestDescribe(t *testing.T) {
	for name, test := range map[string]struct {
		change      func(*facts, *corev1.Node)
		wantSidecar string
		// wantReasons has a part of each problem's reason.
		wantReasons []string
	}{
		"healthy": {
			change:      func(*facts, *corev1.Node) {},
			wantSidecar: ready,
		},
		"the sidecar is not ready": {
			change:      func(f *facts, _ *corev1.Node) { f.sidecars["a"].Sidecar.Ready = false },
			wantSidecar: notReady,
			wantReasons: []string{"is not ready"},
		},
		"the plugin has no sidecar": {
			change:      func(f *facts, _ *corev1.Node) { f.sidecars["a"] = fleet.Pod{Name: "plugin"} },
			wantSidecar: missing,
			wantReasons: []string{"but nodeward's sidecar does not"},
		},
		"the plugin needs no sidecar": {
			change: func(f *facts, _ *corev1.Node) {
				f.sidecars["a"] = fleet.Pod{Name: "plugin"}
				f.release.Mode = installed.PolicyOnlyMode
			},
			wantSidecar: none,
		},
		"the Node is full, and a pod waits": {
			change: func(f *facts, node *corev1.Node) {
				node.Annotations[policy.MaxLabelsAnnotation] = "1"
				pod := pendingPod{name: "ml/train", labels: policy.Changes{"fluid.io/f-more": new("true")}}
				f.volumes.pendingPods = map[string][]pendingPod{"a": {pod}}
			},
			wantSidecar: ready,
			wantReasons: []string{"has as many labels", "The pod ml/train cannot start"},
		},
		"the volume is deleted": {
			change:      func(f *facts, _ *corev1.Node) { f.volumes.liveLabels = nil },
			wantSidecar: ready,
			wantReasons: []string{"a volume that is deleted"},
		},
		"the FUSE pod is missing": {
			change:      func(f *facts, _ *corev1.Node) { f.fusePods = nil },
			wantSidecar: ready,
			wantReasons: []string{"should start a FUSE pod"},
		},
		"another driver's label starts no pod": {
			change: func(f *facts, _ *corev1.Node) {
				f.fusePods = nil
				f.release.Settings.Driver.Name = "example.com"
			},
			wantSidecar: ready,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f, node := healthy()
			test.change(&f, node)
			row := f.describe(node)

			require.Equal(t, test.wantSidecar, row.Sidecar)
			require.NotNil(t, row.Problems, "the JSON output must have a list, even if it is empty")
			require.Len(t, row.Problems, len(test.wantReasons))
			for i, problem := range row.Problems {
				require.Contains(t, problem.Reason, test.wantReasons[i])
			}
		})
	}
}
