// Package writer is the only place that changes the Node's labels. It sends one
// PATCH at a time, and puts whatever arrives meanwhile into the next: concurrent
// patches of one Node would spend their time retrying each other's conflicts.
package writer

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeward/nodeward/internal/rules"
	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/sidecar/internal/nodeview"
)

// Patch writes labels, on condition of the resource version if there is one.
type Patch func(ctx context.Context, labels map[string]*string, resourceVersion string) (*corev1.Node, error)

// Request is one caller's change, which is applied whole or not at all.
type Request struct {
	Changes rules.Changes
	// Keep, if set, may veto single removals. It is asked when the request has
	// its turn, so its answer is ordered with every other change of the key.
	Keep func(key string) bool
}

type call struct {
	Request
	gone   <-chan struct{}
	answer chan error
}

// Writer batches label changes.
type Writer struct {
	patch    Patch
	view     *nodeview.View
	settings *settings.Live

	// doubts belong to the goroutine of Run.
	doubts doubts

	waiting atomic.Int64

	mu    sync.Mutex
	queue []*call
	wake  chan struct{}
}

// New returns a writer, which works while Run does.
func New(patch Patch, view *nodeview.View, live *settings.Live) *Writer {
	return &Writer{patch: patch, view: view, settings: live, doubts: doubts{}, wake: make(chan struct{}, 1)}
}

// Apply returns nil once the API server has committed the request, which must
// have passed Rules.Check. The queue holds only callers that are still waiting,
// so the fronts' bound on those is its bound too.
func (w *Writer) Apply(ctx context.Context, req Request) error {
	c := &call{Request: req, gone: ctx.Done(), answer: make(chan error, 1)}
	w.mu.Lock()
	w.queue = append(w.queue, c)
	w.mu.Unlock()
	w.waiting.Add(1)
	defer w.waiting.Add(-1)
	select {
	case w.wake <- struct{}{}:
	default:
	}

	select {
	case err := <-c.answer:
		return err
	case <-ctx.Done():
		w.mu.Lock()
		defer w.mu.Unlock()
		if i := slices.Index(w.queue, c); i >= 0 {
			w.queue = slices.Delete(w.queue, i, i+1)
		}
		return status.Errorf(status.FromContextError(ctx.Err()).Code(),
			"the API server has not confirmed the change, which may yet be applied; repeat the call: %v", ctx.Err())
	}
}

// Waiting counts the callers that have not had their answer.
func (w *Writer) Waiting() float64 {
	return float64(w.waiting.Load())
}

// Run writes until ctx ends.
func (w *Writer) Run(ctx context.Context) {
	for ctx.Err() == nil {
		if batch := w.take(); len(batch) > 0 {
			w.commit(ctx, batch)
			continue
		}
		select {
		case <-w.wake:
		case <-ctx.Done():
		}
	}
}

// take removes from the queue as many calls as one PATCH may hold.
func (w *Writer) take() []*call {
	w.mu.Lock()
	defer w.mu.Unlock()
	n, changes := 0, 0
	for _, c := range w.queue {
		if changes += len(c.Changes); changes > rules.MaxChanges && n > 0 {
			break
		}
		n++
	}
	batch := slices.Clone(w.queue[:n])
	w.queue = slices.Delete(w.queue, 0, n)
	return batch
}

func (c *call) abandoned() bool {
	select {
	case <-c.gone:
		return true
	default:
		return false
	}
}
