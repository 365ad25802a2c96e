package httpapi

import (
	"encoding/json"
	"errors"
	"net/http"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"
)

// newStatusError returns an error in the form that the API server uses, so that client-go understands it.
func newStatusError(code int32, reason metav1.StatusReason, message string) *apierrors.StatusError {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure,
		Code:     code,
		Reason:   reason,
		Message:  "nodeward: " + message,
	}}
}

// toStatusError converts a gRPC status to the nearest error of the API server.
func toStatusError(err error) *apierrors.StatusError {
	if statusErr, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return statusErr
	}
	switch s := status.Convert(err); s.Code() {
	case codes.InvalidArgument:
		return newStatusError(http.StatusBadRequest, metav1.StatusReasonBadRequest, s.Message())
	case codes.Unauthenticated:
		return newStatusError(http.StatusUnauthorized, metav1.StatusReasonUnauthorized, s.Message())
	case codes.PermissionDenied, codes.ResourceExhausted, codes.FailedPrecondition:
		return newStatusError(http.StatusForbidden, metav1.StatusReasonForbidden, s.Message())
	case codes.DeadlineExceeded, codes.Canceled:
		return newStatusError(http.StatusGatewayTimeout, metav1.StatusReasonTimeout, s.Message())
	case codes.Unavailable:
		return newStatusError(http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable, s.Message())
	default:
		return newStatusError(http.StatusInternalServerError, metav1.StatusReasonInternalError, s.Message())
	}
}

func writeError(w http.ResponseWriter, err error) {
	response := toStatusError(err).Status()
	// A refusal has its rule and its key as details, which the response passes on as a cause.
	for _, detail := range status.Convert(err).Details() {
		if refusal, ok := detail.(*errdetails.ErrorInfo); ok {
			response.Details = &metav1.StatusDetails{
				Causes: []metav1.StatusCause{{
					Type:  metav1.CauseType(refusal.GetReason()),
					Field: refusal.GetMetadata()["key"],
				}},
			}
		}
	}
	body, _ := json.Marshal(&response) // A Status always marshals.
	writeJSON(w, int(response.Code), body)
}

func writeJSON(w http.ResponseWriter, code int, body []byte) {
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	w.WriteHeader(code)
	if _, err := w.Write(body); err != nil {
		klog.V(2).InfoS("The client disconnected before it had read the response", "err", err)
	}
}
