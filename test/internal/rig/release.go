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

// Release is an installation of the chart. Each release has its own namespace and its own service account for the
// driver, so that several releases can share a cluster.
type Release struct {
	*Cluster
	// Name is the name of the release, and also of its namespace, its policy and the sidecar's service account.
	Name string
	// Account is the sidecar's service account.
	Account Account
	// Driver is the CSI driver's service account.
	Driver Account
}

// Chart returns the chart under test: NODEWARD_CHART, or the repository's.
func Chart(t T) string {
	return cmp.Or(os.Getenv("NODEWARD_CHART"), Root(t, "manifests", "chart"))
}

// NewRelease chooses a name for a release, and creates the driver's service account. It installs nothing.
func (c *Cluster) NewRelease(t T) *Release {
	name := Name("nodeward")
	r := &Release{
		Cluster: c,
		Name:    name,
		Account: Account{Namespace: name, Name: name},
		Driver:  Account{Namespace: name, Name: "fluid-csi"},
	}
	c.CreateAccount(t, r.Driver)
	return r
}

// Install installs the chart with these values, in YAML, and waits for its policy to take effect.
func (c *Cluster) Install(t T, values string) *Release {
	t.Helper()
	r := c.NewRelease(t)
	r.Upgrade(t, values)
	r.AwaitPolicy(t, true)
	// A policy that is left behind would slow down every later write of a Node.
	t.Cleanup(r.Remove)
	return r
}

// InstallInSteps is Install for values that grant permissions to the driver's service account. That service account
// exists already, so the chart grants them only after its policy is installed.
func (c *Cluster) InstallInSteps(t T, values string) *Release {
	r := c.Install(t, values+"\nrbac: {nodeAccess: false}")
	r.Upgrade(t, values)
	return r
}

// Remove uninstalls the release, and the policies that it may keep. It ignores
// errors, since the test may have removed some of that.
func (r *Release) Remove() {
	_, _ = r.Helm("uninstall", r.Name, "--namespace", r.Name)
	admission := r.AdmissionregistrationV1()
	for _, name := range []string{r.Name, r.Name + "-kubelets", r.Name + "-objects", r.Name + "-pod-deletion"} {
		_ = admission.ValidatingAdmissionPolicyBindings().Delete(context.Background(), name, metav1.DeleteOptions{})
		_ = admission.ValidatingAdmissionPolicies().Delete(context.Background(), name, metav1.DeleteOptions{})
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

// AwaitPolicy waits until the policy denies a forbidden request. If enforced is false, it waits for the opposite.
func (r *Release) AwaitPolicy(t T, enforced bool) {
	t.Helper()
	config := rest.CopyConfig(r.Admin)
	config.Impersonate = rest.ImpersonationConfig{UserName: r.Account.Username(), Groups: []string{"system:masters"}}
	client := Client(t, config)
	node := r.NewNode(t, nil)
	AwaitThat(t, fmt.Sprintf("the policy's enforcement to be %t", enforced),
		func() error { return PatchLabels(t, client, node, Set("x"), DryRun()) },
		func(err error) bool {
			_, denied := policy.DenialOf(err)
			return denied == enforced
		})
	require.NoError(t, r.CoreV1().Nodes().Delete(t.Context(), node, metav1.DeleteOptions{}))
}

// Bearer returns a client with a token of the sidecar's service account that is bound to the node.
func (r *Release) Bearer(t T, node string) kubernetes.Interface {
	return Client(t, r.WithToken(r.Token(t, r.Account, node)))
}

// Settings returns the settings file that the chart has rendered.
func (r *Release) Settings(t T) []byte {
	configMap := Must(r.CoreV1().ConfigMaps(r.Name).Get(t.Context(), r.Name, metav1.GetOptions{}))(t)
	return []byte(configMap.Data["settings.yaml"])
}

// DeleteBinding deletes the policy's binding, and returns a function that creates it again.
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

// SetRules gives the policy these validations, except for those that belong to the rule without.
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

// Grant allows the service account to use these verbs on these core resources, until the test ends.
func (c *Cluster) Grant(t T, a Account, resources []string, verbs ...string) {
	meta := metav1.ObjectMeta{Name: Name("grant")}
	rbac := c.RbacV1()
	Must(rbac.ClusterRoles().Create(t.Context(), &rbacv1.ClusterRole{
		ObjectMeta: meta,
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: resources, Verbs: verbs}},
	}, metav1.CreateOptions{}))(t)
	Must(rbac.ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name},
		Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: a.Namespace, Name: a.Name}},
	}, metav1.CreateOptions{}))(t)
	t.Cleanup(func() {
		require.NoError(t, rbac.ClusterRoleBindings().Delete(context.Background(), meta.Name, metav1.DeleteOptions{}))
	})
	c.AwaitPermission(t, a, verbs[0], resources[0], true)
}

// May asks the API server whether the service account may use the verb on a core resource.
func (c *Cluster) May(t T, a Account, verb, resource string) bool {
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               a.Username(),
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Resource: resource},
	}}
	answer := Must(c.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), review, metav1.CreateOptions{}))(t)
	return answer.Status.Allowed
}

// AwaitPermission waits until the answer of May equals allowed.
func (c *Cluster) AwaitPermission(t T, a Account, verb, resource string, allowed bool) {
	t.Helper()
	what := fmt.Sprintf("the permission of %s to %s %s", a.Username(), verb, resource)
	AwaitValue(t, what, allowed, func() bool { return c.May(t, a, verb, resource) })
}
