package writer

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/sidecar/internal/serving"
)

const (
	// updateInterval is how often the records are updated if nothing changes, so that unanswered patches expire.
	updateInterval = longestDelay / 4
	// retryAfterChange is how soon an unfinished label is tried again after a change to the Node or the mounts.
	retryAfterChange = 2 * time.Second
)

// repair is a step that waits in the writer's queue. The writer checks that it is still needed before sending it.
type repair struct {
	key string
	// step is stepRestore or stepWithdraw.
	step step
	// volumes are the PVs for which the label is restored. The list is empty for a withdrawal.
	volumes    []string
	deletedPVs deletedPVs
}

// repairer restores and withdraws labels as their records require. Each label is handled in its own goroutine, so that
// a slow read of one label's PVs does not delay another label. The repairer shares the writer's records and its lock.
type repairer struct {
	*Writer
	// dueLabels is the queue of the keys of the labels that need a step. The sidecar has no permission to watch PVs,
	// and an obstacle can disappear without any change to the Node. An unfinished label is therefore retried with a
	// backoff.
	dueLabels workqueue.TypedRateLimitingInterface[string]
	// repairBackoff slows down the repairs of a label if another client keeps undoing them.
	repairBackoff *flowcontrol.Backoff
	// committed signals that a patch was recorded. The watch may already have shown a later change, so the records must
	// be compared with the Node again.
	committed chan struct{}

	// The writer's mu guards the fields below.

	// missing has the labels that have been reported as missing, and are not back yet.
	missing       map[string]sentEvents
	lostCount     int
	restoredCount int
}

func newRepairer(w *Writer) *repairer {
	return &repairer{
		Writer:        w,
		repairBackoff: flowcontrol.NewBackOff(time.Second, 5*time.Minute),
		committed:     make(chan struct{}, 1),
		missing:       map[string]sentEvents{},
		dueLabels: workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Second, time.Minute)),
	}
}

// run updates the records after each change of the Node, the mounts or the settings, until ctx ends.
func (r *repairer) run(ctx context.Context) {
	var dispatcher sync.WaitGroup
	defer dispatcher.Wait()
	defer r.dueLabels.ShutDown()
	dispatcher.Go(func() { r.dispatchDueLabels(ctx) })
	for ctx.Err() == nil {
		settingsChanged := r.config.Settings.Changed()
		_, nodeChanged := r.config.View.Current()
		// Scan caches its result, so this call also keeps the slow read of the mount table outside the lock on the
		// records.
		_, mountsChanged := r.config.Mounts.Scan()
		r.updateAllRecords()
		select {
		case <-settingsChanged:
		case <-nodeChanged:
		case <-mountsChanged:
		case <-r.committed:
		case <-time.After(updateInterval):
		case <-ctx.Done():
		}
	}
}

// dispatchDueLabels starts a goroutine for each label that is due. It returns once the queue has been shut down and
// those goroutines have ended.
func (r *repairer) dispatchDueLabels(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	for {
		key, shutDown := r.dueLabels.Get()
		if shutDown {
			return
		}
		workers.Go(func() {
			defer r.dueLabels.Done(key)
			if finished := r.performStep(ctx, key); finished {
				r.dueLabels.Forget(key)
			} else {
				r.dueLabels.AddRateLimited(key)
			}
		})
	}
}

// updateAllRecords brings every record up to date, and queues the labels that need a step.
func (r *repairer) updateAllRecords() {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.currentFactsLocked()
	if f.node == nil {
		return
	}
	for key := range r.rules().Owned(f.node.Labels) {
		if _, known := r.records[key]; !known {
			r.records[key] = record{}
		}
	}
	driverLabels := r.config.Settings.Get().Driver.Labels
	for key := range r.records {
		if !driverLabels.Owns(key) {
			delete(r.records, key)
			delete(r.missing, key)
			continue
		}
		r.schedule(key, r.updateRecordLocked(key, f).nextStep(key, f))
	}
	r.records.save(r.config.Store)
	r.repairBackoff.GC()
}

func (r *repairer) schedule(key string, next step) {
	if next == stepNone {
		return
	}
	if r.isFirstTry(key) {
		r.dueLabels.Add(key)
	} else if next != stepPoll {
		// The change may have removed the obstacle, so retry sooner than the backoff would.
		r.dueLabels.AddAfter(key, retryAfterChange)
	}
}

func (r *repairer) isFirstTry(key string) bool {
	return r.dueLabels.NumRequeues(key) == 0
}

// updateRecordLocked updates one record and returns it. The caller must save the records.
func (r *repairer) updateRecordLocked(key string, f facts) record {
	updated := r.records[key].updatedFrom(key, f)
	r.records[key] = updated
	if updated.State == stateRestored {
		r.announceRestoredLocked(key) // The patch that restored the label may have got no answer.
	} else if updated.State != stateLost {
		delete(r.missing, key)
	}
	return updated
}

// decision is a label's next step, with the record and the facts from which the step follows.
type decision struct {
	key    string
	step   step
	record record
	facts  facts
}

// decide updates the record of one label from the current facts and the deleted PVs, and returns its next step.
func (r *repairer) decide(key string, deleted deletedPVs) decision {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.currentFactsLocked()
	f.deletedPVs = deleted
	if f.node == nil || !r.config.Settings.Get().Driver.Labels.Owns(key) {
		return decision{key: key, step: stepNone}
	}
	earlierState := r.records[key].State
	updated := r.updateRecordLocked(key, f)
	if updated.State != earlierState {
		r.records.save(r.config.Store)
	}
	return decision{key: key, step: updated.nextStep(key, f), record: updated, facts: f}
}

// performStep performs the label's next step. It returns false if the label must be tried again later.
func (r *repairer) performStep(ctx context.Context, key string) (finished bool) {
	d := r.decide(key, deletedPVs{})
	if d.step == stepRestore || d.step == stepPoll {
		// These steps depend on whether the label's PVs still exist. Read the PVs, and then decide again.
		deleted := deletedPVs{readAt: time.Now()}
		deleted.names = r.config.Mounts.DeletedPVs(ctx, d.record.dependentPVs())
		d = r.decide(key, deleted)
	}
	switch d.step {
	case stepRestore:
		return r.restore(ctx, d)
	case stepWithdraw:
		return r.withdraw(ctx, d)
	case stepReport:
		r.announceObstacle(key, usageUnknownError(d.facts.usage))
		r.config.Mounts.RetryFailedTableRead()
		return false
	case stepPoll:
		return false
	default:
		return true
	}
}

func (r *repairer) restore(ctx context.Context, d decision) (finished bool) {
	if !d.record.isCurrent(d.facts.deletedPVs) {
		// The label was lost again while its PVs were being read, so they must be read once more.
		return false
	}
	r.announceLoss(d.key, d.facts.node.Name, podsOf(d.record.Volumes, d.facts.usage))
	if !r.config.Settings.Get().Mounts.Repair {
		return false
	}
	restoration := &repair{key: d.key, step: stepRestore, volumes: d.record.Volumes, deletedPVs: d.facts.deletedPVs}
	if _, err := r.submitRepair(ctx, restoration, &d.record.Value); err != nil {
		if r.isWorthAnEvent(ctx, d.key, err) {
			r.announceObstacle(d.key, err)
		}
		return false
	}
	r.announceRestored(d.key)
	return true
}

// isWorthAnEvent reports whether operators should be told that an attempt to restore the label ended in err.
func (r *repairer) isWorthAnEvent(ctx context.Context, key string, err error) bool {
	sidecarIsStopping := ctx.Err() != nil
	if sidecarIsStopping || errors.Is(err, errRepairNotDue) {
		return false
	}
	// The first attempt after a start may come before the policy self-test has passed.
	mayBeTooEarly := status.Code(err) == codes.Unavailable && r.isFirstTry(key)
	return !mayBeTooEarly
}

func (r *repairer) withdraw(ctx context.Context, d decision) (finished bool) {
	withdrawal := &repair{key: d.key, step: stepWithdraw, deletedPVs: d.facts.deletedPVs}
	node, err := r.submitRepair(ctx, withdrawal, nil)
	if err != nil {
		klog.V(1).InfoS("Cannot yet remove a label that is no longer needed. nodeward will try again",
			"key", d.key, "err", err)
		return false
	}
	r.repairBackoff.Next(d.key, time.Now())
	// A driver's call in the same batch may have set the label again.
	if _, isSetAgain := node.Labels[d.key]; !isSetAgain {
		r.announceWithdrawn(d.key, d.record)
	}
	return true
}

// submitRepair queues the repair in the same way as a driver's change, and waits for the result. value is the label's
// new value, or nil to remove the label.
func (r *repairer) submitRepair(ctx context.Context, repair *repair, value *string) (*corev1.Node, error) {
	if r.repairBackoff.IsInBackOffSinceUpdate(repair.key, time.Now()) {
		// The backoff does not say when it ends, so check a few times during its length.
		r.dueLabels.AddAfter(repair.key, r.repairBackoff.Get(repair.key)/4)
		return nil, errRepairNotDue
	}
	ctx, cancel := context.WithTimeout(ctx, serving.Timeout)
	defer cancel()
	return r.submit(ctx, &call{changes: policy.Changes{repair.key: value}, repair: repair})
}
