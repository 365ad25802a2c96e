// Package serving limits the calls, connections and time that clients can use, so that no client can exhaust the
// sidecar's memory.
package serving

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/klog/v2"

	"github.com/nodeward/nodeward/internal/policy"
)

const (
	// MaxWaiting is how many calls may be in progress at once.
	MaxWaiting = 1024
	// MaxRequestBytes bounds a request on either API.
	MaxRequestBytes = 64 << 10
	// Timeout limits a call whose client set no shorter deadline. Fluid sets no deadline, and keeps the volume locked
	// while it waits.
	Timeout = 20 * time.Second
	// DrainTimeout is how long calls may go on after SIGTERM.
	DrainTimeout = 10 * time.Second
)

// Observer is told how each call ended. api is "grpc" or "kubeconfig".
type Observer func(api string, code codes.Code, took time.Duration)

// Gate limits the number and the duration of the calls that wait for the API server.
type Gate struct {
	// slots contains one value for each call that is in progress.
	slots   chan struct{}
	observe Observer
}

// NewGate returns a gate that reports each call to observe.
func NewGate(observe Observer) *Gate {
	return &Gate{slots: make(chan struct{}, MaxWaiting), observe: observe}
}

// Do runs call with a deadline of Timeout. If MaxWaiting calls are already running, Do refuses the call at once. Its
// error is a gRPC status.
func (g *Gate) Do(ctx context.Context, api, method string, call func(context.Context) error) (err error) {
	started := time.Now()
	defer func() { g.observe(api, status.Code(err), time.Since(started)) }()
	select {
	case g.slots <- struct{}{}:
		defer func() { <-g.slots }()
	default:
		return status.Errorf(codes.Unavailable,
			"%d calls are already waiting for the API server, which is nodeward's limit. Repeat the call later",
			MaxWaiting)
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	err = toStatus(call(ctx))
	// Never log the request itself, because a CSI request may contain secrets.
	if err != nil {
		klog.InfoS("A call to the sidecar failed", "front", api, "method", method, "code", status.Code(err).String(),
			"reason", status.Convert(err).Message())
	} else {
		klog.V(2).InfoS("A call to the sidecar succeeded", "front", api, "method", method)
	}
	return err
}

// toStatus converts a policy.Refusal to a gRPC status, with the rule and the key as details. Other errors are
// unchanged.
func toStatus(err error) error {
	refusal, ok := errors.AsType[policy.Refusal](err)
	if !ok {
		return err
	}
	code := codes.PermissionDenied
	switch refusal.Rule {
	case policy.Request:
		code = codes.InvalidArgument
	case policy.MaxLabels:
		code = codes.ResourceExhausted
	case policy.AllowedSyntax, policy.MaxSyntax, policy.InUse:
		code = codes.FailedPrecondition
	}
	detailed, err := status.New(code, refusal.Error()).WithDetails(&errdetails.ErrorInfo{
		Domain:   "nodeward.io",
		Reason:   string(refusal.Rule),
		Metadata: map[string]string{"key": refusal.Key},
	})
	return cmp.Or(err, detailed.Err())
}
