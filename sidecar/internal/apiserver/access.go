package apiserver

import "sync/atomic"

// access tracks whether the API server accepts the sidecar's token and authorizes it to patch Nodes.
type access struct {
	refusal atomic.Pointer[error]
	lost    chan struct{}
}

// Barred returns an error if the API server has rejected the token, or RBAC has denied a request. It returns nil again
// once a patch has passed authentication and authorization.
func (a *access) Barred() error {
	if refusal := a.refusal.Load(); refusal != nil {
		return Explain(*refusal)
	}
	return nil
}

// AccessLost returns a channel that receives a value when Barred starts to return an error.
func (a *access) AccessLost() <-chan struct{} {
	return a.lost
}

// recordOutcome updates the state from the result of a patch, or from a refused read. It returns err unchanged.
func (a *access) recordOutcome(err error) error {
	if err == nil || RefusedContent(err) {
		a.refusal.Store(nil)
	} else if isAccessDenied(err) && a.refusal.Swap(&err) == nil {
		select {
		case a.lost <- struct{}{}:
		default:
		}
	}
	return err
}
