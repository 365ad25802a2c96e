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

func TestTheTransitionalGrantIsConfined(t *testing.T) {
	t.Parallel()
	release, node := cluster.InstallInSteps(t, "driver: {transitionalGrant: true}"), cluster.NewNode(t, nil)
	oldPod := rig.Client(t, cluster.WithToken(cluster.Token(t, release.Driver, node)))
	rig.Must(oldPod.CoreV1().Nodes().Get(t.Context(), node, metav1.GetOptions{}))(t)
	require.NoError(t, rig.PatchLabels(t, oldPod, node, rig.Set(owned), metav1.PatchOptions{}))
	requireDenied(t, rig.PatchLabels(t, oldPod, cluster.NewNode(t, nil), rig.Set(owned), rig.DryRun()), policy.OwnNode)
	release.Upgrade(t, "")
	rig.Until(t, "the grant to go", func() bool { return !cluster.May(t, release.Driver, "patch", "nodes") })
}

func TestNoUninstallLeavesRightsWithoutThePolicy(t *testing.T) {
	t.Parallel()
	for _, helm := range []string{"3.19.0", "4.2.0"} {
		uninstall := func(release *rig.Release) {
			rig.Must(rig.Output(cluster.Command(rig.Tool(t, "helm", helm), "uninstall", release.Name, "--namespace", release.Name)))(t)
		}
		release := cluster.InstallInSteps(t, "mode: sidecar")
		binding := rig.Must(cluster.RbacV1().ClusterRoleBindings().Watch(t.Context(), metav1.SingleObject(metav1.ObjectMeta{Name: release.Name, ResourceVersion: "0"})))(t)
		guard := rig.Must(cluster.AdmissionregistrationV1().ValidatingAdmissionPolicies().Watch(t.Context(), metav1.SingleObject(metav1.ObjectMeta{Name: release.Name, ResourceVersion: "0"})))(t)
		<-binding.ResultChan()
		<-guard.ResultChan()
		uninstall(release)
		// One etcd numbers both deletions.
		version := func(w watch.Interface) string {
			return (<-w.ResultChan()).Object.(metav1.Object).GetResourceVersion()
		}
		require.Negative(t, rig.Must(resourceversion.CompareResourceVersion(version(binding), version(guard)))(t), "Helm %s removed the policy first", helm)

		release = cluster.Install(t, "mode: policyOnly")
		cluster.Grant(t, release.Driver, []string{"nodes"}, "patch")
		release.Upgrade(t, "{mode: policyOnly, enabled: false}")
		release.Upgrade(t, "mode: policyOnly")
		uninstall(release)
		rig.Must(cluster.AdmissionregistrationV1().ValidatingAdmissionPolicies().Get(t.Context(), release.Name, metav1.GetOptions{}))(t)
		rig.Must(cluster.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Get(t.Context(), release.Name, metav1.GetOptions{}))(t)
		release.AwaitPolicy(t, true)
	}
}

func TestTurningTheDriverOffLetsKubeletsGo(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.CreateNamespace(t, s.Name)
	kubelet, request := s.AsKubelet(t, s.node), "PATCH /api/v1/nodes/"+s.node+"?dryRun=All"
	lift := fmt.Sprintf(`{"metadata":{"annotations":{%q:"9"}}}`, policy.MaxLabelsAnnotation)
	for _, off := range []string{"enabled: false", "action: audit"} {
		s.Upgrade(t, "mode: policyOnly")
		rig.Until(t, "a denial", func() bool {
			_, err := send(t, kubelet, request, lift)
			denial, _ := policy.DenialOf(err)
			return denial.Rule == "kubelet-annotations"
		})
		s.Upgrade(t, "{mode: policyOnly, driver: {"+off+"}}")
		await(t, kubelet, request, lift, "")
		s.Upgrade(t, "{mode: policyOnly, driver: {"+off+"}}")
		require.NotContains(t, s.Kubectl(t, "", "get", "validatingadmissionpolicies,validatingadmissionpolicybindings"), "kubelets")
	}
}

func TestNotesGiveTheNextCommand(t *testing.T) {
	t.Parallel()
	release := cluster.Install(t, "")
	for values, want := range map[string]string{
		"stateDir: /run/other":              "--set csi.kubelet.kubeConfigFile=/run/other/kubeconfig",
		"{mode: sidecar, image: {tag: v7}}": "--post-renderer-args --image=localhost/nodeward:v7\n",
		"mode: policyOnly":                  "--set csi.useNodeAuthorization=false",
		"rbac: {nodeAccess: false}":         "set rbac.nodeAccess to true",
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

func TestKubernetes129IsRefusedByName(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("micromamba"); err != nil {
		t.Skip("getting an old release takes micromamba")
	}
	old := rig.StartCluster(t, rig.Options{Version: "1.29.4"})
	_, err := old.Helm("install", "nodeward", rig.Chart(t))
	require.ErrorContains(t, err, "needs Kubernetes 1.30 or later")

	out, err := rig.Output(old.Command(binary, "check", "--pre"))
	require.Error(t, err)
	require.Contains(t, out, "Upgrade the cluster to 1.30")

	account, node := rig.Account{Namespace: "default", Name: "nodeward"}, old.NewNode(t, nil)
	old.CreateAccount(t, account)
	kubeconfig := rig.WriteKubeconfig(t, old.WithToken(old.Token(t, account, node)))
	_, err = rig.Output(exec.CommandContext(t.Context(), binary, "serve", "--kubeconfig", kubeconfig, "--state-dir", rig.TempDir(t)))
	require.ErrorContains(t, err, "older than Kubernetes 1.30")
}
