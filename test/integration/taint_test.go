package integration

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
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

// taints returns a patch that makes these the Node's taints.
func taints(t *testing.T, keys ...string) string {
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

func TestStartupTaintGoesOnceDriverAndSidecarAreReady(t *testing.T) {
	t.Parallel()
	release := cluster.Install(t, taintValues)
	s := release.NewSidecar(t, binary, cluster.NewNode(t, nil))
	proxy := s.Interpose(t)
	cluster.PatchNode(t, s.Node, taints(t, "cilium", startupTaint, "ebs"))
	registry := rig.Must(cluster.StorageV1().CSINodes().Create(t.Context(), &storagev1.CSINode{
		ObjectMeta: metav1.ObjectMeta{Name: s.Node},
		Spec:       storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{Name: "other.example.com", NodeID: "n"}}},
	}, metav1.CreateOptions{}))(t)
	awaitReason := func(reason string) {
		rig.Until(t, reason, func() bool {
			return slices.ContainsFunc(strings.Split(s.Log(), "\n"), func(line string) bool {
				return strings.Contains(line, "taint stays") && strings.Contains(line, reason)
			})
		})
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
			race.Do(func() { assert.NoError(t, merge(t, cluster, s.Node, taints(t, startupTaint, "ebs"))) })
		}
		next.ServeHTTP(w, r)
	})
	registry.Spec.Drivers = append(registry.Spec.Drivers, storagev1.CSINodeDriver{Name: rig.FluidDriver, NodeID: "n"})
	rig.Must(cluster.StorageV1().CSINodes().Update(t.Context(), registry, metav1.UpdateOptions{}))(t)
	rig.Until(t, "the taint to go", func() bool { return !slices.Contains(taintKeys(t, s.Node), startupTaint) })
	require.Equal(t, []string{"ebs"}, taintKeys(t, s.Node))
	require.NotContains(t, s.Log(), "nodeward/spec", "a lost race must fail the patch's own test, and raise no denial in the audit log")

	cluster.PatchNode(t, s.Node, taints(t, startupTaint))
	rig.Until(t, "the taint to go again", func() bool { return len(taintKeys(t, s.Node)) == 0 })
	rig.Until(t, "the metric", func() bool { return s.Metric(t, "nodeward_startup_taint_present") == 0 })
	cluster.AwaitEvent(t, s.Node, "StartupTaintRemoved", startupTaint)
}

func TestTheWatchIsFollowedAfterEtcdIsRestored(t *testing.T) {
	t.Parallel()
	own := rig.StartCluster(t, rig.Options{Durable: true})
	s := own.Install(t, taintValues).NewSidecar(t, binary, own.NewNode(t, nil))
	own.PatchNode(t, s.Node, taints(t))
	restore := own.BackUp(t)
	for _, value := range rig.Keys("v", 300) {
		own.Annotate(t, s.Node, "versions", value)
	}
	own.Label(t, s.Node, rig.Set(owned))
	s.Start(t)
	rig.Until(t, "the newest version", func() bool { return len(s.Status(t).GetLabels()) == 1 })

	restore()
	own.PatchNode(t, s.Node, taints(t, startupTaint))
	rig.Until(t, "the gauge", func() bool { return s.Metric(t, "nodeward_startup_taint_present") == 1 })
	own.Kubectl(t, `{"apiVersion":"storage.k8s.io/v1","kind":"CSINode","metadata":{"name":"`+s.Node+`"},"spec":{"drivers":[{"name":"`+rig.FluidDriver+`","nodeID":"n"}]}}`, "create", "-f", "-")
	rig.Until(t, "the taint to go", func() bool { return len(own.Node(t, s.Node).Spec.Taints) == 0 })
}
