package rbac_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/manifest"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

func clusterRole(name, verb, resource string) *rbacv1.ClusterRole {
	rule := rbacv1.PolicyRule{Verbs: []string{verb}, APIGroups: []string{""}, Resources: []string{resource}}
	return &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: []rbacv1.PolicyRule{rule}}
}

func agentSubject() rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: "tools", Name: "agent"}
}

// bind binds the ClusterRole in the namespace, or in the whole cluster if that is "".
func bind(index rbac.Index, namespace, role string, subject rbacv1.Subject) {
	binding := rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: role},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
		Subjects:   []rbacv1.Subject{subject},
	}
	if namespace != "" {
		index.AddRoleBinding(&binding, manifest.Locator{})
		return
	}
	forCluster := rbacv1.ClusterRoleBinding(binding)
	index.AddClusterRoleBinding(&forCluster, manifest.Locator{})
}

// risksOfAgent returns the permissions of tools/agent that go beyond its node.
func risksOfAgent(t *testing.T, index rbac.Index) []string {
	finder, err := rbac.NewFinder(index, nil)
	require.NoError(t, err)
	var permissions []rbac.Permission
	for _, risk := range finder.Risks(serviceaccount.Account{Namespace: "tools", Name: "agent"}) {
		permissions = append(permissions, risk.Permissions()...)
	}
	return rbac.Spell(permissions)
}

func TestWhichSubjectsIncludeAServiceAccount(t *testing.T) {
	for subject, includesAgent := range map[rbacv1.Subject]bool{
		agentSubject(): true,
		{Kind: rbacv1.UserKind, Name: "system:serviceaccount:tools:agent"}: true,
		{Kind: rbacv1.GroupKind, Name: "system:serviceaccounts:tools"}:     true,
		{Kind: rbacv1.GroupKind, Name: "system:serviceaccounts"}:           true,
		{Kind: rbacv1.GroupKind, Name: "system:authenticated"}:             true,

		{Kind: rbacv1.ServiceAccountKind, Namespace: "other", Name: "agent"}: false,
		{Kind: rbacv1.UserKind, Name: "agent"}:                               false,
		{Kind: rbacv1.GroupKind, Name: "system:serviceaccounts:other"}:       false,
		{Kind: rbacv1.GroupKind, Name: "system:nodes"}:                       false,
	} {
		index := rbac.NewIndex()
		index.AddClusterRole(clusterRole("reader", "get", "secrets"), manifest.Locator{})
		bind(index, "", "reader", subject)
		require.Equal(t, includesAgent, len(risksOfAgent(t, index)) > 0, subject)
	}
}

func TestARoleBindingGrantsOnlyWhatIsInItsNamespace(t *testing.T) {
	for _, c := range []struct {
		verb, resource string
		want           []string
	}{
		{"get", "secrets", []string{"get secrets in apps"}},
		{"patch", "nodes", []string{}},
		{"get", "pods", []string{}},
	} {
		index := rbac.NewIndex()
		index.AddClusterRole(clusterRole("role", c.verb, c.resource), manifest.Locator{})
		bind(index, "apps", "role", agentSubject())
		require.Equal(t, c.want, risksOfAgent(t, index), c)
	}
}

func TestARoleHasTheRulesThatItAggregates(t *testing.T) {
	labels := map[string]string{"aggregate-to-agent": "true"}
	parent := clusterRole("parent", "get", "pods")
	parent.AggregationRule = &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: labels}}}
	child := clusterRole("child", "get", "secrets")
	child.Labels = labels

	index := rbac.NewIndex()
	for _, role := range []*rbacv1.ClusterRole{parent, child, clusterRole("unrelated", "patch", "nodes")} {
		index.AddClusterRole(role, manifest.Locator{})
	}
	bind(index, "", "parent", agentSubject())
	require.Equal(t, []string{"get secrets"}, risksOfAgent(t, index))
}

func TestAMissingRoleIsARiskOnlyInManifests(t *testing.T) {
	forCluster := rbac.NewIndex()
	bind(forCluster, "", "elsewhere", agentSubject())
	require.Empty(t, risksOfAgent(t, forCluster))

	forManifests, err := rbac.NewManifestIndex()
	require.NoError(t, err)
	bind(forManifests, "", "elsewhere", agentSubject())
	require.Equal(t, []string{"unknown clusterroles named elsewhere"}, risksOfAgent(t, forManifests))
}
