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

func failure(code int32, reason metav1.StatusReason, message string) *apierrors.StatusError {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: code, Reason: reason, Message: "nodeward: " + message,
	}}
}

func translate(err error) *apierrors.StatusError {
	if own, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return own
	}
	switch s := status.Convert(err); s.Code() {
	case codes.InvalidArgument:
		return failure(http.StatusBadRequest, metav1.StatusReasonBadRequest, s.Message())
	case codes.Unauthenticated:
		return failure(http.StatusUnauthorized, metav1.StatusReasonUnauthorized, s.Message())
	case codes.PermissionDenied, codes.ResourceExhausted, codes.FailedPrecondition:
		return failure(http.StatusForbidden, metav1.StatusReasonForbidden, s.Message())
	case codes.DeadlineExceeded, codes.Canceled:
		return failure(http.StatusGatewayTimeout, metav1.StatusReasonTimeout, s.Message())
	case codes.Unavailable:
		return failure(http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable, s.Message())
	default:
		return failure(http.StatusInternalServerError, metav1.StatusReasonInternalError, s.Message())
	}
}

func writeError(w http.ResponseWriter, err error) {
	answer := translate(err).Status()
	for _, detail := range status.Convert(err).Details() {
		if refusal, ok := detail.(*errdetails.ErrorInfo); ok {
			answer.Details = &metav1.StatusDetails{
				Causes: []metav1.StatusCause{{
					Type:  metav1.CauseType(refusal.GetReason()),
					Field: refusal.GetMetadata()["key"],
				}},
			}
		}
	}
	body, _ := json.Marshal(&answer) // A Status always marshals.
	writeJSON(w, int(answer.Code), body)
}

func writeJSON(w http.ResponseWriter, code int, body []byte) {
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	w.WriteHeader(code)
	if _, err := w.Write(body); err != nil {
		klog.V(2).InfoS("The client disconnected before it had read the response", "err", err)
	}
}
