package rig

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/nodeward/nodeward/internal/policy"
)

// Release is an installation of the chart. Each has a namespace and a driver's
// account of its own, so that several can share a cluster.
type Release struct {
	*Cluster
	// Name is also that of the namespace, the policy and the sidecar's account.
	Name            string
	Account, Driver Account
}

// Chart returns the chart under test: NODEWARD_CHART, or the repository's.
func Chart(t T) string {
	return cmp.Or(os.Getenv("NODEWARD_CHART"), Root(t, "manifests", "chart"))
}

// NewRelease names a release and makes the driver's account, and installs nothing.
func (c *Cluster) NewRelease(t T) *Release {
	name := Name("nodeward")
	r := &Release{Cluster: c, Name: name, Account: Account{name, name}, Driver: Account{name, "fluid-csi"}}
	c.CreateAccount(t, r.Driver)
	return r
}

// Install installs the chart with these values, in YAML, and waits for its policy to take effect.
func (c *Cluster) Install(t T, values string) *Release {
	t.Helper()
	r := c.NewRelease(t)
	r.Upgrade(t, values)
	r.AwaitPolicy(t, true)
	// Every policy that is left costs the API server on every write of a Node.
	t.Cleanup(r.Remove)
	return r
}

// InstallInSteps is Install for values that grant rights to the driver's account, which exists already.
func (c *Cluster) InstallInSteps(t T, values string) *Release {
	r := c.Install(t, values+"\nrbac: {nodeAccess: false}")
	r.Upgrade(t, values)
	return r
}

// Remove uninstalls the release, and the policies that it may keep. It ignores
// errors, since the test may have removed some of that.
func (r *Release) Remove() {
	_, _ = r.Helm("uninstall", r.Name, "--namespace", r.Name)
	for _, name := range []string{r.Name, r.Name + "-kubelets", r.Name + "-objects", r.Name + "-pod-deletion"} {
		_ = r.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Delete(context.Background(), name, metav1.DeleteOptions{})
		_ = r.AdmissionregistrationV1().ValidatingAdmissionPolicies().Delete(context.Background(), name, metav1.DeleteOptions{})
	}
}

// Upgrade installs or upgrades with these values, and returns the notes.
func (r *Release) Upgrade(t T, values string, flags ...string) string {
	t.Helper()
	file := filepath.Join(TempDir(t), "values.yaml")
	require.NoError(t, os.WriteFile(file, []byte(values), 0o600))
	return Must(r.Helm(append([]string{
		"upgrade", "--install", r.Name, Chart(t), "--namespace", r.Name, "--values", file,
		"--set", "driver.serviceAccount.namespace=" + r.Name, "--disable-openapi-validation",
	}, flags...)...))(t)
}

// AwaitPolicy waits until the policy denies, or until it no longer does.
func (r *Release) AwaitPolicy(t T, enforced bool) {
	t.Helper()
	config := rest.CopyConfig(r.Admin)
	config.Impersonate = rest.ImpersonationConfig{UserName: r.Account.Username(), Groups: []string{"system:masters"}}
	client, node := Client(t, config), r.NewNode(t, nil)
	Await(t, fmt.Sprintf("the policy's enforcement to be %t", enforced), func() error {
		err := PatchLabels(t, client, node, Set("x"), DryRun())
		if _, denied := policy.DenialOf(err); denied != enforced {
			return fmt.Errorf("a forbidden write gave: %w", err)
		}
		return nil
	})
	require.NoError(t, r.CoreV1().Nodes().Delete(t.Context(), node, metav1.DeleteOptions{}))
}

// Bearer returns a client with a token of the sidecar's account on the node.
func (r *Release) Bearer(t T, node string) kubernetes.Interface {
	return Client(t, r.WithToken(r.Token(t, r.Account, node)))
}

// Settings returns the settings file that the chart has rendered.
func (r *Release) Settings(t T) []byte {
	return []byte(Must(r.CoreV1().ConfigMaps(r.Name).Get(t.Context(), r.Name, metav1.GetOptions{}))(t).Data["settings.yaml"])
}

// DeleteBinding lifts the policy, and returns what puts it back.
func (r *Release) DeleteBinding(t T) (restore func()) {
	bindings := r.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings()
	binding := Must(bindings.Get(t.Context(), r.Name, metav1.GetOptions{}))(t)
	require.NoError(t, bindings.Delete(t.Context(), r.Name, metav1.DeleteOptions{}))
	r.AwaitPolicy(t, false)
	return func() {
		binding.ResourceVersion = ""
		Must(bindings.Create(t.Context(), binding, metav1.CreateOptions{}))(t)
		r.AwaitPolicy(t, true)
	}
}

// SetRules gives the policy these validations, less those of one rule.
func (r *Release) SetRules(t T, validations []admissionv1.Validation, without policy.Rule) {
	policies := r.AdmissionregistrationV1().ValidatingAdmissionPolicies()
	current := Must(policies.Get(t.Context(), r.Name, metav1.GetOptions{}))(t)
	current.Spec.Validations = slices.DeleteFunc(slices.Clone(validations), func(v admissionv1.Validation) bool {
		return strings.HasPrefix(v.Message, "nodeward/"+string(without)+":")
	})
	Must(policies.Update(t.Context(), current, metav1.UpdateOptions{}))(t)
}

// SetActions changes what the binding does about a failed validation.
func (r *Release) SetActions(t T, action admissionv1.ValidationAction) {
	bindings := r.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings()
	binding := Must(bindings.Get(t.Context(), r.Name, metav1.GetOptions{}))(t)
	binding.Spec.ValidationActions = []admissionv1.ValidationAction{action}
	Must(bindings.Update(t.Context(), binding, metav1.UpdateOptions{}))(t)
	r.AwaitPolicy(t, action == admissionv1.Deny)
}

// Grant gives the account these verbs on these core resources until t ends, as
// someone who widens the RBAC would.
func (c *Cluster) Grant(t T, a Account, resources []string, verbs ...string) {
	meta, rbac := metav1.ObjectMeta{Name: Name("grant")}, c.RbacV1()
	Must(rbac.ClusterRoles().Create(t.Context(), &rbacv1.ClusterRole{
		ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: resources, Verbs: verbs}},
	}, metav1.CreateOptions{}))(t)
	Must(rbac.ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: a.Namespace, Name: a.Name}},
	}, metav1.CreateOptions{}))(t)
	t.Cleanup(func() {
		require.NoError(t, rbac.ClusterRoleBindings().Delete(context.Background(), meta.Name, metav1.DeleteOptions{}))
	})
	Until(t, "the grant", func() bool { return c.May(t, a, verbs[0], resources[0]) })
}

// May asks the API server whether the account may use the verb on a core resource.
func (c *Cluster) May(t T, a Account, verb, resource string) bool {
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: a.Username(), ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Resource: resource},
	}}
	return Must(c.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), review, metav1.CreateOptions{}))(t).Status.Allowed
}
