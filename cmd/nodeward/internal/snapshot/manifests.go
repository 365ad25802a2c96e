package snapshot

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/manifest"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
)

// Manifests collects the objects of several inputs. Their order changes nothing.
type Manifests struct {
	snapshot Snapshot
	// namespace is that of the objects that name none, if the user has given one.
	namespace string
	objects   int
	versions  map[identity]*versions
	skipped   map[string][]string

	pods            []podTemplate
	roles           []rbacv1.Role
	bindings        []rbacv1.RoleBinding
	clusterBindings []rbacv1.ClusterRoleBinding
	admission       installed.Objects
}

type identity struct{ group, kind, namespace, name string }

// versions are the different objects of one name, and the files that have any.
type versions struct {
	sums  sets.Set[[sha256.Size]byte]
	files sets.Set[string]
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

// NewManifests takes the namespace of objects that name none, or "" to put each where its bindings expect it.
func NewManifests(namespace string) (*Manifests, error) {
	s, err := newSnapshot()
	return &Manifests{snapshot: s, namespace: namespace, versions: map[identity]*versions{}, skipped: map[string][]string{}}, err
}

// add takes an object at the top of a file.
func (m *Manifests) add(file string, o manifest.Object) error {
	if o.Kind != "" {
		m.objects++
	}
	switch cure := m.snapshot.kinds.standIn(o.Kind + "." + o.Group); {
	case cure != "":
		m.unread(describe(file, o), "stands for manifests that are not in the input", cure)
	case is(o, "", "Secret"):
		return read(m, file, o, m.addSecret)
	case is(o, admissionv1.GroupName, "ValidatingAdmissionPolicy"):
		return read(m, file, o, func(p admissionv1.ValidatingAdmissionPolicy) []string {
			m.admission.Policies = append(m.admission.Policies, p)
			return nil
		})
	case is(o, admissionv1.GroupName, "ValidatingAdmissionPolicyBinding"):
		return read(m, file, o, func(b admissionv1.ValidatingAdmissionPolicyBinding) []string {
			m.admission.Bindings = append(m.admission.Bindings, b)
			return nil
		})
	// A schema only describes, and a Node or an Event only refers.
	case o.Kind != "CustomResourceDefinition":
		if known, err := m.addKnown(file, o); known || err != nil {
			return err
		}
		return m.lookInside(file, o)
	}
	return nil
}

// is lets the group be left out, as the items of a typed list do.
func is(o manifest.Object, group, kind string) bool {
	return o.Kind == kind && (o.Group == group || o.Group == "")
}

// addKnown takes a workload, a role or a binding.
func (m *Manifests) addKnown(file string, o manifest.Object) (known bool, err error) {
	switch {
	case is(o, "", "Pod"):
		return true, read(m, file, o, m.addPod)
	case is(o, rbacv1.GroupName, "Role"):
		return true, read(m, file, o, func(r rbacv1.Role) []string {
			m.roles = append(m.roles, r)
			return unrenderedRules(r.Rules)
		})
	case is(o, rbacv1.GroupName, "ClusterRole"):
		return true, read(m, file, o, func(r rbacv1.ClusterRole) []string {
			m.snapshot.Roles.AddClusterRole(&r)
			return unrenderedRules(r.Rules)
		})
	case is(o, rbacv1.GroupName, "RoleBinding"):
		return true, read(m, file, o, func(b rbacv1.RoleBinding) []string {
			m.bindings = append(m.bindings, b)
			return unrenderedBinding(b.RoleRef, b.Subjects)
		})
	case is(o, rbacv1.GroupName, "ClusterRoleBinding"):
		return true, read(m, file, o, func(b rbacv1.ClusterRoleBinding) []string {
			m.clusterBindings = append(m.clusterBindings, b)
			return unrenderedBinding(b.RoleRef, b.Subjects)
		})
	case !m.snapshot.kinds.onEveryNode(o.Kind) && !slices.Contains(m.snapshot.kinds.SomeNodes, o.Kind):
		return false, nil
	}
	// Another API group may have a kind of that name, with its pods elsewhere or with none.
	if !rbac.IsBuiltIn(o.Group) {
		if c, err := manifest.Decode[controller](o); err != nil || len(c.pod().Containers) == 0 {
			return false, err
		}
	}
	return true, read(m, file, o, func(c controller) []string {
		if owner := metav1.GetControllerOf(&c); owner != nil && (owner.Kind == "Deployment" || owner.Kind == "ExtendedDaemonSet") {
			return nil
		}
		return m.addTemplate(Workload{o.Kind, c.Name}, c.ObjectMeta, c.pod())
	})
}

// read decodes the object and hands it to take, which returns the values in it that are not rendered yet.
func read[T any](m *Manifests, file string, o manifest.Object, take func(T) (unrendered []string)) error {
	typed, err := manifest.Decode[T](o)
	if err != nil {
		return err
	}
	canonical, err := json.Marshal(typed)
	id := identity{o.Group, o.Kind, cmp.Or(o.Namespace, m.namespace), o.Name}
	if o.Group == rbacv1.GroupName || o.Group == admissionv1.GroupName {
		id.group = ""
	}
	if strings.HasPrefix(o.Kind, "Cluster") || strings.HasPrefix(o.Kind, "Validating") {
		id.namespace = ""
	}
	v := m.versions[id]
	if v == nil {
		v = &versions{sets.New[[sha256.Size]byte](), sets.New[string]()}
		m.versions[id] = v
	}
	v.files.Insert(file)
	if sum := sha256.Sum256(canonical); !v.sums.Has(sum) {
		v.sums.Insert(sum)
		if values := slices.Concat(take(typed), notNames(id.namespace)); len(values) > 0 {
			m.unread(describe(file, o), fmt.Sprintf("is not rendered yet, because it contains %q", values[0]), "Fill in its variables, and scan the result.")
		}
	}
	return err
}

func (m *Manifests) addSecret(secret corev1.Secret) []string {
	name := types.NamespacedName{Namespace: cmp.Or(secret.Namespace, m.namespace), Name: secret.Name}
	var account string
	if secret.Type == corev1.SecretTypeServiceAccountToken {
		account = secret.Annotations[corev1.ServiceAccountNameKey]
	}
	// Of two that conflict, the same one counts in any order.
	m.snapshot.Secrets[name] = max(m.snapshot.Secrets[name], account)
	return notNames(account)
}

func (m *Manifests) addPod(pod corev1.Pod) []string {
	if w, holdsToken := workloadOf(&pod); holdsToken {
		return m.addTemplate(w, pod.ObjectMeta, pod.Spec)
	}
	return nil
}

func (m *Manifests) addTemplate(w Workload, object metav1.ObjectMeta, pod corev1.PodSpec) []string {
	account := cluster.AccountOf("", pod).Name
	if !m.snapshot.kinds.onEveryNode(w.Kind) {
		// An install does not make a chart's tests.
		if slices.Contains([]string{"test", "test-success"}, object.Annotations["helm.sh/hook"]) {
			return nil
		}
		pod = corev1.PodSpec{ServiceAccountName: account}
	}
	m.pods = append(m.pods, podTemplate{w, object.Namespace, pod})
	return notNames(append(secretsOf(pod), account)...)
}

func describe(file string, o manifest.Object) string {
	if o.Kind == "" {
		return file
	}
	return fmt.Sprintf("%s in %s", strings.TrimSpace(o.Kind+" "+o.Name), file)
}

// notNames returns the values that no namespace, account or Secret can be called.
func notNames(values ...string) []string {
	return slices.DeleteFunc(values, func(value string) bool { return value == "" || len(validation.IsDNS1123Subdomain(value)) == 0 })
}

// variable is what a shell, Kustomize, Helm, Jinja or a person would replace.
var variable = regexp.MustCompile(`\$[{(\w]|\{[{%]|<.*>|__\w+__`)

func withVariables(values ...string) []string {
	return slices.DeleteFunc(values, func(value string) bool { return !variable.MatchString(value) })
}

func unrenderedRules(rules []rbacv1.PolicyRule) (values []string) {
	for _, rule := range rules {
		values = append(values, withVariables(slices.Concat(rule.APIGroups, rule.Resources, rule.Verbs, rule.ResourceNames)...)...)
	}
	return values
}

func unrenderedBinding(role rbacv1.RoleRef, subjects []rbacv1.Subject) []string {
	values := withVariables(role.Kind, role.Name)
	for _, s := range subjects {
		if values = append(values, withVariables(s.Kind, s.Name)...); s.Kind == rbacv1.ServiceAccountKind {
			values = append(values, notNames(s.Namespace, s.Name)...)
		}
	}
	return values
}
