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
	Token    string
	Gate     *serving.Gate
	Writer   *writer.Writer
	View     *nodeview.View
	// Unauthenticated is called for each request with a wrong token.
	Unauthenticated func()

	answers serving.Answers
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer, err := h.answer(w, r)
	if err != nil {
		writeError(w, err)
		return
	}
	defer answer.Release()
	writeJSON(w, http.StatusOK, answer.Data)
}

func (h *Handler) answer(w http.ResponseWriter, r *http.Request) (answer *serving.Answer, err error) {
	if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+h.Token)) != 1 {
		if r.Header.Get("Authorization") != "" {
			h.Unauthenticated()
		}
		return nil, status.Error(codes.Unauthenticated, "the request's credential is missing or out of date. "+
			"Use the kubeconfig that nodeward generated. If the CSI plugin started before that kubeconfig was "+
			"generated, restart the plugin's pod")
	}
	serving.MarkAuthenticated(w, r)
	if err := h.checkTarget(r); err != nil {
		return nil, err
	}
	err = h.Gate.Do(r.Context(), "kubeconfig", r.Method, func(ctx context.Context) error {
		node, err := h.node(ctx, w, r)
		if err != nil {
			return err
		}
		typed := *node
		typed.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}
		// These are often the largest part of a Node, and no driver reads them.
		typed.ManagedFields = nil
		answer, err = h.answers.Hold(func() ([]byte, error) { return json.Marshal(&typed) })
		return err
	})
	return answer, err
}

func (h *Handler) checkTarget(r *http.Request) error {
	path := "/api/v1/nodes/" + h.NodeName
	if r.URL.Path != path {
		return status.Errorf(codes.PermissionDenied,
			"this kubeconfig gives access only to its own Node, at %s. Use another credential for other requests", path)
	}
	if r.Method != http.MethodGet && r.Method != http.MethodPatch {
		return failure(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed,
			"this kubeconfig supports only GET and PATCH requests. Use PATCH to change the Node's labels")
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return status.Errorf(codes.InvalidArgument, "the query string of the request is malformed: %.100s", err.Error())
	}
	for name := range query {
		switch name {
		case "timeout", "pretty", "fieldManager", "fieldValidation", "resourceVersion":
		default:
			// Ignoring a parameter such as dryRun or watch would do something that the client did not ask for.
			return status.Errorf(codes.InvalidArgument,
				"the query parameter %.64q is not supported. Leave it out of the request", name)
		}
	}
	return nil
}

// node reads the Node, or patches it.
func (h *Handler) node(ctx context.Context, w http.ResponseWriter, r *http.Request) (*corev1.Node, error) {
	if r.Method == http.MethodGet {
		node, err := h.View.Refresh(ctx)
		if err != nil {
			return nil, apiserver.Explain(err)
		}
		return node, nil
	}
	labels, err := readPatch(w, r)
	if err != nil {
		return nil, err
	}
	return h.Writer.Change(ctx, labels)
}
