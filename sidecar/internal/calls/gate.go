// Package calls bounds the calls of all fronts, in number and in time.
package calls

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/klog/v2"
)

const (
	// MaxWaiting is how many calls may be under way at once.
	MaxWaiting = 1024
	// MaxRequestBytes bounds a request on either front.
	MaxRequestBytes = 64 << 10
	// Timeout bounds a call whose caller set no shorter deadline. Fluid sets
	// none, and holds the volume's lock meanwhile.
	Timeout = 20 * time.Second
	// DrainTimeout is how long calls may go on after SIGTERM.
	DrainTimeout = 10 * time.Second
)

// Observer is told how each call ended.
type Observer func(front string, code codes.Code, took time.Duration)

// Gate admits calls.
type Gate struct {
	slots   chan struct{}
	observe Observer
}

// NewGate returns an open gate.
func NewGate(observe Observer) *Gate {
	return &Gate{slots: make(chan struct{}, MaxWaiting), observe: observe}
}

// Do runs call under the deadline, or refuses at once if too many are under way.
func (g *Gate) Do(ctx context.Context, front, method string, call func(context.Context) error) (err error) {
	started := time.Now()
	defer func() { g.observe(front, status.Code(err), time.Since(started)) }()
	select {
	case g.slots <- struct{}{}:
		defer func() { <-g.slots }()
	default:
		return status.Errorf(codes.Unavailable, "%d calls are already waiting for the API server: repeat this one later", MaxWaiting)
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	// Requests are never logged: a CSI request may hold secrets.
	if err = call(ctx); err != nil {
		klog.InfoS("A call failed", "front", front, "method", method, "code", status.Code(err).String(), "reason", status.Convert(err).Message())
	} else {
		klog.V(2).InfoS("A call succeeded", "front", front, "method", method)
	}
	return err
}
