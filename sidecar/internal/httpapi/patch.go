package httpapi

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	strictjson "sigs.k8s.io/json"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/sidecar/internal/serving"
)

func readPatch(w http.ResponseWriter, r *http.Request) (policy.Changes, error) {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	patchType := types.PatchType(mediaType)
	// For labels, the two kinds of merge patch mean the same.
	if patchType != types.StrategicMergePatchType && patchType != types.MergePatchType {
		return nil, newStatusError(http.StatusUnsupportedMediaType, metav1.StatusReasonUnsupportedMediaType,
			fmt.Sprintf("the Content-Type of the patch is not supported. Send the patch as %s or %s",
				types.StrategicMergePatchType, types.MergePatchType))
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, serving.MaxRequestBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, newStatusError(http.StatusRequestEntityTooLarge, metav1.StatusReasonRequestEntityTooLarge,
			fmt.Sprintf("the patch is over the limit of %d bytes. Split it into smaller patches",
				serving.MaxRequestBytes))
	}
	if err != nil {
		return nil, status.Errorf(codes.InvalidArgument,
			"cannot read the body of the patch request (%v). Repeat the request", err)
	}
	return parsePatch(body)
}

func parsePatch(body []byte) (policy.Changes, error) {
	const shape = `{"metadata":{"labels":{KEY:VALUE or null}}}`
	var patch struct {
		Metadata struct {
			Labels map[string]*string `json:"labels"`
		} `json:"metadata"`
	}
	unknownFields, err := strictjson.UnmarshalStrict(body, &patch, strictjson.DisallowUnknownFields)
	if err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "the patch is not of the form %s: %.200s", shape, err.Error())
	}
	if len(unknownFields) > 0 {
		return nil, status.Errorf(codes.PermissionDenied, "only labels may change through this kubeconfig, "+
			"so the patch must have the form %s. Remove the other fields: %.200s", shape, unknownFields[0].Error())
	}
	return patch.Metadata.Labels, nil
}
