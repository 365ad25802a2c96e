package policy

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// write is one request about a Node. It has a body in one of these forms, or a Verb.
type write struct {
	Merge, Strategic, JSONPatch, Apply, Create json.RawMessage
	// These are merge patches that the client applies itself, to send the whole Node.
	Update, WholeStrategic json.RawMessage
	// Verb is delete, deletecollection or proxy.
	Verb        string
	Subresource string
	Manager     string
}

// send replaces $NODE in the body by the Node's name, and $BLOAT by 100,000 letters.
func (w write) send(t *testing.T, client kubernetes.Interface, node string) error {
	expand := func(body []byte) []byte {
		body = bytes.ReplaceAll(body, []byte("$NODE"), []byte(node))
		return bytes.ReplaceAll(body, []byte("$BLOAT"), bytes.Repeat([]byte("x"), 100_000))
	}
	whole := func(patch []byte) []byte {
		return merged(t, rig.Must(json.Marshal(cluster.Node(t, node)))(t), expand(patch))
	}
	api := client.CoreV1().RESTClient()
	var request *rest.Request
	switch {
	case w.Merge != nil:
		request = api.Patch(types.MergePatchType).Name(node).Body(expand(w.Merge))
	case w.Strategic != nil:
		request = api.Patch(types.StrategicMergePatchType).Name(node).Body(expand(w.Strategic))
	case w.JSONPatch != nil:
		request = api.Patch(types.JSONPatchType).Name(node).Body(expand(w.JSONPatch))
	case w.Apply != nil:
		body := merged(t, []byte(`{"apiVersion":"v1","kind":"Node","metadata":{"name":"$NODE"}}`), w.Apply)
		request = api.Patch(types.ApplyPatchType).Name(node).Param("force", "true").Body(expand(body))
	case w.Update != nil:
		request = api.Put().Name(node).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(whole(w.Update))
	case w.WholeStrategic != nil:
		request = api.Patch(types.StrategicMergePatchType).Name(node).Body(whole(w.WholeStrategic))
	case w.Create != nil:
		request = api.Post().SetHeader("Content-Type", runtime.ContentTypeJSON).Body(expand(merged(t, []byte(`{"metadata":{"name":"$NODE"}}`), w.Create)))
	case w.Verb == "delete":
		request = api.Delete().Name(node)
	case w.Verb == "deletecollection":
		request = api.Delete().Param("fieldSelector", metav1.ObjectNameField+"="+node)
	case w.Verb == "proxy":
		request = api.Get().Name(node).SubResource("proxy")
	default:
		require.FailNow(t, "the write has neither a body nor a known verb")
	}
	if w.Subresource != "" {
		request = request.SubResource(w.Subresource)
	}
	if w.Manager != "" {
		request = request.Param("fieldManager", w.Manager)
	}
	return request.Resource("nodes").Do(t.Context()).Error()
}

func merged(t *testing.T, document, patch []byte) []byte {
	return rig.Must(jsonpatch.MergePatch(document, patch))(t)
}

// account reads NAMESPACE/NAME, or "sidecar" or "driver" for those of the release.
func account(release *rig.Release, user string) rig.Account {
	switch user {
	case "sidecar":
		return release.Account
	case "driver":
		return release.Driver
	}
	namespace, name, _ := strings.Cut(user, "/")
	return rig.Account{Namespace: namespace, Name: name}
}
