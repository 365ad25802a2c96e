package snapshot

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/manifest"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

// Manifests collects the objects of several inputs. The order of the inputs does not affect the snapshot.
type Manifests struct {
	snapshot Snapshot
	// namespace is the one for objects that have none, if the user has given one.
	namespace string
	// objects counts the Kubernetes objects in the input.
	objects  int
	versions map[identity]*versions
	// skipped has the names of the files that were skipped, by a description of their kind.
	skipped map[string][]string

	// These objects wait here until all the input has been read, because they may lack a namespace.
	pods            []podTemplate
	roles           []located[rbacv1.Role]
	bindings        []located[rbacv1.RoleBinding]
	clusterBindings []located[rbacv1.ClusterRoleBinding]
	admission       installed.Objects
}

type identity struct{ group, kind, namespace, name string }

// versions has the checksums of the different objects with one identity, and the files that contain any of them.
type versions struct {
	sums  sets.Set[[sha256.Size]byte]
	files sets.Set[string]
}

type located[T any] struct {
	object  T
	locator manifest.Locator
}

type podTemplate struct {
	Workload
	namespace string
	spec      corev1.PodSpec
}

// controller has the fields of any kind that runs pods from a template.
type controller struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Template    corev1.PodTemplateSpec  `json:"template"`
		JobTemplate batchv1.JobTemplateSpec `json:"jobTemplate"`
	} `json:"spec"`
}

func (c controller) pod() corev1.PodSpec {
	if job := c.Spec.JobTemplate.Spec.Template.Spec; len(job.Containers) > 0 {
		return job
	}
	return c.Spec.Template.Spec
}

// NewManifests takes the namespace for objects that have none. If that is "", each such object is put into the
// namespace in which the bindings expect it.
func NewManifests(namespace string) (*Manifests, error) {
	roles, err := rbac.NewManifestIndex()
	if err != nil {
		return nil, err
	}
	s, err := newSnapshot(roles)
	return &Manifests{
		snapshot:  s,
		namespace: namespace,
		versions:  map[identity]*versions{},
		skipped:   map[string][]string{},
	}, err
}

// add takes an object from the top level of a file.
func (m *Manifests) add(file string, o manifest.Object) error {
	if o.Kind != "" {
		m.objects++
	}
	switch fix := m.snapshot.kinds.FixForKind(o.Group, o.Kind); {
	case fix != "":
		m.unread(describe(file, o), "stands for manifests that are not in the input", fix)
		return nil
	case o.Kind == "CustomResourceDefinition":
		return nil // Its schema may look like a pod template, but only describes one.
	case is(o, "", "ServiceAccount"):
		m.snapshot.DefinedAccounts.Insert(serviceaccount.Account{Namespace: cmp.Or(o.Namespace, m.namespace), Name: o.Name})
		return nil
	case is(o, "", "Secret"):
		return read(m, file, o, m.addSecret)
	case is(o, admissionv1.GroupName, "ValidatingAdmissionPolicy"):
		return read(m, file, o, func(p admissionv1.ValidatingAdmissionPolicy) problem {
			m.admission.Policies = append(m.admission.Policies, p)
			return noProblem
		})
	case is(o, admissionv1.GroupName, "ValidatingAdmissionPolicyBinding"):
		return read(m, file, o, func(b admissionv1.ValidatingAdmissionPolicyBinding) problem {
			m.admission.Bindings = append(m.admission.Bindings, b)
			return noProblem
		})
	}
	if isKnown, err := m.addKnown(file, o); isKnown || err != nil {
		return err
	}
	return m.lookInside(file, o)
}

// is also accepts an object without a group, because the items of a typed list have no apiVersion.
func is(o manifest.Object, group, kind string) bool {
	return o.Kind == kind && (o.Group == group || o.Group == "")
}

// addKnown adds the object if it is a workload, a role or a binding.
func (m *Manifests) addKnown(file string, o manifest.Object) (isKnown bool, err error) {
	switch {
	case is(o, "", "Pod"):
		return true, read(m, file, o, m.addPod)
	case is(o, rbacv1.GroupName, "Role"):
		return true, read(m, file, o, func(r rbacv1.Role) problem {
			m.roles = append(m.roles, located[rbacv1.Role]{r, o.Locator()})
			return problemInRole(r.ObjectMeta, r.Rules)
		})
	case is(o, rbacv1.GroupName, "ClusterRole"):
		return true, read(m, file, o, func(r rbacv1.ClusterRole) problem {
			m.snapshot.Roles.AddClusterRole(&r, o.Locator())
			return problemInRole(r.ObjectMeta, r.Rules)
		})
	case is(o, rbacv1.GroupName, "RoleBinding"):
		return true, read(m, file, o, func(b rbacv1.RoleBinding) problem {
			m.bindings = append(m.bindings, located[rbacv1.RoleBinding]{b, o.Locator()})
			return problemInBinding(b.ObjectMeta, b.RoleRef, b.Subjects)
		})
	case is(o, rbacv1.GroupName, "ClusterRoleBinding"):
		return true, read(m, file, o, func(b rbacv1.ClusterRoleBinding) problem {
			m.clusterBindings = append(m.clusterBindings, located[rbacv1.ClusterRoleBinding]{b, o.Locator()})
			return problemInBinding(b.ObjectMeta, b.RoleRef, b.Subjects)
		})
	case m.snapshot.kinds.RunsOnEveryNode(o.Kind) || m.snapshot.kinds.RunsOnSomeNodes(o.Kind):
		return m.addController(file, o)
	}
	return false, nil
}

func (m *Manifests) addController(file string, o manifest.Object) (isKnown bool, err error) {
	// Another API group may have a kind of the same name that has no pod template.
	if !rbac.IsBuiltIn(o.Group) {
		if c, err := manifest.Decode[controller](o); err != nil || len(c.pod().Containers) == 0 {
			return false, err
		}
	}
	return true, read(m, file, o, func(c controller) problem {
		owner := metav1.GetControllerOf(&c)
		if owner != nil && (owner.Kind == "Deployment" || owner.Kind == "ExtendedDaemonSet") {
			return noProblem // This is a ReplicaSet, and its owner counts instead.
		}
		return m.addTemplate(Workload{o.Kind, c.Name}, c.ObjectMeta, c.pod())
	})
}

// read decodes the object and passes it to take, unless the input has had exactly the same object before.
func read[T any](m *Manifests, file string, o manifest.Object, take func(T) problem) error {
	typed, err := manifest.Decode[T](o)
	if err != nil {
		return err
	}
	canonical, err := json.Marshal(typed)
	if err != nil {
		return err
	}
	id := m.identityOf(o)
	if m.versions[id] == nil {
		m.versions[id] = &versions{sets.New[[sha256.Size]byte](), sets.New[string]()}
	}
	known := m.versions[id]
	known.files.Insert(file)
	sum := sha256.Sum256(canonical)
	if known.sums.Has(sum) {
		return nil
	}
	known.sums.Insert(sum)
	if found := cmp.Or(take(typed), invalidName(id.namespace), placeholder(o.TemplateComment())); found != noProblem {
		m.unread(describe(file, o), "is not rendered yet, because "+string(found),
			"Fill in its variables, and scan the result.")
	}
	return nil
}

func (m *Manifests) identityOf(o manifest.Object) identity {
	id := identity{o.Group, o.Kind, cmp.Or(o.Namespace, m.namespace), o.Name}
	if o.Group == rbacv1.GroupName || o.Group == admissionv1.GroupName {
		id.group = "" // The same object has no group when it is an item of a typed list.
	}
	isClusterScoped := strings.HasPrefix(o.Kind, "Cluster") || strings.HasPrefix(o.Kind, "Validating")
	if isClusterScoped {
		id.namespace = ""
	}
	return id
}

func (m *Manifests) addSecret(secret corev1.Secret) problem {
	name := types.NamespacedName{Namespace: cmp.Or(secret.Namespace, m.namespace), Name: secret.Name}
	var account string
	if secret.Type == corev1.SecretTypeServiceAccountToken {
		account = secret.Annotations[corev1.ServiceAccountNameKey]
	}
	// If two Secrets have the same name, max makes the result independent of their order.
	m.snapshot.Secrets[name] = max(m.snapshot.Secrets[name], account)
	return invalidName(account)
}

func (m *Manifests) addPod(pod corev1.Pod) problem {
	if !hasToken(&pod) {
		return noProblem
	}
	return m.addTemplate(workloadOf(&pod), pod.ObjectMeta, pod.Spec)
}

func (m *Manifests) addTemplate(w Workload, object metav1.ObjectMeta, pod corev1.PodSpec) problem {
	account := serviceaccount.OfPod("", pod).Name
	if !m.snapshot.kinds.RunsOnEveryNode(w.Kind) {
		// Helm does not create a chart's tests when it installs the chart.
		if slices.Contains([]string{"test", "test-success"}, object.Annotations["helm.sh/hook"]) {
			return noProblem
		}
		// The rest of the pod matters only for a DaemonSet, so it is not kept in memory.
		pod = corev1.PodSpec{ServiceAccountName: account}
	}
	m.pods = append(m.pods, podTemplate{w, object.Namespace, pod})
	used := referencesOf(pod)
	return cmp.Or(missingName(object), invalidName(slices.Concat(used.secrets, used.configMaps, []string{account})...))
}

func describe(file string, o manifest.Object) string {
	if o.Kind == "" {
		return file
	}
	return fmt.Sprintf("%s in %s", strings.TrimSpace(o.Kind+" "+o.Name), file)
}
