package apiserver

import "sync/atomic"

// access follows whether the API server takes the token's changes at all.
type access struct {
	refusal atomic.Pointer[error]
	lost    chan struct{}
}

// Barred returns nil unless the token has been rejected, or lacks its RBAC, and no patch has got through since.
func (a *access) Barred() error {
	if refusal := a.refusal.Load(); refusal != nil {
		return Explain(*refusal)
	}
	return nil
}

// AccessLost receives when Barred starts to return an error.
func (a *access) AccessLost() <-chan struct{} {
	return a.lost
}

// note takes in the outcome of a patch, or a refusal of a read, and returns it.
func (a *access) note(err error) error {
	if err == nil || RefusedContent(err) {
		a.refusal.Store(nil)
	} else if barred(err) && a.refusal.Swap(&err) == nil {
		select {
		case a.lost <- struct{}{}:
		default:
		}
	}
	return err
}
