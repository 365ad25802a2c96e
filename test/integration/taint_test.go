package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/test/internal/rig"
)

const (
	startupTaint = "nodeward.io/driver-not-ready"
	taintValues  = "startupTaint: {key: " + startupTaint + "}\n"
)

// taintsPatch returns a patch that makes these the Node's taints.
func taintsPatch(t *testing.T, keys ...string) string {
	var list []corev1.Taint
	for _, key := range keys {
		list = append(list, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
	return `{"spec":{"taints":` + string(rig.Must(json.Marshal(list))(t)) + `}}`
}

func taintKeys(t *testing.T, node string) (keys []string) {
	for _, taint := range cluster.Node(t, node).Spec.Taints {
		keys = append(keys, taint.Key)
	}
	return keys
}

func TestStartupTaintIsRemovedOnceDriverAndSidecarAreReady(t *testing.T) {
	t.Parallel()
	release := cluster.Install(t, taintValues)
	s := release.NewSidecar(t, binary, cluster.NewNode(t, nil))
	proxy := s.Interpose(t)
	cluster.PatchNode(t, s.Node, taintsPatch(t, "cilium", startupTaint, "ebs"))
	csiNode := rig.Must(cluster.StorageV1().CSINodes().Create(t.Context(), &storagev1.CSINode{
		ObjectMeta: metav1.ObjectMeta{Name: s.Node},
		Spec:       storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{Name: "other.example.com", NodeID: "n"}}},
	}, metav1.CreateOptions{}))(t)
	awaitReason := func(reason string) {
		logLine := regexp.MustCompile("taint stays.*" + regexp.QuoteMeta(reason))
		rig.AwaitThat(t, "the log to match "+logLine.String(), s.Log, logLine.MatchString)
		require.Contains(t, taintKeys(t, s.Node), startupTaint)
		require.EqualValues(t, 1, s.Metric(t, "nodeward_startup_taint_present"))
	}

	restore := release.DeleteBinding(t)
	s.Launch(t)
	awaitReason("until the policy self-test has passed")
	restore()
	awaitReason("has not registered")

	// Another agent removes its own taint between nodeward's read and its write.
	var race sync.Once
	proxy.Interfere(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if rig.IsWrite(r) {
			race.Do(func() { assert.NoError(t, mergePatch(t, cluster, s.Node, taintsPatch(t, startupTaint, "ebs"))) })
		}
		next.ServeHTTP(w, r)
	})
	csiNode.Spec.Drivers = append(csiNode.Spec.Drivers, storagev1.CSINodeDriver{Name: rig.FluidDriver, NodeID: "n"})
	rig.Must(cluster.StorageV1().CSINodes().Update(t.Context(), csiNode, metav1.UpdateOptions{}))(t)
	currentTaints := func() []string { return taintKeys(t, s.Node) }
	rig.AwaitThat(t, "the startup taint to be removed", currentTaints, func(keys []string) bool {
		return !slices.Contains(keys, startupTaint)
	})
	require.Equal(t, []string{"ebs"}, currentTaints())
	require.NotContains(t, s.Log(), "nodeward/spec",
		"after a lost race, the patch's test operation must fail, so that the audit log gets no denial")

	cluster.PatchNode(t, s.Node, taintsPatch(t, startupTaint))
	rig.AwaitThat(t, "the startup taint to be removed again", currentTaints, func(keys []string) bool {
		return len(keys) == 0
	})
	s.AwaitMetric(t, "nodeward_startup_taint_present", 0)
	cluster.AwaitEvent(t, s.Node, "StartupTaintRemoved", startupTaint)
}

func TestTheWatchIsFollowedAfterEtcdIsRestored(t *testing.T) {
	t.Parallel()
	own := rig.StartCluster(t, rig.Options{Durable: true})
	s := own.Install(t, taintValues).NewSidecar(t, binary, own.NewNode(t, nil))
	own.PatchNode(t, s.Node, taintsPatch(t))
	restore := own.BackUp(t)
	// These writes make the resourceVersion that the sidecar sees much higher than any in the backup.
	for _, value := range rig.Keys("v", 300) {
		own.Annotate(t, s.Node, "versions", value)
	}
	own.Label(t, s.Node, rig.Set(ownedLabel))
	s.Start(t)
	rig.AwaitValue(t, "the number of labels in the status", 1, func() int { return len(s.Status(t).GetLabels()) })

	restore()
	own.PatchNode(t, s.Node, taintsPatch(t, startupTaint))
	s.AwaitMetric(t, "nodeward_startup_taint_present", 1)
	own.Kubectl(t, fmt.Sprintf(`
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: %s}
spec:
  drivers: [{name: %s, nodeID: "n"}]
`, s.Node, rig.FluidDriver), "create", "-f", "-")
	rig.AwaitThat(t, "the startup taint to be removed",
		func() []corev1.Taint { return own.Node(t, s.Node).Spec.Taints },
		func(taints []corev1.Taint) bool { return len(taints) == 0 })
}
