package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
)

// Snapshot puts together what has been added, and may be called once. Of objects that
// conflict, every workload and right counts, and no policy.
func (m *Manifests) Snapshot() (Snapshot, error) {
	s := &m.snapshot
	if m.objects == 0 && len(s.Unread) == 0 {
		return *s, errors.New("the input contains no Kubernetes object. Pass rendered manifests, such as the output of `helm template`")
	}
	for id, v := range m.versions {
		if len(v.sums) > 1 && id.name != "" {
			m.unread(id.kind+" "+strings.TrimPrefix(id.namespace+"/"+id.name, "/"), "is in the input more than once, with different content, in "+console.All(v.files.UnsortedList()),
				"Pass the manifests of one cluster, with each object once and with its namespace.")
		}
	}
	slices.SortFunc(s.Unread, func(a, b Unread) int { return cmp.Compare(a.String(), b.String()) })
	s.Unread = slices.Compact(s.Unread)
	for _, kind := range slices.Sorted(maps.Keys(m.skipped)) {
		s.Notes = append(s.Notes, fmt.Sprintf("Skipped %s: %s. Nothing is needed, unless you expected manifests there.", kind, console.Some(m.skipped[kind])))
	}
	if len(m.bindings)+len(m.clusterBindings) == 0 {
		s.Notes = append(s.Notes, "The input contains no RoleBinding or ClusterRoleBinding, so it shows no RBAC permissions. "+
			"If the agents' RBAC is in other files, pass those too.")
	}

	conflicts := func(kind, name string) bool { return len(m.versions[identity{kind: kind, name: name}].sums) > 1 }
	m.admission.Policies = slices.DeleteFunc(m.admission.Policies, func(p admissionv1.ValidatingAdmissionPolicy) bool {
		return conflicts("ValidatingAdmissionPolicy", p.Name)
	})
	m.admission.Bindings = slices.DeleteFunc(m.admission.Bindings, func(b admissionv1.ValidatingAdmissionPolicyBinding) bool {
		return conflicts("ValidatingAdmissionPolicyBinding", b.Name)
	})
	s.Releases = m.admission.Releases(s.Chart)

	places := m.places()
	m.placePods(places)
	m.placeRights(places)
	return *s, s.Roles.AddBuiltinRoles()
}

// places says where an object with no namespace goes, as `helm template` leaves them.
type places struct {
	given string
	// expected holds, by an account's name, the namespaces in which bindings name it. Under "" are those whose whole group is bound.
	expected map[string]sets.Set[string]
}

func (m *Manifests) places() places {
	p := places{m.namespace, map[string]sets.Set[string]{}}
	note := func(subjects []rbacv1.Subject) {
		for _, s := range subjects {
			if who, found := rbac.AccountOf(s); found && who.Namespace != "" {
				if p.expected[who.Name] == nil {
					p.expected[who.Name] = sets.New[string]()
				}
				p.expected[who.Name].Insert(who.Namespace)
			}
		}
	}
	for _, b := range m.clusterBindings {
		note(b.Subjects)
	}
	for _, b := range m.bindings {
		note(b.Subjects)
		// An account that such a binding names with no namespace is in the binding's.
		for _, s := range b.Subjects {
			if s.Kind == rbacv1.ServiceAccountKind && s.Namespace == "" {
				note([]rbacv1.Subject{{Kind: s.Kind, Namespace: b.Namespace, Name: s.Name}})
			}
		}
	}
	return p
}

// of returns the namespace, if there is one, and else each that may be meant for these accounts.
func (p places) of(namespace string, accounts ...string) []string {
	if namespace = cmp.Or(namespace, p.given); namespace != "" {
		return []string{namespace}
	}
	found := p.expected[""].Clone()
	for _, account := range accounts {
		found = found.Union(p.expected[account])
	}
	if len(found) == 0 {
		return []string{metav1.NamespaceDefault}
	}
	return sets.List(found)
}

func (m *Manifests) placePods(p places) {
	secrets := m.snapshot.Secrets
	for _, pod := range m.pods {
		// A Secret with no namespace goes with the pod that uses it.
		accounts, unplaced := []string{cluster.AccountOf("", pod.spec).Name}, map[string]string{}
		for _, name := range secretsOf(pod.spec) {
			if account, found := secrets[types.NamespacedName{Name: name}]; found {
				accounts, unplaced[name] = append(accounts, account), account
			}
		}
		for _, namespace := range p.of(pod.namespace, accounts...) {
			m.snapshot.addWorkload(namespace, pod.Workload, pod.spec)
			for name, account := range unplaced {
				placed := types.NamespacedName{Namespace: namespace, Name: name}
				secrets[placed] = max(secrets[placed], account)
			}
		}
	}
}

func (m *Manifests) placeRights(p places) {
	index := m.snapshot.Roles
	for _, b := range m.clusterBindings {
		var subjects []rbacv1.Subject
		for _, s := range b.Subjects {
			if s.Kind != rbacv1.ServiceAccountKind {
				subjects = append(subjects, s)
				continue
			}
			for _, s.Namespace = range p.of(s.Namespace, s.Name) {
				subjects = append(subjects, s)
			}
		}
		b.Subjects = subjects
		index.AddClusterRoleBinding(&b)
	}
	// A Role with no namespace goes with the bindings that name it.
	unplaced := map[string][]rbacv1.Role{}
	for _, r := range m.roles {
		if r.Namespace = cmp.Or(r.Namespace, p.given); r.Namespace == "" {
			unplaced[r.Name] = append(unplaced[r.Name], r)
		} else {
			index.AddRole(&r)
		}
	}
	for _, b := range m.bindings {
		if len(b.Subjects) == 0 {
			continue
		}
		for _, b.Namespace = range p.of(cmp.Or(b.Namespace, p.given, b.Subjects[0].Namespace), b.Subjects[0].Name) {
			index.AddRoleBinding(&b)
			for _, r := range unplaced[b.RoleRef.Name] {
				r.Namespace = b.Namespace
				index.AddRole(&r)
			}
		}
	}
}
