// Package writer is the only place that changes the Node's labels. It sends one
// PATCH at a time, and puts whatever arrives meanwhile into the next: concurrent
// patches of one Node would spend their time retrying each other's conflicts.
//
// A driver's call enters in writer.go and waits in queue.go. judge.go decides whether the call is allowed, and
// attempt.go sends the patch and records it. commit.go returns the result to the caller, or tries again. repair.go
// watches the Node and the mounts, and queues calls of its own when record.go decides that a label needs a repair.
package writer

import (
	"context"
	"maps"
	"slices"
	"sync"

	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/sidecar/internal/mountusage"
	"github.com/nodeward/nodeward/sidecar/internal/nodeview"
)

// Patch changes the Node's labels. If resourceVersion is not empty, the Node must still be at that version.
type Patch func(ctx context.Context, changes policy.Changes, resourceVersion string) (*corev1.Node, error)

// Events tells operators what has happened.
type Events interface {
	Warn(reason, message string)
	Inform(reason, message string)
}

// Config contains the writer's dependencies.
type Config struct {
	Settings *settings.Live
	View     *nodeview.View
	Mounts   *mountusage.Tracker
	Store    Store
	Events   Events
	Patch    Patch
	// Permit returns nil while the writer may change labels, and otherwise the reason why it may not.
	Permit func() error
}

// Writer checks and batches label changes. It also restores labels that others remove while a volume needs them.
type Writer struct {
	config   Config
	queue    queue
	repairer *repairer

	// mu guards the records. It is never held during a request.
	mu      sync.Mutex
	records records

	// outdated is the last resource version that caused a conflict. Only the goroutine of Run uses it.
	outdated string
}

// New loads the records, and returns a writer that works while Run does.
func New(config Config) *Writer {
	all, err := loadRecords(config.Store, config.Settings.Get().Driver.Labels.Values[0])
	if err != nil {
		config.Events.Warn("StateDamaged", "nodeward ignored saved state that is damaged. "+
			"It may not restore labels that were removed while it was stopped, "+
			"or remove labels that it restored earlier. Run `nodeward nodes` to find missing or leftover labels. "+
			"The damage: "+err.Error())
	}
	w := &Writer{config: config, queue: queue{arrived: make(chan struct{}, 1)}, records: all}
	w.repairer = newRepairer(w)
	return w
}

// Run writes until ctx ends.
func (w *Writer) Run(ctx context.Context) {
	var repairs sync.WaitGroup
	defer repairs.Wait()
	repairs.Go(func() { w.repairer.run(ctx) })
	for ctx.Err() == nil {
		batch, mountsChanged := w.queue.next()
		if len(batch) > 0 {
			w.commit(ctx, batch)
			continue
		}
		select {
		case <-w.queue.arrived:
		case <-mountsChanged:
		case <-ctx.Done():
		}
	}
}

// Change applies all of the changes or none of them, and returns the Node as the API server committed it. Its error is
// a policy.Refusal or a gRPC status.
func (w *Writer) Change(ctx context.Context, changes policy.Changes) (*corev1.Node, error) {
	return w.submit(ctx, &call{changes: maps.Clone(changes)})
}

// Stage sets the labels, and records that the volume needs them.
func (w *Writer) Stage(ctx context.Context, id string, keys []string) error {
	_, err := w.submit(ctx, &call{changes: each(keys, &w.config.Settings.Get().Driver.Labels.Values[0]), stage: id})
	return err
}

// Unstage records that the volume is no longer staged, and removes those of the labels that no other volume needs.
func (w *Writer) Unstage(ctx context.Context, id string, keys []string) error {
	_, err := w.submit(ctx, &call{changes: each(keys, nil), unstage: id})
	return err
}

// Staged returns the labels that are recorded for the volume, and whether a driver was ever told that the volume had
// been staged.
func (w *Writer) Staged(id string) (keys []string, acknowledged bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for key, r := range w.records {
		if answered, staged := r.Staged[id]; staged {
			keys = append(keys, key)
			acknowledged = acknowledged || answered
		}
	}
	slices.Sort(keys)
	return keys, acknowledged
}

func (w *Writer) submit(ctx context.Context, c *call) (*corev1.Node, error) {
	if err := w.rules().Check(c.changes); err != nil {
		return nil, err
	}
	if err := w.config.Permit(); err != nil {
		return nil, err
	}
	if c.removes() {
		w.config.Mounts.RetryFailedReads()
	}
	c.ctx = ctx
	c.answer = make(chan answer, 1)
	w.queue.add(c)
	select {
	case a := <-c.answer:
		return a.node, a.err
	case <-ctx.Done():
		w.queue.remove(c)
		return nil, unconfirmed(ctx)
	}
}

func unconfirmed(ctx context.Context) error {
	return status.Errorf(status.FromContextError(ctx.Err()).Code(),
		"the API server has not confirmed the label change (%v). The change may yet be applied. "+
			"Repeat the call to be sure", ctx.Err())
}

func (w *Writer) rules() policy.Rules {
	return policy.NewRules(w.config.Settings.Get())
}

func each(keys []string, value *string) policy.Changes {
	changes := policy.Changes{}
	for _, key := range keys {
		changes[key] = value
	}
	return changes
}
