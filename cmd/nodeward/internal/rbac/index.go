// Package rbac works out what RBAC lets a service account do beyond its own node.
//
// An Index collects the roles and bindings. A Finder compares their rules with the dangers in dangers.yaml, and
// returns each match as a Risk. This package knows nothing about admission policies.
package rbac

import (
	"cmp"
	_ "embed"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/manifest"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

//go:embed builtin.yaml
var builtinRoles string

// roleName has no namespace for a ClusterRole.
type roleName struct{ namespace, name string }

func (n roleName) kind() string {
	if n.namespace == "" {
		return "ClusterRole"
	}
	return "Role"
}

func (n roleName) String() string {
	return n.kind() + " " + strings.TrimPrefix(n.namespace+"/"+n.name, "/")
}

// Role is a Role or a ClusterRole.
type Role struct {
	// Namespace is empty for a ClusterRole.
	Namespace string
	Name      string
	Labels    map[string]string
	// ManagedBy describes who would undo a change to the role, such as "Kubernetes". It is usually "".
	ManagedBy string
	Rules     []rbacv1.PolicyRule
	// Aggregates selects the ClusterRoles whose rules this one gets.
	Aggregates []metav1.LabelSelector
	// Locator finds the role in the manifests.
	Locator manifest.Locator
}

func (r *Role) key() roleName { return roleName{r.Namespace, r.Name} }

// Kind returns Role or ClusterRole.
func (r *Role) Kind() string { return r.key().kind() }

func (r *Role) String() string { return r.key().String() }

type subject struct{ kind, name string }

// Index contains roles by their names, and bindings by their subjects. If several roles have the same name, the
// rules of all of them count.
type Index struct {
	roles  map[roleName][]*Role
	grants map[subject][]Grant
	// subjects has the subjects that each role is bound to.
	subjects map[roleName]sets.Set[subject]
	// isComplete is true if a role that the index lacks does not exist. Such a role grants nothing.
	isComplete bool
}

// NewIndex returns an empty index for the roles of a whole cluster.
func NewIndex() Index {
	return Index{
		roles:      map[roleName][]*Role{},
		grants:     map[subject][]Grant{},
		subjects:   map[roleName]sets.Set[subject]{},
		isComplete: true,
	}
}

// NewManifestIndex returns an index for the roles in manifests. It starts with the roles that every cluster has. Any
// other role that it lacks may still exist in the cluster.
func NewManifestIndex() (Index, error) {
	x := NewIndex()
	x.isComplete = false
	var builtin map[string][]rbacv1.PolicyRule
	if err := yaml.UnmarshalStrict([]byte(builtinRoles), &builtin); err != nil {
		return x, err
	}
	const aggregateTo = "rbac.authorization.k8s.io/aggregate-to-"
	includedIn := map[string]string{"view": "edit", "edit": "admin", "admin": ""}
	for name, rules := range builtin {
		role := &Role{Name: name, Rules: rules, Labels: map[string]string{}, ManagedBy: "Kubernetes"}
		if wider, isAggregated := includedIn[name]; isAggregated {
			role.Aggregates = []metav1.LabelSelector{{MatchLabels: labels.Set{aggregateTo + name: "true"}}}
			if wider != "" {
				role.Labels[aggregateTo+wider] = "true"
			}
		}
		x.add(role)
	}
	x.add(&Role{Namespace: metav1.NamespaceSystem, Name: "extension-apiserver-authentication-reader"})
	return x, nil
}

// AddClusterRole adds a ClusterRole. The locator is the zero value unless the role comes from manifests.
func (x Index) AddClusterRole(r *rbacv1.ClusterRole, locator manifest.Locator) {
	role := newRole(r.ObjectMeta, r.Rules, locator)
	role.Namespace = "" // The API server ignores the namespace that some charts give to a ClusterRole.
	if r.AggregationRule != nil {
		role.Aggregates = r.AggregationRule.ClusterRoleSelectors
	}
	x.add(role)
}

// AddRole adds a Role, which must have a namespace.
func (x Index) AddRole(r *rbacv1.Role, locator manifest.Locator) {
	x.add(newRole(r.ObjectMeta, r.Rules, locator))
}

func newRole(object metav1.ObjectMeta, rules []rbacv1.PolicyRule, locator manifest.Locator) *Role {
	return &Role{
		Namespace: object.Namespace,
		Name:      object.Name,
		Labels:    object.Labels,
		ManagedBy: managerOf(object),
		Rules:     rules,
		Locator:   locator,
	}
}

func (x Index) add(r *Role) { x.roles[r.key()] = append(x.roles[r.key()], r) }

// AddClusterRoleBinding adds a ClusterRoleBinding.
func (x Index) AddClusterRoleBinding(b *rbacv1.ClusterRoleBinding, locator manifest.Locator) {
	x.bind(b.Subjects, Grant{
		Binding: "ClusterRoleBinding " + b.Name,
		Labels:  b.Labels,
		Locator: locator,
		role:    roleName{name: b.RoleRef.Name},
	})
}

// AddRoleBinding adds a RoleBinding, which must have a namespace.
func (x Index) AddRoleBinding(b *rbacv1.RoleBinding, locator manifest.Locator) {
	role := roleName{name: b.RoleRef.Name}
	if b.RoleRef.Kind == "Role" {
		role.namespace = b.Namespace
	}
	x.bind(b.Subjects, Grant{
		Binding:   "RoleBinding " + b.Namespace + "/" + b.Name,
		Namespace: b.Namespace,
		Labels:    b.Labels,
		Locator:   locator,
		role:      role,
	})
}

// AddAuthorized records that an authorizer other than RBAC allows the request.
func (x Index) AddAuthorized(who serviceaccount.Account, r Request) {
	// No real role has a slash in its name.
	role := &Role{Name: who.String(), Rules: []rbacv1.PolicyRule{r.rule(nil)}}
	x.add(role)
	user := rbacv1.Subject{Kind: rbacv1.UserKind, Name: who.Username()}
	x.bind([]rbacv1.Subject{user}, Grant{Binding: otherAuthorizer, role: role.key()})
}

func (x Index) bind(subjects []rbacv1.Subject, g Grant) {
	if x.subjects[g.role] == nil {
		x.subjects[g.role] = sets.New[subject]()
	}
	for _, s := range subjects {
		key := subject{s.Kind, s.Name}
		if s.Kind == rbacv1.ServiceAccountKind {
			who := serviceaccount.Account{Namespace: cmp.Or(s.Namespace, g.Namespace), Name: s.Name}
			key = subject{rbacv1.UserKind, who.Username()}
		}
		g.IsDirect = key.kind == rbacv1.UserKind
		x.grants[key] = append(x.grants[key], g)
		x.subjects[g.role].Insert(key)
	}
}

// HasDefaultRoles reports whether the index has the roles that an API server creates if it uses RBAC.
func (x Index) HasDefaultRoles() bool { return len(x.roles[roleName{name: "system:basic-user"}]) > 0 }

// Accounts returns the service accounts that are the subject of a binding. An entry without a name stands for the
// group of all service accounts in its namespace. If it has no namespace either, it stands for all of them.
func (x Index) Accounts() []serviceaccount.Account {
	accounts := sets.New[serviceaccount.Account]()
	for s := range x.grants {
		if who, isAccount := AccountOf(rbacv1.Subject{Kind: s.kind, Name: s.name}); isAccount {
			accounts.Insert(who)
		}
	}
	return slices.SortedFunc(maps.Keys(accounts), serviceaccount.Account.Compare)
}

// AccountOf returns the service account that a binding's subject stands for, in the form that Index.Accounts uses.
func AccountOf(s rbacv1.Subject) (who serviceaccount.Account, isAccount bool) {
	switch {
	case s.Kind == rbacv1.ServiceAccountKind:
		return serviceaccount.Account{Namespace: s.Namespace, Name: s.Name}, true
	case s.Kind == rbacv1.UserKind:
		return serviceaccount.FromUsername(s.Name)
	case slices.Contains(serviceaccount.Account{}.Groups(), s.Name):
		return serviceaccount.Account{}, true
	}
	who.Namespace = s.Name[strings.LastIndex(s.Name, ":")+1:]
	return who, slices.Contains(who.Groups(), s.Name)
}

// BoundBy returns the service accounts that are subjects of the ClusterRoleBinding with this name.
func (x Index) BoundBy(name string) []serviceaccount.Account {
	return slices.DeleteFunc(x.Accounts(), func(who serviceaccount.Account) bool {
		grants := x.grants[subject{rbacv1.UserKind, who.Username()}]
		return !slices.ContainsFunc(grants, func(g Grant) bool { return g.IsClusterRoleBinding(name) })
	})
}

// subjectsOf returns the service account's user, and then its groups.
func subjectsOf(who serviceaccount.Account) []subject {
	subjects := []subject{{rbacv1.UserKind, who.Username()}}
	for _, group := range who.Groups() {
		subjects = append(subjects, subject{rbacv1.GroupKind, group})
	}
	return subjects
}

// rulesOf includes the rules that the role aggregates, because in manifests no controller has filled them in.
func (x Index) rulesOf(name roleName, seen sets.Set[roleName]) (rules []Rule) {
	seen.Insert(name)
	for _, role := range x.roles[name] {
		for i, rule := range role.Rules {
			rules = append(rules, Rule{PolicyRule: rule, Role: role, Index: i})
		}
		for _, included := range x.aggregatedBy(role) {
			if !seen.Has(included) {
				rules = append(rules, x.rulesOf(included, seen)...)
			}
		}
	}
	return rules
}

// aggregatedBy returns the sorted names of the ClusterRoles that the role's aggregation rule selects.
func (x Index) aggregatedBy(role *Role) (names []roleName) {
	for _, aggregate := range role.Aggregates {
		selector, err := metav1.LabelSelectorAsSelector(&aggregate)
		if err != nil {
			continue // The API server refuses a role whose selector is malformed.
		}
		isSelected := func(r *Role) bool { return selector.Matches(labels.Set(r.Labels)) }
		for name, roles := range x.roles {
			if name.namespace == "" && slices.ContainsFunc(roles, isSelected) {
				names = append(names, name)
			}
		}
	}
	slices.SortFunc(names, func(a, b roleName) int { return cmp.Compare(a.name, b.name) })
	return names
}
