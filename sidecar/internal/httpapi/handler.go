// Package httpapi imitates the API server for an unmodified Fluid. It answers the two requests that Fluid sends: a GET
// of its Node, and a PATCH of that Node's labels. It is not a proxy. Only the label changes are taken from a request,
// so nothing else that a client sends can reach the API server.
package httpapi

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/sidecar/internal/apiserver"
	"github.com/nodeward/nodeward/sidecar/internal/nodeview"
	"github.com/nodeward/nodeward/sidecar/internal/serving"
	"github.com/nodeward/nodeward/sidecar/internal/writer"
)

// Handler serves GET and label PATCH of one Node.
type Handler struct {
	NodeName string
	// Token is the bearer token in the generated kubeconfig.
	Token  string
	Gate   *serving.Gate
	Writer *writer.Writer
	View   *nodeview.View
	// OnWrongToken is called for each request with a wrong token.
	OnWrongToken func()

	unread serving.UnreadResponses
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	response, err := h.handle(w, r)
	if err != nil {
		writeError(w, err)
		return
	}
	defer response.Release()
	writeJSON(w, http.StatusOK, response.Data)
}

func (h *Handler) handle(w http.ResponseWriter, r *http.Request) (*serving.Response, error) {
	if err := h.authenticate(r); err != nil {
		return nil, err
	}
	serving.MarkAuthenticated(w, r)
	if err := h.checkRequest(r); err != nil {
		return nil, err
	}
	var response *serving.Response
	err := h.Gate.Do(r.Context(), "kubeconfig", r.Method, func(ctx context.Context) error {
		node, err := h.getOrPatchNode(ctx, w, r)
		if err != nil {
			return err
		}
		response, err = h.unread.Add(func() ([]byte, error) { return encodeNode(node) })
		return err
	})
	return response, err
}

func (h *Handler) authenticate(r *http.Request) error {
	header := r.Header.Get("Authorization")
	if subtle.ConstantTimeCompare([]byte(header), []byte("Bearer "+h.Token)) == 1 {
		return nil
	}
	if header != "" {
		h.OnWrongToken()
	}
	return status.Error(codes.Unauthenticated, "the request's credential is missing or out of date. "+
		"Use the kubeconfig that nodeward generated. If the CSI plugin started before that kubeconfig was "+
		"generated, restart the plugin's pod")
}

// encodeNode works on a copy, because the Node is shared with the rest of the sidecar.
func encodeNode(shared *corev1.Node) ([]byte, error) {
	node := *shared
	node.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}
	// The managedFields are often the largest part of a Node, and no driver reads them.
	node.ManagedFields = nil
	return json.Marshal(&node)
}

// checkRequest refuses every path, method and query parameter that the sidecar does not support.
func (h *Handler) checkRequest(r *http.Request) error {
	path := "/api/v1/nodes/" + h.NodeName
	if r.URL.Path != path {
		return status.Errorf(codes.PermissionDenied,
			"this kubeconfig gives access only to its own Node, at %s. Use another credential for other requests", path)
	}
	if r.Method != http.MethodGet && r.Method != http.MethodPatch {
		return newStatusError(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed,
			"this kubeconfig supports only GET and PATCH requests. Use PATCH to change the Node's labels")
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return status.Errorf(codes.InvalidArgument, "the query string of the request is malformed: %.100s", err.Error())
	}
	safeToIgnore := []string{"timeout", "pretty", "fieldManager", "fieldValidation", "resourceVersion"}
	for name := range query {
		if !slices.Contains(safeToIgnore, name) {
			// Ignoring a parameter such as dryRun or watch would do something that the client did not ask for.
			return status.Errorf(codes.InvalidArgument,
				"the query parameter %.64q is not supported. Leave it out of the request", name)
		}
	}
	return nil
}

func (h *Handler) getOrPatchNode(ctx context.Context, w http.ResponseWriter, r *http.Request) (*corev1.Node, error) {
	if r.Method == http.MethodGet {
		node, err := h.View.Refresh(ctx)
		if err != nil {
			return nil, apiserver.Explain(err)
		}
		return node, nil
	}
	changes, err := readPatch(w, r)
	if err != nil {
		return nil, err
	}
	return h.Writer.Change(ctx, changes)
}
