// Package rbac works out what an account may do, as Kubernetes counts it, and what each right leads to.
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

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
)

//go:embed builtin.yaml
var builtinRoles string

// roleName has no namespace for a ClusterRole.
type roleName struct{ namespace, name string }

type role struct {
	labels     labels.Set
	rules      []rbacv1.PolicyRule
	aggregates []metav1.LabelSelector
}

type subject struct{ kind, name string }

// Index holds roles, and bindings by their subjects. Several objects of one name add up.
type Index struct {
	roles  map[roleName][]role
	grants map[subject][]Grant
}

// NewIndex returns an empty one.
func NewIndex() Index {
	return Index{roles: map[roleName][]role{}, grants: map[subject][]Grant{}}
}

// AddBuiltinRoles adds those that every cluster has, for reading manifests without one.
func (x Index) AddBuiltinRoles() error {
	const aggregateTo = "rbac.authorization.k8s.io/aggregate-to-"
	var builtin map[string][]rbacv1.PolicyRule
	err := yaml.UnmarshalStrict([]byte(builtinRoles), &builtin)
	for name, rules := range builtin {
		x.addRole("", name, role{rules: rules})
	}
	for name, partOf := range map[string]labels.Set{"view": {aggregateTo + "edit": "true"}, "edit": {aggregateTo + "admin": "true"}, "admin": nil} {
		x.addRole("", name, role{labels: partOf, aggregates: []metav1.LabelSelector{{MatchLabels: labels.Set{aggregateTo + name: "true"}}}})
	}
	x.addRole(metav1.NamespaceSystem, "extension-apiserver-authentication-reader", role{})
	return err
}

// AddClusterRole adds one.
func (x Index) AddClusterRole(r *rbacv1.ClusterRole) {
	added := role{labels: r.Labels, rules: r.Rules}
	if r.AggregationRule != nil {
		added.aggregates = r.AggregationRule.ClusterRoleSelectors
	}
	x.addRole("", r.Name, added)
}

// AddRole adds one. It must have a namespace.
func (x Index) AddRole(r *rbacv1.Role) { x.addRole(r.Namespace, r.Name, role{rules: r.Rules}) }

func (x Index) addRole(namespace, name string, r role) {
	key := roleName{namespace, name}
	x.roles[key] = append(x.roles[key], r)
}

// AddClusterRoleBinding adds one.
func (x Index) AddClusterRoleBinding(b *rbacv1.ClusterRoleBinding) {
	x.bind(Grant{Binding: "ClusterRoleBinding " + b.Name, Labels: b.Labels, role: roleName{"", b.RoleRef.Name}}, b.Subjects)
}

// AddRoleBinding adds one. It must have a namespace.
func (x Index) AddRoleBinding(b *rbacv1.RoleBinding) {
	g := Grant{Binding: "RoleBinding " + b.Namespace + "/" + b.Name, Namespace: b.Namespace, Labels: b.Labels, role: roleName{"", b.RoleRef.Name}}
	if b.RoleRef.Kind == "Role" {
		g.role.namespace = b.Namespace
	}
	x.bind(g, b.Subjects)
}

// AddAuthorized records that an authorizer other than RBAC allows the request.
func (x Index) AddAuthorized(who cluster.Account, r Request) {
	// No real role has a slash in its name.
	g := Grant{Binding: otherAuthorizer, role: roleName{"", who.String()}}
	x.addRole("", g.role.name, role{rules: []rbacv1.PolicyRule{r.rule(nil)}})
	x.bind(g, []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: who.Username()}})
}

func (x Index) bind(g Grant, subjects []rbacv1.Subject) {
	for _, s := range subjects {
		key := subject{s.Kind, s.Name}
		if s.Kind == rbacv1.ServiceAccountKind {
			key = subject{rbacv1.UserKind, cluster.Account{Namespace: cmp.Or(s.Namespace, g.Namespace), Name: s.Name}.Username()}
		}
		g.Direct = key.kind == rbacv1.UserKind
		x.grants[key] = append(x.grants[key], g)
	}
}

// InUse reports whether the index has the roles that an API server with RBAC makes at its start.
func (x Index) InUse() bool { return len(x.roles[roleName{"", "system:basic-user"}]) > 0 }

// Accounts returns those that some binding names. One with no name stands for all of its
// namespace, whose group is bound, or for all accounts if it has no namespace either.
func (x Index) Accounts() []cluster.Account {
	accounts := sets.New[cluster.Account]()
	for s := range x.grants {
		if who, found := AccountOf(rbacv1.Subject{Kind: s.kind, Name: s.name}); found {
			accounts.Insert(who)
		}
	}
	return slices.SortedFunc(maps.Keys(accounts), cluster.Account.Compare)
}

// AccountOf returns the account that a binding's subject names, in the form of Index.Accounts.
func AccountOf(s rbacv1.Subject) (who cluster.Account, found bool) {
	switch s.Kind {
	case rbacv1.ServiceAccountKind:
		return cluster.Account{Namespace: s.Namespace, Name: s.Name}, true
	case rbacv1.UserKind:
		return cluster.ParseUsername(s.Name)
	}
	who.Namespace = s.Name[strings.LastIndex(s.Name, ":")+1:]
	if slices.Contains(cluster.Account{}.Groups(), s.Name) {
		return cluster.Account{}, true
	}
	return who, slices.Contains(who.Groups(), s.Name)
}

// BoundBy returns the accounts that the ClusterRoleBinding of this name is for.
func (x Index) BoundBy(name string) []cluster.Account {
	return slices.DeleteFunc(x.Accounts(), func(who cluster.Account) bool {
		return !slices.ContainsFunc(x.grants[subjectsOf(who)[0]], func(g Grant) bool { return g.IsClusterRoleBinding(name) })
	})
}

// subjectsOf returns the account's user, and then its groups.
func subjectsOf(who cluster.Account) []subject {
	subjects := []subject{{rbacv1.UserKind, who.Username()}}
	for _, group := range who.Groups() {
		subjects = append(subjects, subject{rbacv1.GroupKind, group})
	}
	return subjects
}

// rules adds what a role aggregates, which in manifests no controller has filled in.
func (x Index) rules(of roleName, seen sets.Set[roleName]) (rules []rbacv1.PolicyRule) {
	seen.Insert(of)
	for _, r := range x.roles[of] {
		rules = append(rules, r.rules...)
		for _, aggregate := range r.aggregates {
			// The API server refuses a role whose selector is malformed.
			selector, err := metav1.LabelSelectorAsSelector(&aggregate)
			for name, others := range x.roles {
				if err == nil && name.namespace == "" && !seen.Has(name) && slices.ContainsFunc(others, func(o role) bool { return selector.Matches(o.labels) }) {
					rules = append(rules, x.rules(name, seen)...)
				}
			}
		}
	}
	return rules
}
