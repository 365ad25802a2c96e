package apiserver

import "sync/atomic"

// access tracks whether the API server accepts the sidecar's token and authorizes it to patch Nodes.
type access struct {
	// denial is the last error of authentication or authorization. It is nil while the sidecar has access.
	denial atomic.Pointer[error]
	lost   chan struct{}
}

// AccessError returns an error if the API server has rejected the token, or RBAC has denied a request. It returns nil
// again once a patch has passed authentication and authorization.
func (a *access) AccessError() error {
	if denial := a.denial.Load(); denial != nil {
		return Explain(*denial)
	}
	return nil
}

// AccessLost returns a channel that receives a value when AccessError starts to return an error.
func (a *access) AccessLost() <-chan struct{} {
	return a.lost
}

// recordOutcome updates the state from the result of a patch, or from a refused read.
func (a *access) recordOutcome(err error) {
	// Admission and validation come after authorization, so their refusals show that the sidecar has access.
	if err == nil || RefusedContent(err) {
		a.denial.Store(nil)
		return
	}
	if !isAccessDenied(err) {
		return
	}
	if hadAccess := a.denial.Swap(&err) == nil; hadAccess {
		select {
		case a.lost <- struct{}{}:
		default:
		}
	}
}
