package check

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
)

func TestCheckDependents(t *testing.T) {
	migratedBack := withSetup(fluid.Setup{Source: fluid.KubeletKubeconfig})
	runScenarios(t, checkDependents, map[string]scenario{
		"the plugin uses nodeward":     {want: expect(fails("fluid-system/plugin still uses nodeward"))},
		"the plugin has migrated back": {facts: migratedBack, want: expect(passes("No DaemonSet relies"))},
		"another DaemonSet mounts the state directory": {
			facts: func(f *facts) {
				migratedBack(f)
				other := appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "other", UID: "1"}}
				source := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: f.release.StateDir}}
				other.Spec.Template.Spec.Volumes = []corev1.Volume{{VolumeSource: source}}
				own := f.fleet.Own[0].DaemonSet
				own.UID = "2"
				f.cluster.DaemonSets = []appsv1.DaemonSet{own, other}
			},
			want: expect(fails("a/other still uses nodeward")),
		},
		"a startup taint": {
			release: func(r *installed.Release) { r.Settings.StartupTaint.Key = "example.com/starting" },
			facts:   migratedBack,
			want:    expect(warns("the startup taint example.com/starting")),
		},
	})
}

func TestCheckLeftoverRights(t *testing.T) {
	healthy := expect(passes("The uninstall removes every permission"))
	runScenarios(t, checkLeftoverRights, map[string]scenario{
		"healthy":                           {want: healthy},
		"no RBAC is a failure, and no skip": {facts: withoutRBAC, want: expect(fails("could not get what it needs"))},
		"the driver has a binding of its own": {
			objects: grant(driverAccount(), "patch", "nodes"),
			want:    expect(fails("on every Node: ClusterRoleBinding fluid-csi-patch (patch nodes).")),
		},
		"the driver is in audit": {
			objects: grant(driverAccount(), "patch", "nodes"),
			release: func(r *installed.Release) { setAction(r, driverAccount(), installed.Audit) },
			want:    healthy,
		},
	})
}
