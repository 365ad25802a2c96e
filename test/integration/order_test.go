package integration

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// prowl has the account's token try to taint another Node without a pause, until t ends. No try may pass.
func (s site) prowl(t *testing.T, who rig.Account) {
	s.keepTrying(t, who, "taint another Node", func(thief kubernetes.Interface) error {
		const taint = `{"spec":{"taints":[{"key":"evict","effect":"NoExecute"}]}}`
		_, err := thief.CoreV1().Nodes().Patch(context.Background(), s.node, types.MergePatchType, []byte(taint), rig.DryRun())
		return err
	})
}

// keepTrying repeats a request with the account's token from a new node, until t ends. No try may pass.
func (s site) keepTrying(t *testing.T, who rig.Account, what string, try func(kubernetes.Interface) error) {
	s.CreateAccount(t, who)
	thief := rig.Client(t, s.WithToken(s.Token(t, who, s.NewNode(t, nil))))
	var tries, admitted atomic.Int32
	var trying sync.WaitGroup
	trying.Go(func() {
		for t.Context().Err() == nil {
			if try(thief) == nil {
				admitted.Add(1)
			}
			tries.Add(1)
		}
	})
	t.Cleanup(func() {
		trying.Wait()
		require.Positive(t, tries.Load())
		require.Zero(t, admitted.Load(), "%s could %s", who.Username(), what)
	})
}

// follow runs a block of the manual in a new directory, which has the chart and the guide's values file.
func (s site) follow(t *testing.T, script string, env ...string) error {
	command := s.Command("bash", "-euc", rig.ManualStep(t, "chart")+rig.ManualStep(t, "values")+script)
	command.Dir = t.TempDir()
	command.Env = append(command.Env, "IMAGE_REPOSITORY=example.com/nodeward", "IMAGE_TAG=v1",
		"PATH="+filepath.Dir(rig.Tool(t, "helm"))+":"+filepath.Dir(binary)+":"+os.Getenv("PATH"))
	command.Env = append(command.Env, env...)
	_, err := rig.Output(command)
	return err
}

// CI runs this on both Helms.
func TestNoGrantComesBeforeItsPolicy(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.CreateNamespace(t, "nodeward-system")
	fluid, other := rig.Account{Namespace: "fluid-system", Name: "fluid-csi"}, rig.Account{Namespace: "fluid-system", Name: "other"}
	s.prowl(t, fluid)
	s.prowl(t, other)
	upgrade := func(values string) error {
		return s.follow(t, "helm upgrade --install nodeward ./chart -n nodeward-system --reuse-values --set "+values)
	}
	const awaitPolicy = "; nodeward check -n nodeward-system --policy --wait 1m"
	requireGranted := func(who rig.Account) {
		rig.Until(t, "the grant", func() bool { return s.May(t, who, "patch", "nodes") })
	}

	for _, oneStep := range []string{"mode=sidecar", "driver.transitionalGrant=true", "mode=policyOnly,driver.transitionalGrant=true"} {
		require.ErrorContains(t, upgrade(oneStep), "fluid-csi would get permissions on Nodes before the policy restricts it. Nothing was changed. First apply these values with rbac.nodeAccess=false")
	}
	require.NoError(t, s.follow(t, "echo mode: sidecar >>values.yaml\n"+rig.ManualStep(t, "install")))
	requireGranted(fluid)

	require.ErrorContains(t, upgrade("driver.serviceAccount.name=other"), "other would get permissions")
	for _, lettingGo := range []string{"driver.enabled=false", "mode=policyOnly,driver.action=audit"} {
		require.ErrorContains(t, upgrade(lettingGo), "would stop restricting "+fluid.Username())
	}
	require.NoError(t, upgrade("driver.serviceAccount.name=other,rbac.nodeAccess=false"+awaitPolicy))
	require.NoError(t, upgrade("rbac.nodeAccess=true,driver.transitionalGrant=true"))
	requireGranted(other)

	require.NoError(t, s.follow(t, "helm get values nodeward -n nodeward-system -o yaml >values.yaml; cp -R chart earlier\n"+rig.ManualStep(t, "roll-back"), "REVISION=2"))
	requireGranted(fluid)
	require.False(t, s.May(t, other, "patch", "nodes"))

	require.NoError(t, upgrade("mode=policyOnly"))
	require.NoError(t, upgrade("driver.action=audit"))
	require.ErrorContains(t, upgrade("mode=sidecar,driver.action=enforce"), "fluid-csi would get permissions")
}

// Helm creates the RBAC before the policy, which this installer may not create.
func TestTheGuidesInstallGrantsNothingWithoutThePolicy(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Kubectl(t, `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: installer}
rules:
  - {apiGroups: ["", apps, rbac.authorization.k8s.io], resources: ["*"], verbs: ["*"]}
  - {apiGroups: [admissionregistration.k8s.io], resources: ["*"], verbs: [get, list, watch, delete]}
`, "create", "-f", "-")
	installer := s.user(t, "installers", "installer")[len("--kubeconfig="):]
	rig.Await(t, "the role", func() error { _, err := s.Helm("list", "--kubeconfig", installer); return err })

	s.CreateNamespace(t, "nodeward-system")
	require.ErrorContains(t, s.follow(t, rig.ManualStep(t, "install"), "KUBECONFIG="+installer), "validatingadmissionpolic")
	role := rig.Must(s.RbacV1().ClusterRoles().Get(t.Context(), "nodeward", metav1.GetOptions{}))(t)
	require.NotContains(t, role.String(), "nodes")
}
