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
	const valuesWithAction = "agents: {multus: {profile: multus, action: %s}}"
	release := cluster.Install(t, fmt.Sprintf(valuesWithAction, "enforce"))
	deleteFromOtherNode := objectCase{
		objectSetup: objectSetup{
			User:     "kube-system/multus",
			Resource: "pods",
			Object:   []byte(`{"spec":{"nodeName":"$NODE","containers":[{"name":"c","image":"a"}]}}`),
		},
		FromOtherNode: true,
		Verb:          "delete",
	}
	node := cluster.NewNode(t, nil)
	requireOrphansCanBeDeleted := func() {
		for _, client := range []kubernetes.Interface{cluster, kubeletClient(t, node)} {
			pods := client.CoreV1().Pods(orphanPod(t, node))
			require.NoError(t, pods.Delete(t.Context(), "orphan", *metav1.NewDeleteOptions(0)))
		}
	}

	deleteFromOtherNode.awaitDenial(t, release)
	requireOrphansCanBeDeleted()
	requireVerdict(t, deleteFromOtherNode.send(t, release), policy.OwnNode, "")

	release.Upgrade(t, fmt.Sprintf(valuesWithAction, "audit"))
	rig.Await(t, "the auditing policy", func() error {
		if err := deleteFromOtherNode.send(t, release); err != nil {
			return err
		}
		// Only an auditing policy adds this annotation. Its prefix differs when the plugin evaluates the policies.
		const annotation = `/account":"system:serviceaccount:kube-system:multus"`
		if len(cluster.AuditOf(t, annotation)) == 0 {
			return fmt.Errorf("the request was admitted, but no audit event contains %s", annotation)
		}
		return nil
	})
	requireOrphansCanBeDeleted()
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

	// Admission reads namespaces from a cache. Its answer to a new pod shows when the namespace has left that cache.
	rig.Await(t, "the namespace to leave the cache", func() error {
		_, err := cluster.CoreV1().Pods(name).Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "probe"},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "a"}}},
		}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if !apierrors.IsNotFound(err) {
			return unexpectedAnswer(err)
		}
		return nil
	})
	return name
}
