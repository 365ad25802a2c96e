package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// labelPatch is a request body that adds a label to an object of any kind.
const labelPatch = "metadata: {labels: {taken: x}}"

// send sends a request of the form "METHOD PATH" with a body in YAML, and returns the body of the response.
// A PATCH is a merge patch.
func send(t *testing.T, as *rest.Config, request, body string) (string, error) {
	method, target, _ := strings.Cut(request, " ")
	contentType := "application/json"
	if method == http.MethodPatch {
		contentType = "application/merge-patch+json"
	}
	r := rig.Client(t, as).CoreV1().RESTClient().Verb(method).RequestURI(target).SetHeader("Content-Type", contentType)
	if body != "" {
		r = r.Body(rig.Must(yaml.YAMLToJSON([]byte(body)))(t))
	}
	result := r.Do(t.Context())
	answer, _ := result.Raw()
	return string(answer), result.Error()
}

// awaitSuccess sends the request until it succeeds.
func awaitSuccess(t *testing.T, as *rest.Config, request, body string) {
	t.Helper()
	awaitAnswer(t, as, request, body, "")
}

// awaitAnswer sends the request until it succeeds with a response that contains the text.
func awaitAnswer(t *testing.T, as *rest.Config, request, body, text string) {
	t.Helper()
	rig.Await(t, request, func() error {
		answer, err := send(t, as, request, body)
		if err == nil && !strings.Contains(answer, text) {
			return fmt.Errorf("the answer lacks %q: %s", text, answer)
		}
		return err
	})
}

// mergePatch sends a JSON merge patch to the Node.
func mergePatch(t *testing.T, client kubernetes.Interface, node, patch string, subresource ...string) error {
	_, err := client.CoreV1().Nodes().Patch(
		t.Context(), node, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	return err
}

// applyLabel sets a label of the Node with server-side apply.
func applyLabel(t *testing.T, client kubernetes.Interface, node, manager, key string) error {
	body := fmt.Sprintf(`{"apiVersion":"v1","kind":"Node","metadata":{"name":%q,"labels":{%q:"true"}}}`, node, key)
	options := metav1.PatchOptions{FieldManager: manager}
	_, err := client.CoreV1().Nodes().Patch(t.Context(), node, types.ApplyPatchType, []byte(body), options)
	return err
}

// badGateway is a rig.Interference that answers like a load balancer that cannot reach the API server.
func badGateway(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	w.WriteHeader(http.StatusBadGateway)
}
