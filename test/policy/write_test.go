package policy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// write is one request about a Node. It has either one of the bodies, or a Verb. In a body, $NODE stands for the Node's
// name, and $BLOAT for 100,000 letters.
type write struct {
	// Merge, Strategic and JSONPatch are patches of those types. Apply and Create are Nodes, and need no name.
	Merge, Strategic, JSONPatch, Apply, Create json.RawMessage
	// Update and WholeStrategic are merge patches that the client applies to the current Node itself. It then sends
	// the whole Node, as an update or as a strategic merge patch.
	Update, WholeStrategic json.RawMessage
	// Verb is delete, deletecollection or proxy.
	Verb        string
	Subresource string
	// Manager is the field manager.
	Manager string
	DryRun  bool
}

func mergePatch(patch string) write { return write{Merge: json.RawMessage(patch)} }

func (w write) send(t *testing.T, client kubernetes.Interface, node string) error {
	request := w.request(t, client.CoreV1().RESTClient(), node)
	if w.Subresource != "" {
		request = request.SubResource(w.Subresource)
	}
	if w.Manager != "" {
		request = request.Param("fieldManager", w.Manager)
	}
	if w.DryRun {
		request = request.Param("dryRun", metav1.DryRunAll)
	}
	return request.Resource("nodes").Do(t.Context()).Error()
}

func (w write) request(t *testing.T, api rest.Interface, node string) *rest.Request {
	expand := func(body []byte) []byte {
		body = bytes.ReplaceAll(body, []byte("$NODE"), []byte(node))
		return bytes.ReplaceAll(body, []byte("$BLOAT"), bytes.Repeat([]byte("x"), 100_000))
	}
	wholeNode := func(patch []byte) []byte {
		return merged(t, rig.Must(json.Marshal(cluster.Node(t, node)))(t), expand(patch))
	}
	switch {
	case w.Merge != nil:
		return api.Patch(types.MergePatchType).Name(node).Body(expand(w.Merge))
	case w.Strategic != nil:
		return api.Patch(types.StrategicMergePatchType).Name(node).Body(expand(w.Strategic))
	case w.JSONPatch != nil:
		return api.Patch(types.JSONPatchType).Name(node).Body(expand(w.JSONPatch))
	case w.Apply != nil:
		body := merged(t, []byte(`{"apiVersion":"v1","kind":"Node","metadata":{"name":"$NODE"}}`), w.Apply)
		return api.Patch(types.ApplyPatchType).Name(node).Param("force", "true").Body(expand(body))
	case w.Update != nil:
		return api.Put().Name(node).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(wholeNode(w.Update))
	case w.WholeStrategic != nil:
		return api.Patch(types.StrategicMergePatchType).Name(node).Body(wholeNode(w.WholeStrategic))
	case w.Create != nil:
		body := merged(t, []byte(`{"metadata":{"name":"$NODE"}}`), w.Create)
		return api.Post().SetHeader("Content-Type", runtime.ContentTypeJSON).Body(expand(body))
	case w.Verb == "delete":
		return api.Delete().Name(node)
	case w.Verb == "deletecollection":
		return api.Delete().Param("fieldSelector", metav1.ObjectNameField+"="+node)
	case w.Verb == "proxy":
		return api.Get().Name(node).SubResource("proxy")
	}
	require.FailNow(t, "the write has neither a body nor a known verb")
	return nil
}

// merged returns the JSON document with the merge patch applied.
func merged(t *testing.T, document, patch []byte) []byte {
	return rig.Must(jsonpatch.MergePatch(document, patch))(t)
}

// setConditions returns a request that replaces the Node's conditions with one of each type.
func setConditions(t *testing.T, conditionTypes []string, status corev1.ConditionStatus) write {
	var conditions []corev1.NodeCondition
	for _, conditionType := range conditionTypes {
		condition := corev1.NodeCondition{Type: corev1.NodeConditionType(conditionType), Status: status}
		conditions = append(conditions, condition)
	}
	patch := fmt.Appendf(nil, `{"status":{"conditions":%s}}`, rig.Must(json.Marshal(conditions))(t))
	return write{Merge: patch, Subresource: "status"}
}

// setTaints returns a request that replaces the Node's taints with one for each key.
func setTaints(t *testing.T, keys []string) write {
	var taints []corev1.Taint
	for _, key := range keys {
		taints = append(taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
	return write{Merge: fmt.Appendf(nil, `{"spec":{"taints":%s}}`, rig.Must(json.Marshal(taints))(t))}
}

// setFinalizers returns a request that replaces the Node's finalizers.
func setFinalizers(t *testing.T, names []string) write {
	return write{Merge: fmt.Appendf(nil, `{"metadata":{"finalizers":%s}}`, rig.Must(json.Marshal(names))(t))}
}

// addToMetadata returns a request that adds the keys to the Node's "labels" or "annotations".
func addToMetadata(t *testing.T, field string, keys []string) write {
	return write{Merge: rig.MetadataPatch(t, field, rig.Set(keys...))}
}
