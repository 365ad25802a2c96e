package apiserver

import (
	"errors"
	"net"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodeward/nodeward/internal/policy"
)

// Explain converts the error of a request about the Node into an error for a person. The result is a policy.Refusal if
// nodeward's policy denied the request, and otherwise a gRPC status with the cause and the fix.
func Explain(err error) error {
	if denial, ok := policy.DenialOf(err); ok {
		return denial
	}
	if throttled, ok := errors.AsType[Throttled](err); ok {
		return status.Error(codes.Unavailable, throttled.Error())
	}
	switch {
	case apierrors.IsNotFound(err):
		return status.Errorf(codes.Unavailable, "this node is not registered with the API server (%v). "+
			"Restart its kubelet, which creates the Node object again", err)
	case apierrors.IsUnauthorized(err):
		return status.Error(codes.Unavailable, "the API server rejects nodeward's token. "+
			"If the kubelet does not renew the token, delete nodeward's pod on this node")
	case apierrors.IsConflict(err):
		return status.Error(codes.Unavailable, "the Node changes faster than nodeward can update it, "+
			"so every attempt ended in a conflict. Repeat the call. "+
			"If this continues, look in the audit log for the client that keeps updating the Node")
	case deniedByRBAC(err):
		return status.Errorf(codes.PermissionDenied, "nodeward's service account lacks its RBAC permissions on Nodes "+
			"(%v). Upgrade nodeward's chart with rbac.nodeAccess=true", err)
	case RefusedContent(err):
		return status.Errorf(codes.PermissionDenied, "the API server refused the change to the Node (%v). "+
			"If an admission webhook or another policy refused it, allow nodeward's service account there", err)
	}
	return status.Errorf(codes.Unavailable,
		"the API server is unavailable (%v). If this continues, check that this node can reach the API server", err)
}

// RefusedContent reports whether admission or validation rejected the content of a request. A smaller patch with only
// some of the changes might then be accepted.
func RefusedContent(err error) bool {
	deniedByAdmission := apierrors.IsForbidden(err) && !deniedByRBAC(err)
	return deniedByAdmission || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// Refused reports whether the API server rejected a request for a reason that an immediate retry will not fix.
func Refused(err error) bool {
	return RefusedContent(err) || apierrors.IsForbidden(err) || apierrors.IsNotFound(err)
}

// MayYetApply reports whether a failed request may still be applied, for example because only its response was lost.
func MayYetApply(err error) bool {
	if network, ok := errors.AsType[*net.OpError](err); ok && network.Op == "dial" {
		// Without a connection, the request was never sent.
		return false
	}
	_, isThrottled := errors.AsType[Throttled](err)
	isRejected := Refused(err) || apierrors.IsUnauthorized(err) || apierrors.IsConflict(err)
	return !isThrottled && !isRejected
}

// isAccessDenied reports whether the request failed authentication or authorization, so that every patch would fail.
func isAccessDenied(err error) bool {
	return apierrors.IsUnauthorized(err) || deniedByRBAC(err)
}

// deniedByRBAC looks at the message, because the authorizer and admission both answer with the status 403.
func deniedByRBAC(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), ` resource "nodes" in API group`)
}
