package integration

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

func TestTheTransitionalGrantIsRestrictedByThePolicy(t *testing.T) {
	t.Parallel()
	release := cluster.InstallInSteps(t, "driver: {transitionalGrant: true}")
	node := cluster.NewNode(t, nil)
	oldPod := rig.Client(t, cluster.WithToken(cluster.Token(t, release.Driver, node)))
	rig.Must(oldPod.CoreV1().Nodes().Get(t.Context(), node, metav1.GetOptions{}))(t)
	require.NoError(t, rig.PatchLabels(t, oldPod, node, rig.Set(ownedLabel), metav1.PatchOptions{}))
	otherNode := cluster.NewNode(t, nil)
	requireDenied(t, rig.PatchLabels(t, oldPod, otherNode, rig.Set(ownedLabel), rig.DryRun()), policy.OwnNode)
	release.Upgrade(t, "")
	cluster.AwaitPermission(t, release.Driver, "patch", "nodes", false)
}

// nextResourceVersion returns the resourceVersion of the watch's next event.
func nextResourceVersion(w watch.Interface) string {
	event := <-w.ResultChan()
	return event.Object.(metav1.Object).GetResourceVersion()
}

func TestNoUninstallLeavesPermissionsWithoutThePolicy(t *testing.T) {
	t.Parallel()
	admission := cluster.AdmissionregistrationV1()
	for _, helmVersion := range []string{"3.19.0", "4.2.0"} {
		uninstall := func(release *rig.Release) {
			helm := rig.Tool(t, "helm", helmVersion)
			rig.Must(rig.Output(cluster.Command(helm, "uninstall", release.Name, "--namespace", release.Name)))(t)
		}

		// If the chart has granted the permissions, Helm must delete them before the policy.
		release := cluster.InstallInSteps(t, "mode: sidecar")
		byName := metav1.SingleObject(metav1.ObjectMeta{Name: release.Name, ResourceVersion: "0"})
		roleBindingWatch := rig.Must(cluster.RbacV1().ClusterRoleBindings().Watch(t.Context(), byName))(t)
		policyWatch := rig.Must(admission.ValidatingAdmissionPolicies().Watch(t.Context(), byName))(t)
		// The first event of each watch is the object as it is now.
		<-roleBindingWatch.ResultChan()
		<-policyWatch.ResultChan()
		uninstall(release)
		// Both resources are in the same etcd, so their resourceVersions show the order of the deletions.
		roleBindingDeleted := nextResourceVersion(roleBindingWatch)
		policyDeleted := nextResourceVersion(policyWatch)
		order := rig.Must(resourceversion.CompareResourceVersion(roleBindingDeleted, policyDeleted))(t)
		require.Negative(t, order, "Helm %s removed the policy first", helmVersion)

		// If someone else has granted the permissions, the policy must stay.
		release = cluster.Install(t, "mode: policyOnly")
		cluster.Grant(t, release.Driver, []string{"nodes"}, "patch")
		release.Upgrade(t, "{mode: policyOnly, enabled: false}")
		release.Upgrade(t, "mode: policyOnly")
		uninstall(release)
		rig.Must(admission.ValidatingAdmissionPolicies().Get(t.Context(), release.Name, metav1.GetOptions{}))(t)
		rig.Must(admission.ValidatingAdmissionPolicyBindings().Get(t.Context(), release.Name, metav1.GetOptions{}))(t)
		release.AwaitPolicy(t, true)
	}
}

func TestTurningTheDriverOffStopsRestrictingKubelets(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.CreateNamespace(t, s.Name)
	kubelet := s.AsKubelet(t, s.node)
	raiseLimit := func() error {
		patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:"9"}}}`, policy.MaxLabelsAnnotation)
		_, err := send(t, kubelet, "PATCH /api/v1/nodes/"+s.node+"?dryRun=All", patch)
		return err
	}
	for _, off := range []string{"enabled: false", "action: audit"} {
		s.Upgrade(t, "mode: policyOnly")
		rig.AwaitThat(t, "a denial by the rule kubelet-annotations", raiseLimit, func(err error) bool {
			denial, _ := policy.DenialOf(err)
			return denial.Rule == "kubelet-annotations"
		})
		s.Upgrade(t, "{mode: policyOnly, driver: {"+off+"}}")
		rig.Await(t, "the kubelet's request to be admitted", raiseLimit)
		s.Upgrade(t, "{mode: policyOnly, driver: {"+off+"}}")
		remaining := s.Kubectl(t, "", "get", "validatingadmissionpolicies,validatingadmissionpolicybindings")
		require.NotContains(t, remaining, "kubelets")
	}
}

func TestNotesGiveTheNextCommand(t *testing.T) {
	t.Parallel()
	release := cluster.Install(t, "")
	for values, want := range map[string]string{
		"stateDir: /run/other":              "--set csi.kubelet.kubeConfigFile=/run/other/kubeconfig",
		"{mode: sidecar, image: {tag: v7}}": "--post-renderer-args --image=localhost/nodeward:v7\n",
		"mode: policyOnly":                  "--set csi.useNodeAuthorization=false",
		"rbac: {nodeAccess: false}":         "with rbac.nodeAccess=true",
	} {
		require.Contains(t, release.Upgrade(t, values, "--dry-run=server"), want)
	}
}

func TestAnyReleaseNameInstalls(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"7", "true", "a.b", strings.Repeat("x", 53)} {
		namespace := rig.Name("any")
		rig.Must(cluster.Helm("install", name, rig.Chart(t), "--namespace", namespace, "--create-namespace"))(t)
		rig.Must(cluster.Helm("uninstall", name, "--namespace", namespace))(t)
	}
}

func TestKubernetes129IsRefusedWithTheVersionThatIsNeeded(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("micromamba"); err != nil {
		t.Skip("this test needs micromamba to get an old version of Kubernetes")
	}
	old := rig.StartCluster(t, rig.Options{Version: "1.29.4"})
	_, err := old.Helm("install", "nodeward", rig.Chart(t))
	require.ErrorContains(t, err, "needs Kubernetes 1.30 or later")

	out, err := rig.Output(old.Command(binary, "check", "--pre"))
	require.Error(t, err)
	require.Contains(t, out, "Upgrade the cluster to 1.30")

	account := rig.Account{Namespace: "default", Name: "nodeward"}
	node := old.NewNode(t, nil)
	old.CreateAccount(t, account)
	kubeconfig := rig.WriteKubeconfig(t, old.WithToken(old.Token(t, account, node)))
	serve := exec.CommandContext(t.Context(), binary, "serve", "--kubeconfig", kubeconfig, "--state-dir", rig.TempDir(t))
	_, err = rig.Output(serve)
	require.ErrorContains(t, err, "older than Kubernetes 1.30")
}
