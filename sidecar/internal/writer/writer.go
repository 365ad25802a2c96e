// Package writer is the only place that changes the Node's labels. It sends one
// PATCH at a time, and puts whatever arrives meanwhile into the next: concurrent
// patches of one Node would spend their time retrying each other's conflicts.
//
// The writer also repairs labels. It restores a label that another client removes while a mounted volume needs it, and
// it withdraws a label that is on the Node only because of such a repair, or because a patch arrived late.
//
// Read DESIGN.md in this directory first. It follows a call through the files, gives the rules for locking, and has the
// table of a label's states and transitions.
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
	queue    *queue
	repairer *repairer

	// mu guards the records, and is never locked during a request to the API server. A method whose name ends in
	// Locked needs its caller to have locked mu. A method that locks mu keeps it locked until the method returns.
	mu      sync.Mutex
	records records

	// conflictedVersion is the last resource version that caused a conflict. Only the goroutine of Run uses it.
	conflictedVersion string
}

// New loads the records, and returns a writer. The writer changes labels only while Run is running.
func New(config Config) *Writer {
	loaded, err := loadRecords(config.Store, config.Settings.Get().Driver.Labels.StagedValue())
	if err != nil {
		config.Events.Warn("StateDamaged", "nodeward ignored saved state that is damaged. "+
			"It may not restore labels that were removed while it was stopped, "+
			"or remove labels that it restored earlier. Run `nodeward nodes` to find missing or leftover labels. "+
			"The damage: "+err.Error())
	}
	w := &Writer{config: config, queue: newQueue(), records: loaded}
	w.repairer = newRepairer(w)
	return w
}

// Run applies the queued calls and repairs labels until ctx ends.
func (w *Writer) Run(ctx context.Context) {
	var repairs sync.WaitGroup
	defer repairs.Wait()
	repairs.Go(func() { w.repairer.run(ctx) })
	for ctx.Err() == nil {
		batch, mountsChanged := w.queue.nextBatch()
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
func (w *Writer) Stage(ctx context.Context, volumeID string, keys []string) error {
	value := w.config.Settings.Get().Driver.Labels.StagedValue()
	_, err := w.submit(ctx, &call{changes: setAll(keys, value), stageID: volumeID})
	return err
}

// Unstage records that the volume is no longer staged, and removes those of the labels that no other volume needs.
func (w *Writer) Unstage(ctx context.Context, volumeID string, keys []string) error {
	_, err := w.submit(ctx, &call{changes: removeAll(keys), unstageID: volumeID})
	return err
}

// Staged returns the labels that are recorded for the volume, and whether a driver was ever told that the volume had
// been staged.
func (w *Writer) Staged(volumeID string) (keys []string, acknowledged bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for key, r := range w.records {
		if driverWasTold, isStaged := r.Staged[volumeID]; isStaged {
			keys = append(keys, key)
			acknowledged = acknowledged || driverWasTold
		}
	}
	slices.Sort(keys)
	return keys, acknowledged
}

// submit queues the call, and waits for its result.
func (w *Writer) submit(ctx context.Context, c *call) (*corev1.Node, error) {
	if err := w.rules().Check(c.changes); err != nil {
		return nil, err
	}
	if err := w.config.Permit(); err != nil {
		return nil, err
	}
	if c.removesLabels() {
		// A removal needs the PVs of all mounted volumes, and should not fail because of an old error.
		w.config.Mounts.RetryFailedReads()
	}
	c.ctx = ctx
	c.result = make(chan result, 1)
	w.queue.add(c)
	select {
	case r := <-c.result:
		return r.node, r.err
	case <-ctx.Done():
		w.queue.remove(c)
		return nil, unconfirmedError(ctx)
	}
}

// unconfirmedError is the result of a call whose context has ended.
func unconfirmedError(ctx context.Context) error {
	return status.Errorf(status.FromContextError(ctx.Err()).Code(),
		"the API server has not confirmed the label change (%v). The change may yet be applied. "+
			"Repeat the call to be sure", ctx.Err())
}

func (w *Writer) rules() policy.Rules {
	return policy.NewRules(w.config.Settings.Get())
}

func setAll(keys []string, value string) policy.Changes {
	changes := policy.Changes{}
	for _, key := range keys {
		changes[key] = &value
	}
	return changes
}

func removeAll(keys []string) policy.Changes {
	changes := policy.Changes{}
	for _, key := range keys {
		changes[key] = nil
	}
	return changes
}
