package rig

import (
	"cmp"
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes"
)

// Name returns a name that no other test uses.
func Name(prefix string) string {
	return prefix + "-" + rand.String(8)
}

// Account is a service account.
type Account struct{ Namespace, Name string }

// Username returns the name under which the API server authenticates the service account.
func (a Account) Username() string {
	return "system:serviceaccount:" + a.Namespace + ":" + a.Name
}

// CreateAccount creates the service account and its namespace, unless they exist.
func (c *Cluster) CreateAccount(t T, a Account) {
	c.CreateNamespace(t, a.Namespace)
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: a.Name}}
	_, err := c.CoreV1().ServiceAccounts(a.Namespace).Create(t.Context(), account, metav1.CreateOptions{})
	require.True(t, err == nil || apierrors.IsAlreadyExists(err), err)
}

// CreateNamespace makes the namespace, unless it exists.
func (c *Cluster) CreateNamespace(t T, name string) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_, err := c.CoreV1().Namespaces().Create(t.Context(), namespace, metav1.CreateOptions{})
	require.True(t, err == nil || apierrors.IsAlreadyExists(err), err)
}

// NewNode registers a Node with these labels, and returns its name.
func (c *Cluster) NewNode(t T, labels map[string]string) string {
	name := Name("node")
	c.CreateNode(t, name, labels)
	return name
}

// NewTrackedNode is NewNode for a Node whose managedFields the API server keeps. It does that only for an object that
// has more than a name when it is created, so this Node has the annotation that a kubelet sets.
func (c *Cluster) NewTrackedNode(t T, labels map[string]string) string {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name:        Name("node"),
		Labels:      labels,
		Annotations: map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
	}}
	created := Must(c.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{FieldManager: "kubelet"}))(t)
	require.NotEmpty(t, created.ManagedFields)
	return created.Name
}

// CreateNode registers a Node.
func (c *Cluster) CreateNode(t T, name string, labels map[string]string) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
	Must(c.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{FieldManager: "kubelet"}))(t)
}

// Reregister deletes the Node and registers it anew, with these labels only.
func (c *Cluster) Reregister(t T, name string, labels map[string]string) {
	require.NoError(t, c.CoreV1().Nodes().Delete(t.Context(), name, metav1.DeleteOptions{}))
	c.CreateNode(t, name, labels)
}

// Node reads a Node.
func (c *Cluster) Node(t T, name string) *corev1.Node {
	t.Helper()
	return Must(c.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{}))(t)
}

// AwaitLabel waits until the Node has the label.
func (c *Cluster) AwaitLabel(t T, node, key string) {
	t.Helper()
	AwaitThat(t, "the label "+key,
		func() map[string]string { return c.Node(t, node).Labels },
		func(labels map[string]string) bool { return labels[key] != "" })
}

// Changes maps keys to values, or to nil for a removal.
type Changes = map[string]*string

// Set returns changes that set each key to "true".
func Set(keys ...string) Changes {
	changes := Changes{}
	for _, key := range keys {
		changes[key] = new("true")
	}
	return changes
}

// Remove returns changes that remove each key.
func Remove(keys ...string) Changes {
	changes := Changes{}
	for _, key := range keys {
		changes[key] = nil
	}
	return changes
}

// Keys returns prefix0, prefix1 and so on.
func Keys(prefix string, n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprint(prefix, i)
	}
	return keys
}

// Labels returns each key with the value "true".
func Labels(keys ...string) map[string]string {
	labels := map[string]string{}
	for _, key := range keys {
		labels[key] = "true"
	}
	return labels
}

// MetadataPatch returns a merge patch of "labels" or "annotations".
func MetadataPatch(t T, field string, changes Changes) []byte {
	return Must(json.Marshal(map[string]map[string]Changes{"metadata": {field: changes}}))(t)
}

// PatchLabels sends the request that Fluid sends.
func PatchLabels(t T, client kubernetes.Interface, node string, changes Changes, options metav1.PatchOptions) error {
	patch := MetadataPatch(t, "labels", changes)
	_, err := client.CoreV1().Nodes().Patch(t.Context(), node, types.StrategicMergePatchType, patch, options)
	return err
}

// DryRun returns the options of a patch that passes through admission, but is not stored.
func DryRun() metav1.PatchOptions {
	return metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}
}

// Label changes labels as the administrator.
func (c *Cluster) Label(t T, node string, changes Changes) {
	t.Helper()
	require.NoError(t, PatchLabels(t, c, node, changes, metav1.PatchOptions{}))
}

// Annotate sets an annotation as the administrator.
func (c *Cluster) Annotate(t T, node, key, value string) {
	t.Helper()
	c.PatchNode(t, node, string(MetadataPatch(t, "annotations", Changes{key: &value})))
}

// PatchNode sends a merge patch as the administrator.
func (c *Cluster) PatchNode(t T, node, patch string) {
	t.Helper()
	Must(c.CoreV1().Nodes().Patch(t.Context(), node, types.MergePatchType, []byte(patch), metav1.PatchOptions{}))(t)
}

// Events returns the messages of the Node's Events with that reason.
func (c *Cluster) Events(t T, node, reason string) []string {
	var messages []string
	options := metav1.ListOptions{FieldSelector: "involvedObject.name=" + node + ",reason=" + reason}
	list := Must(c.CoreV1().Events("default").List(t.Context(), options))(t)
	for _, event := range list.Items {
		messages = append(messages, event.Message)
	}
	return messages
}

// AwaitEvent waits for an Event of the Node whose message contains text.
func (c *Cluster) AwaitEvent(t T, node, reason, text string) {
	t.Helper()
	hasText := func(message string) bool { return strings.Contains(message, text) }
	AwaitThat(t, fmt.Sprintf("an Event %s that contains %q", reason, text),
		func() []string { return c.Events(t, node, reason) },
		func(messages []string) bool { return slices.ContainsFunc(messages, hasText) })
}

// Token returns a token of the service account that is bound to a new pod on the node, as a kubelet would get it.
// If node is empty, the token is bound to nothing.
func (c *Cluster) Token(t T, a Account, node string) string {
	request := &authenticationv1.TokenRequest{}
	if node != "" {
		pod := Must(c.CoreV1().Pods(a.Namespace).Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "bearer-"},
			Spec: corev1.PodSpec{
				NodeName:           node,
				ServiceAccountName: a.Name,
				Containers:         []corev1.Container{{Name: "main", Image: "none"}},
			},
		}, metav1.CreateOptions{}))(t)
		request.Spec.BoundObjectRef = &authenticationv1.BoundObjectReference{
			APIVersion: "v1",
			Kind:       "Pod",
			Name:       pod.Name,
			UID:        pod.UID,
		}
	}
	accounts := c.CoreV1().ServiceAccounts(a.Namespace)
	return Must(accounts.CreateToken(t.Context(), a.Name, request, metav1.CreateOptions{}))(t).Status.Token
}

// Expired returns a copy of the token that expired long ago, with a valid signature.
func (c *Cluster) Expired(t T, token string) string {
	encoding := base64.RawURLEncoding
	parts := strings.Split(token, ".")
	header := parts[0]
	claims := Must(encoding.DecodeString(parts[1]))(t)
	claims = regexp.MustCompile(`"exp":\d+`).ReplaceAll(claims, []byte(`"exp":1000000000`))

	signed := header + "." + encoding.EncodeToString(claims)
	digest := sha256.Sum256([]byte(signed))
	signature := Must(rsa.SignPKCS1v15(nil, c.signingKey, crypto.SHA256, digest[:]))(t)
	return signed + "." + encoding.EncodeToString(signature)
}

// FluidDriver is the name of Fluid's CSI driver.
const FluidDriver = "fuse.csi.fluid.io"

// PV describes a CSI PersistentVolume. Driver defaults to Fluid's, and Handle to Name.
type PV struct {
	Name, Handle, Driver string
	Labels, Attributes   map[string]string
	Claim                *corev1.ObjectReference
}

// CreatePV makes the PersistentVolume.
func (c *Cluster) CreatePV(t T, pv PV) {
	source := &corev1.CSIPersistentVolumeSource{
		Driver:           cmp.Or(pv.Driver, FluidDriver),
		VolumeHandle:     cmp.Or(pv.Handle, pv.Name),
		VolumeAttributes: pv.Attributes,
	}
	Must(c.CoreV1().PersistentVolumes().Create(t.Context(), &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: pv.Name, Labels: pv.Labels},
		Spec: corev1.PersistentVolumeSpec{
			AccessModes:            []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany},
			Capacity:               corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")},
			ClaimRef:               pv.Claim,
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: source},
		},
	}, metav1.CreateOptions{}))(t)
}

// TerminatePV deletes the PV. No controller removes its finalizer here, so the PV stays terminating.
func (c *Cluster) TerminatePV(t T, name string) {
	require.NoError(t, c.CoreV1().PersistentVolumes().Delete(t.Context(), name, metav1.DeleteOptions{}))
}

// RemovePV deletes the PV and removes its finalizers, so that the PV is gone.
func (c *Cluster) RemovePV(t T, name string) {
	c.TerminatePV(t, name)
	patch := []byte(`{"metadata":{"finalizers":null}}`)
	Must(c.CoreV1().PersistentVolumes().Patch(t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{}))(t)
}

// KeyAttribute returns the volume attributes with which Fluid's master branch gives a volume's Node label.
func KeyAttribute(key string) map[string]string {
	return map[string]string{"mount_pod_node_selector_key": key}
}
