package integration

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// keepTryingToTaint is keepTrying for a request that taints another Node.
func (s site) keepTryingToTaint(t *testing.T, who rig.Account) {
	s.keepTrying(t, who, "taint another Node", func(attacker kubernetes.Interface) error {
		taint := []byte(`{"spec":{"taints":[{"key":"evict","effect":"NoExecute"}]}}`)
		_, err := attacker.CoreV1().Nodes().Patch(context.Background(), s.node, types.MergePatchType, taint, rig.DryRun())
		return err
	})
}

// keepTrying repeats a request in the background until the test ends, with a token of the service account that is
// bound to a new Node. The test fails if the API server ever admits the request.
func (s site) keepTrying(t *testing.T, who rig.Account, what string, try func(kubernetes.Interface) error) {
	s.CreateAccount(t, who)
	attacker := rig.Client(t, s.WithToken(s.Token(t, who, s.NewNode(t, nil))))
	var tries, admitted atomic.Int32
	var trying sync.WaitGroup
	trying.Go(func() {
		for t.Context().Err() == nil {
			if try(attacker) == nil {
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

// prepareRollback is a script that creates the files that the manual's step roll-back expects.
const prepareRollback = "helm get values nodeward -n nodeward-system -o yaml >values.yaml; cp -R chart earlier\n"

// runScript runs a shell script in a new directory, which has the chart and the guide's values file.
func (s site) runScript(t *testing.T, script string, env ...string) error {
	command := s.Command("bash", "-euc", rig.ManualStep(t, "chart")+rig.ManualStep(t, "values")+script)
	command.Dir = t.TempDir()
	command.Env = append(command.Env, "IMAGE_REPOSITORY=example.com/nodeward", "IMAGE_TAG=v1",
		"PATH="+filepath.Dir(rig.Tool(t, "helm"))+":"+filepath.Dir(binary)+":"+os.Getenv("PATH"))
	command.Env = append(command.Env, env...)
	_, err := rig.Output(command)
	return err
}

func TestNoGrantComesBeforeItsPolicy(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.CreateNamespace(t, "nodeward-system")
	fluid := rig.Account{Namespace: "fluid-system", Name: "fluid-csi"}
	other := rig.Account{Namespace: "fluid-system", Name: "other"}
	s.keepTryingToTaint(t, fluid)
	s.keepTryingToTaint(t, other)
	upgrade := func(values string) error {
		return s.runScript(t, "helm upgrade --install nodeward ./chart -n nodeward-system --reuse-values --set "+values)
	}
	const awaitPolicy = "; nodeward check -n nodeward-system --policy --wait 1m"

	for _, inOneStep := range []string{
		"mode=sidecar",
		"driver.transitionalGrant=true",
		"mode=policyOnly,driver.transitionalGrant=true",
	} {
		require.ErrorContains(t, upgrade(inOneStep), "fluid-csi would get permissions on Nodes before the policy "+
			"restricts it. Nothing was changed. First apply these values with rbac.nodeAccess=false")
	}
	require.NoError(t, s.runScript(t, "echo mode: sidecar >>values.yaml\n"+rig.ManualStep(t, "install")))
	s.AwaitPermission(t, fluid, "patch", "nodes", true)

	require.ErrorContains(t, upgrade("driver.serviceAccount.name=other"), "other would get permissions")
	for _, unrestricting := range []string{"driver.enabled=false", "mode=policyOnly,driver.action=audit"} {
		require.ErrorContains(t, upgrade(unrestricting), "would stop restricting "+fluid.Username())
	}
	require.NoError(t, upgrade("driver.serviceAccount.name=other,rbac.nodeAccess=false"+awaitPolicy))
	require.NoError(t, upgrade("rbac.nodeAccess=true,driver.transitionalGrant=true"))
	s.AwaitPermission(t, other, "patch", "nodes", true)

	require.NoError(t, s.runScript(t, prepareRollback+rig.ManualStep(t, "roll-back"), "REVISION=2"))
	s.AwaitPermission(t, fluid, "patch", "nodes", true)
	require.False(t, s.May(t, other, "patch", "nodes"))

	require.NoError(t, upgrade("mode=policyOnly"))
	require.NoError(t, upgrade("driver.action=audit"))
	require.ErrorContains(t, upgrade("mode=sidecar,driver.action=enforce"), "fluid-csi would get permissions")
}

// Helm creates the RBAC before the policy, which this installer may not create.
func TestTheGuidesInstallGrantsNothingWithoutThePolicy(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.create(t, `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: installer}
rules:
  - {apiGroups: ["", apps, rbac.authorization.k8s.io], resources: ["*"], verbs: ["*"]}
  - {apiGroups: [admissionregistration.k8s.io], resources: ["*"], verbs: [get, list, watch, delete]}
`)
	installer := strings.TrimPrefix(s.user(t, "installers", "installer"), "--kubeconfig=")
	rig.Await(t, "the role", func() error {
		_, err := s.Helm("list", "--kubeconfig", installer)
		return err
	})

	s.CreateNamespace(t, "nodeward-system")
	err := s.runScript(t, rig.ManualStep(t, "install"), "KUBECONFIG="+installer)
	require.ErrorContains(t, err, "validatingadmissionpolic") // This matches the singular and the plural.
	role := rig.Must(s.RbacV1().ClusterRoles().Get(t.Context(), "nodeward", metav1.GetOptions{}))(t)
	require.NotContains(t, role.String(), "nodes")
}
