package policy

import (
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
	policies := cluster.AdmissionregistrationV1().ValidatingAdmissionPolicies()
	checked := func(name string) (stored *admissionv1.ValidatingAdmissionPolicy) {
		rig.Until(t, "the type checker", func() bool {
			stored = rig.Must(policies.Get(t.Context(), name, metav1.GetOptions{}))(t)
			return stored.Status.TypeChecking != nil && stored.Status.ObservedGeneration == stored.Generation
		})
		return stored
	}
	// Empty literals have other types than full ones.
	for values, count := range map[string]int{
		"driver: {enabled: false}": 1,
		"{}":                       2,
		`
restrictions: {confineKubelets: true, pools: [{nodeSelector: {pool: a}}, {nodeSelector: {pool: b}, maxLabels: 1}]}
unlisted: {action: audit}
agents: {kured: {profile: kured, action: enforce}, multus: {profile: multus, action: audit}}`: 6,
	} {
		release := cluster.Install(t, values)
		var names []string
		for document := range strings.SplitSeq(rig.Must(cluster.Helm("get", "manifest", release.Name, "-n", release.Name))(t), "\n---\n") {
			if strings.Contains(document, "\nkind: ValidatingAdmissionPolicy\n") {
				var rendered admissionv1.ValidatingAdmissionPolicy
				require.NoError(t, yaml.UnmarshalStrict([]byte(document), &rendered))
				stored := checked(rendered.Name)
				require.Empty(t, stored.Status.TypeChecking.ExpressionWarnings)
				require.Equal(t, rendered.Spec, stored.Spec, "the server has added a default")
				names = append(names, rendered.Name)

				// dyn() hides the variables' types from the checker, so it also reads the files' own text.
				cluster.Kubectl(t, strings.ReplaceAll(document, "dyn(variables).", "variables."), "replace", "-f", "-")
				plain := checked(rendered.Name)
				require.Greater(t, plain.Generation, stored.Generation)
				require.Empty(t, plain.Status.TypeChecking.ExpressionWarnings)
			}
		}
		require.Len(t, names, count)

		// The checker skips some policies in silence, so show that it reads this one.
		edited := checked(release.Name)
		edited.Spec.Validations[0].Expression = "object.spec.absent == true"
		rig.Must(policies.Update(t.Context(), edited, metav1.UpdateOptions{}))(t)
		require.NotEmpty(t, checked(release.Name).Status.TypeChecking.ExpressionWarnings)
		release.Remove()
	}
}
