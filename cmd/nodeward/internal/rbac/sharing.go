package rbac

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

// The functions in this file tell whether changing a role would affect anyone but one service account.

// bootstrappingLabel marks the roles that the API server creates, and restores at each start.
const bootstrappingLabel = "kubernetes.io/bootstrapping"

// managerOf describes who would undo a change to the role. It returns "" if that is only the user's own tooling.
func managerOf(role metav1.ObjectMeta) string {
	hasLabel := func(prefixes ...string) bool {
		for key := range role.Labels {
			if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
				return true
			}
		}
		return false
	}
	isProvider := func(name string) bool { return slices.Contains([]string{"eks", "aks", "gke"}, strings.ToLower(name)) }
	hasProvidersFields := slices.ContainsFunc(role.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return isProvider(entry.Manager)
	})
	switch {
	case hasLabel(bootstrappingLabel), strings.HasPrefix(role.Name, "system:"):
		return "Kubernetes"
	case hasLabel("addonmanager.kubernetes.io/", "kubernetes.io/cluster-service"),
		hasLabel("eks.amazonaws.com/", "kubernetes.azure.com/managedby", "components.gke.io/"),
		isProvider(role.Labels["app.kubernetes.io/managed-by"]),
		strings.HasPrefix(role.Name, "eks:"),
		hasProvidersFields:
		return "your cluster's provider"
	case len(role.OwnerReferences) > 0:
		return "the controller of the " + role.OwnerReferences[0].Kind + " " + role.OwnerReferences[0].Name
	}
	return ""
}

// OtherSubjectsOf returns the users, groups and service accounts that the role is bound to, apart from this one.
func (x Index) OtherSubjectsOf(role *Role, who serviceaccount.Account) (names []string) {
	for s := range x.subjects[role.key()] {
		other, isAccount := serviceaccount.FromUsername(s.name)
		if !isAccount || s.kind != rbacv1.UserKind {
			names = append(names, "the "+strings.ToLower(s.kind)+" "+s.name)
		} else if other != who {
			names = append(names, other.String())
		}
	}
	return names
}

// UsesAggregation reports whether the role gets its rules from other ClusterRoles, or gives its rules to one.
func (x Index) UsesAggregation(role *Role) bool {
	if len(role.Aggregates) > 0 {
		return true
	}
	for _, roles := range x.roles {
		for _, other := range roles {
			if slices.Contains(x.aggregatedBy(other), role.key()) {
				return true
			}
		}
	}
	return false
}

// HasNamesake reports whether another namespace has a Role of the same name.
func (x Index) HasNamesake(role *Role) bool {
	for name := range x.roles {
		if name.name == role.Name && name.kind() == role.Kind() && name != role.key() {
			return true
		}
	}
	return false
}
