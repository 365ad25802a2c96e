package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/test/internal/rig"
)

func TestThePoliciesTypeCheckAndDoNotDrift(t *testing.T) {
	cluster.StartController(t, "validatingadmissionpolicy-status-controller")
	// An empty literal has another type than one with entries, so this tries both.
	for _, c := range []struct {
		values       string
		wantPolicies int
	}{
		{values: "driver: {enabled: false}", wantPolicies: 1},
		{values: "{}", wantPolicies: 2},
		{wantPolicies: 6, values: `
restrictions:
  confineKubelets: true
  pools:
    - {nodeSelector: {pool: a}}
    - {nodeSelector: {pool: b}, maxLabels: 1}
unlisted: {action: audit}
agents:
  kured: {profile: kured, action: enforce}
  multus: {profile: multus, action: audit}
`},
	} {
		release := cluster.Install(t, c.values)
		manifests := rig.Must(cluster.Helm("get", "manifest", release.Name, "-n", release.Name))(t)
		policies := 0
		for document := range strings.SplitSeq(manifests, "\n---\n") {
			if strings.Contains(document, "\nkind: ValidatingAdmissionPolicy\n") {
				requireTypeChecksWithoutDrift(t, document)
				policies++
			}
		}
		require.Equal(t, c.wantPolicies, policies)
		requireTypeCheckerFindsAMistake(t, release.Name)
		release.Remove()
	}
}

// awaitTypeCheck returns the stored policy, once its status has the result of the type check.
func awaitTypeCheck(t *testing.T, name string) (stored *admissionv1.ValidatingAdmissionPolicy) {
	policies := cluster.AdmissionregistrationV1().ValidatingAdmissionPolicies()
	rig.Await(t, "the type checker", func() error {
		stored = rig.Must(policies.Get(t.Context(), name, metav1.GetOptions{}))(t)
		if stored.Status.TypeChecking == nil || stored.Status.ObservedGeneration != stored.Generation {
			return fmt.Errorf("generation %d of %s has the status %+v", stored.Generation, name, stored.Status)
		}
		return nil
	})
	return stored
}

// requireTypeChecksWithoutDrift takes an installed policy as the chart has rendered it.
func requireTypeChecksWithoutDrift(t *testing.T, document string) {
	var rendered admissionv1.ValidatingAdmissionPolicy
	require.NoError(t, yaml.UnmarshalStrict([]byte(document), &rendered))
	stored := awaitTypeCheck(t, rendered.Name)
	require.Empty(t, stored.Status.TypeChecking.ExpressionWarnings)
	require.Equal(t, rendered.Spec, stored.Spec, "the API server has added a default")

	// dyn() hides the types of the variables from the type checker, so the policy is checked again without it.
	cluster.Kubectl(t, strings.ReplaceAll(document, "dyn(variables).", "variables."), "replace", "-f", "-")
	withoutDyn := awaitTypeCheck(t, rendered.Name)
	require.Greater(t, withoutDyn.Generation, stored.Generation)
	require.Empty(t, withoutDyn.Status.TypeChecking.ExpressionWarnings)
}

// requireTypeCheckerFindsAMistake shows that the type checker really reads the policy. It skips some without saying so.
func requireTypeCheckerFindsAMistake(t *testing.T, name string) {
	edited := awaitTypeCheck(t, name)
	edited.Spec.Validations[0].Expression = "object.spec.absent == true"
	policies := cluster.AdmissionregistrationV1().ValidatingAdmissionPolicies()
	rig.Must(policies.Update(t.Context(), edited, metav1.UpdateOptions{}))(t)
	require.NotEmpty(t, awaitTypeCheck(t, name).Status.TypeChecking.ExpressionWarnings)
}
