package policy

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

func TestAPodInAForceFinalizedNamespaceCanBeDeleted(t *testing.T) {
	const values = "agents: {multus: {profile: multus, action: %s}}"
	release := cluster.Install(t, fmt.Sprintf(values, "enforce"))
	theft := objectCase{
		objectSetting: objectSetting{"kube-system/multus", "pods", []byte(`{"spec":{"nodeName":"$NODE","containers":[{"name":"c","image":"a"}]}}`)},
		Stolen:        true,
		Verb:          "delete",
	}
	node := cluster.NewNode(t, nil)
	requireDeletable := func() {
		for _, client := range []kubernetes.Interface{cluster, rig.Client(t, cluster.AsKubelet(t, node))} {
			namespace := orphanPod(t, node)
			require.NoError(t, client.CoreV1().Pods(namespace).Delete(t.Context(), "orphan", *metav1.NewDeleteOptions(0)))
		}
	}

	theft.awaitDenial(t, release)
	requireDeletable()
	requireVerdict(t, theft.send(t, release), policy.OwnNode, "")

	release.Upgrade(t, fmt.Sprintf(values, "audit"))
	rig.Until(t, "the auditing policy", func() bool {
		return theft.send(t, release) == nil && len(cluster.AuditOf(t, release.Name+"-objects-audit/account")) > 0
	})
	requireDeletable()
}

// orphanPod creates a pod on the node, and force-finalizes its namespace. It returns that namespace.
func orphanPod(t *testing.T, node string) string {
	name := rig.Name("gone")
	cluster.CreateAccount(t, rig.Account{Namespace: name, Name: "default"})
	rig.Must(cluster.CoreV1().Pods(name).Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "orphan"},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "c", Image: "a"}}},
	}, metav1.CreateOptions{}))(t)

	namespaces := cluster.CoreV1().Namespaces()
	require.NoError(t, namespaces.Delete(t.Context(), name, metav1.DeleteOptions{}))
	terminating := rig.Must(namespaces.Get(t.Context(), name, metav1.GetOptions{}))(t)
	terminating.Spec.Finalizers = nil
	rig.Must(namespaces.Finalize(t.Context(), terminating, metav1.UpdateOptions{}))(t)

	// Admission reads namespaces from a cache. Its answer to a new pod shows when that has lost this one.
	rig.Until(t, "admission to miss the namespace", func() bool {
		_, err := cluster.CoreV1().Pods(name).Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "probe"},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "a"}}},
		}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return apierrors.IsNotFound(err)
	})
	return name
}
