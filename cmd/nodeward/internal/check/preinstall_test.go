package check

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
)

func TestHostPortConflicts(t *testing.T) {
	podWith := func(port corev1.ContainerPort, hostNetwork bool) corev1.PodSpec {
		container := corev1.Container{Ports: []corev1.ContainerPort{port}}
		return corev1.PodSpec{HostNetwork: hostNetwork, Containers: []corev1.Container{container}}
	}
	own := podWith(corev1.ContainerPort{ContainerPort: 9741}, true)
	conflict := expect(fails("already uses the host port 9741"))
	for name, test := range map[string]struct {
		other  corev1.PodSpec
		labels map[string]string
		want   []expectation
	}{
		"on the host's network":    {other: own, want: conflict},
		"as a hostPort":            {other: podWith(corev1.ContainerPort{HostPort: 9741}, false), want: conflict},
		"on the pod's own network": {other: podWith(corev1.ContainerPort{ContainerPort: 9741}, false)},
		"another port":             {other: podWith(corev1.ContainerPort{ContainerPort: 80}, true)},
		"an installed nodeward":    {other: own, labels: map[string]string{installed.SystemLabel: "true"}},
	} {
		t.Run(name, func(t *testing.T) {
			other := appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Labels: test.labels}}
			other.Spec.Template.Spec = test.other
			requireFindings(t, test.want, hostPortConflicts(own, []appsv1.DaemonSet{other}))
		})
	}
}

func TestPlannedDaemonSetMustBeNodewards(t *testing.T) {
	_, err := PlannedDaemonSet(strings.NewReader(daemonSet(agentAccount("other"))))
	require.ErrorContains(t, err, "does not contain nodeward's DaemonSet")
}
