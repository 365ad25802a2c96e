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

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

// Snapshot puts together all that has been added. Call it only once.
//
// If the input has different objects with the same name, the snapshot assumes the worst: all such workloads and
// roles count, and none of such policies does.
func (m *Manifests) Snapshot() (Snapshot, error) {
	if m.objects == 0 && len(m.snapshot.Unread) == 0 {
		return Snapshot{}, errors.New(
			"the input contains no Kubernetes object. Pass rendered manifests, such as the output of `helm template`")
	}
	m.reportConflicts()
	m.reportSkipped()
	m.findReleases()

	guess := m.newNamespaceGuess()
	m.placePods(guess)
	m.placeClusterRoleBindings(guess)
	m.placeRolesAndRoleBindings(guess)
	return m.snapshot, nil
}

func (m *Manifests) reportConflicts() {
	for id, v := range m.versions {
		if len(v.sums) > 1 && id.name != "" {
			m.unread(id.kind+" "+strings.TrimPrefix(id.namespace+"/"+id.name, "/"),
				"is in the input more than once, with different content, in "+console.All(v.files.UnsortedList()),
				"Pass the manifests of one cluster, with each object once and with its namespace.")
		}
	}
	slices.SortFunc(m.snapshot.Unread, func(a, b Unread) int { return cmp.Compare(a.String(), b.String()) })
	m.snapshot.Unread = slices.Compact(m.snapshot.Unread)
}

func (m *Manifests) reportSkipped() {
	s := &m.snapshot
	for _, kind := range slices.Sorted(maps.Keys(m.skipped)) {
		s.Notes = append(s.Notes, fmt.Sprintf("Skipped %s: %s. Nothing is needed, unless you expected manifests there.",
			kind, console.Some(m.skipped[kind])))
	}
	if len(m.bindings)+len(m.clusterBindings) == 0 {
		s.Notes = append(s.Notes, "The input contains no RoleBinding or ClusterRoleBinding, so it shows no RBAC "+
			"permissions. If the agents' RBAC is in other files, pass those too.")
	}
}

func (m *Manifests) findReleases() {
	hasConflict := func(kind, name string) bool { return len(m.versions[identity{kind: kind, name: name}].sums) > 1 }
	m.admission.Policies = slices.DeleteFunc(m.admission.Policies, func(p admissionv1.ValidatingAdmissionPolicy) bool {
		return hasConflict("ValidatingAdmissionPolicy", p.Name)
	})
	m.admission.Bindings = slices.DeleteFunc(m.admission.Bindings,
		func(b admissionv1.ValidatingAdmissionPolicyBinding) bool {
			return hasConflict("ValidatingAdmissionPolicyBinding", b.Name)
		})
	m.snapshot.Releases = m.admission.Releases(m.snapshot.Chart)
}

// namespaceGuess finds the namespace of an object that has none, which is common in the output of `helm template`.
type namespaceGuess struct {
	// given is the namespace that the user has given, or "".
	given string
	// byAccountName has the namespaces in which bindings refer to a service account of each name. The key "" has the
	// namespaces whose whole group of service accounts is bound.
	byAccountName map[string]sets.Set[string]
}

func (m *Manifests) newNamespaceGuess() namespaceGuess {
	guess := namespaceGuess{given: m.namespace, byAccountName: map[string]sets.Set[string]{}}
	for _, b := range m.clusterBindings {
		guess.learnFrom(b.object.Subjects, "")
	}
	for _, b := range m.bindings {
		guess.learnFrom(b.object.Subjects, b.object.Namespace)
	}
	return guess
}

func (g namespaceGuess) learnFrom(subjects []rbacv1.Subject, bindingNamespace string) {
	for _, s := range subjects {
		// If the subject of a RoleBinding has no namespace, it is in the binding's.
		s.Namespace = cmp.Or(s.Namespace, bindingNamespace)
		if who, isAccount := rbac.AccountOf(s); isAccount && who.Namespace != "" {
			if g.byAccountName[who.Name] == nil {
				g.byAccountName[who.Name] = sets.New[string]()
			}
			g.byAccountName[who.Name].Insert(who.Namespace)
		}
	}
}

// namespacesOf returns the object's own namespace, if it has one. Otherwise it returns every namespace that could be
// meant for an object that uses these service accounts.
func (g namespaceGuess) namespacesOf(own string, accountNames ...string) []string {
	if namespace := cmp.Or(own, g.given); namespace != "" {
		return []string{namespace}
	}
	found := g.byAccountName[""].Clone()
	for _, name := range accountNames {
		found = found.Union(g.byAccountName[name])
	}
	if len(found) == 0 {
		return []string{metav1.NamespaceDefault}
	}
	return sets.List(found)
}

func (m *Manifests) placePods(guess namespaceGuess) {
	secrets := m.snapshot.Secrets
	for _, pod := range m.pods {
		accountNames := []string{serviceaccount.OfPod("", pod.spec).Name}
		// A Secret without a namespace goes into that of the pod that uses it.
		secretsToPlace := map[string]string{}
		for _, name := range referencesOf(pod.spec).secrets {
			if account, hasNoNamespace := secrets[types.NamespacedName{Name: name}]; hasNoNamespace {
				accountNames = append(accountNames, account)
				secretsToPlace[name] = account
			}
		}
		for _, namespace := range guess.namespacesOf(pod.namespace, accountNames...) {
			m.snapshot.addWorkload(namespace, pod.Workload, pod.spec)
			for name, account := range secretsToPlace {
				placed := types.NamespacedName{Namespace: namespace, Name: name}
				secrets[placed] = max(secrets[placed], account)
			}
		}
	}
}

func (m *Manifests) placeClusterRoleBindings(guess namespaceGuess) {
	for _, b := range m.clusterBindings {
		var subjects []rbacv1.Subject
		for _, s := range b.object.Subjects {
			if s.Kind != rbacv1.ServiceAccountKind {
				subjects = append(subjects, s)
				continue
			}
			for _, namespace := range guess.namespacesOf(s.Namespace, s.Name) {
				subjects = append(subjects, rbacv1.Subject{Kind: s.Kind, Namespace: namespace, Name: s.Name})
			}
		}
		b.object.Subjects = subjects
		m.snapshot.Roles.AddClusterRoleBinding(&b.object, b.locator)
	}
}

func (m *Manifests) placeRolesAndRoleBindings(guess namespaceGuess) {
	index := m.snapshot.Roles
	// A Role without a namespace goes into those of the bindings that refer to it.
	rolesToPlace := map[string][]located[rbacv1.Role]{}
	for _, r := range m.roles {
		r.object.Namespace = cmp.Or(r.object.Namespace, guess.given)
		if r.object.Namespace == "" {
			rolesToPlace[r.object.Name] = append(rolesToPlace[r.object.Name], r)
		} else {
			index.AddRole(&r.object, r.locator)
		}
	}
	for _, b := range m.bindings {
		if len(b.object.Subjects) == 0 {
			continue
		}
		first := b.object.Subjects[0]
		for _, namespace := range guess.namespacesOf(cmp.Or(b.object.Namespace, guess.given, first.Namespace), first.Name) {
			b.object.Namespace = namespace
			index.AddRoleBinding(&b.object, b.locator)
			for _, r := range rolesToPlace[b.object.RoleRef.Name] {
				r.object.Namespace = namespace
				index.AddRole(&r.object, r.locator)
			}
		}
	}
}
