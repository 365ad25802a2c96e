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

// repair is a step that waits in the writer's queue. The writer checks that it is still needed before sending it.
type repair struct {
	key     string
	step    step
	volumes []string
	deletions
}

// repairer restores and withdraws labels as their records require. Each label is handled in its own goroutine, so that
// a slow read of one label's PVs does not delay another label.
type repairer struct {
	*Writer
	// due is the queue of the labels that need a step. The sidecar has no permission to watch PVs, and an obstacle can
	// disappear without any change to the Node. An unfinished label is therefore retried with a backoff.
	due workqueue.TypedRateLimitingInterface[string]
	// repairBackoff slows down the repairs of a label if another client keeps undoing them.
	repairBackoff *flowcontrol.Backoff

	// committed signals that a patch was recorded. The watch may already have shown a later change, so the records must
	// be compared with the Node again.
	committed chan struct{}

	// The writer's mu guards the fields below.
	missing          map[string]reported
	losses, restores int
}

func newRepairer(w *Writer) *repairer {
	return &repairer{
		Writer:        w,
		repairBackoff: flowcontrol.NewBackOff(time.Second, 5*time.Minute),
		committed:     make(chan struct{}, 1),
		missing:       map[string]reported{},
		due: workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Second, time.Minute)),
	}
}

func (r *repairer) run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	defer r.due.ShutDown()
	workers.Go(func() {
		for key, ended := r.due.Get(); !ended; key, ended = r.due.Get() {
			workers.Go(func() {
				defer r.due.Done(key)
				if r.work(ctx, key) {
					r.due.Forget(key)
				} else {
					r.due.AddRateLimited(key)
				}
			})
		}
	})
	for ctx.Err() == nil {
		reconfigured := r.config.Settings.Changed()
		_, nodeChanged := r.config.View.Current()
		// Scanning here also keeps the slow read of the mount table outside the lock on the records.
		_, mountsChanged := r.config.Mounts.Scan()
		r.observe()
		select {
		case <-reconfigured:
		case <-nodeChanged:
		case <-mountsChanged:
		case <-r.committed:
		case <-time.After(longestDelay / 4):
		case <-ctx.Done():
		}
	}
}

// currentFacts returns the current facts. Their Node is nil while it is unknown or deleted. The caller must hold mu.
func (w *Writer) currentFacts() facts {
	node, _ := w.config.View.Current()
	f := factsAbout(node)
	f.usage, _ = w.config.Mounts.Scan()
	return f
}

// observe brings every record up to date, and queues the labels that have a step to take.
func (r *repairer) observe() {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.currentFacts()
	owned := r.config.Settings.Get().Driver.Labels
	if f.node == nil {
		return
	}
	for key := range r.rules().Owned(f.node.Labels) {
		if _, known := r.records[key]; !known {
			r.records[key] = record{}
		}
	}
	for key := range r.records {
		if !owned.Owns(key) {
			delete(r.records, key)
			delete(r.missing, key)
			continue
		}
		switch _, step := r.advance(key, f); {
		case step == noStep:
		case r.due.NumRequeues(key) == 0:
			r.due.Add(key)
		case step != poll:
			// The change may have removed the obstacle, so retry sooner than the backoff would.
			r.due.AddAfter(key, 2*time.Second)
		}
	}
	r.records.save(r.config.Store)
	r.repairBackoff.GC()
}

// advance updates one record and returns its next step. The caller must hold mu, and must save the records.
func (r *repairer) advance(key string, f facts) (record, step) {
	rec, step := r.records[key].next(key, f)
	r.records[key] = rec
	if rec.State == restored {
		r.announceRestored(key) // The patch that restored the label may have got no response.
	} else if rec.State != lost {
		delete(r.missing, key)
	}
	return rec, step
}

// decide calls advance for one label, with the current facts and the PVs that are known to be deleted.
func (r *repairer) decide(key string, known deletions) (record, step, facts) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.currentFacts()
	f.deletions = known
	if f.node == nil || !r.config.Settings.Get().Driver.Labels.Owns(key) {
		return record{}, noStep, f
	}
	before := r.records[key].State
	rec, step := r.advance(key, f)
	if rec.State != before {
		r.records.save(r.config.Store)
	}
	return rec, step, f
}

// work performs the label's next step. It returns false if the label must be tried again later.
func (r *repairer) work(ctx context.Context, key string) (settled bool) {
	rec, step, f := r.decide(key, deletions{})
	if step == restore || step == poll {
		asked := time.Now()
		rec, step, f = r.decide(key, deletions{r.config.Mounts.DeletedPVs(ctx, rec.dependents()), asked})
	}
	switch step {
	case restore:
		// The label may have been lost anew while its volumes were read.
		return !f.asked.Before(rec.since) && r.restoreLabel(ctx, key, rec, f)
	case report:
		r.announceObstacle(key, usageUnknownError(f.usage))
	case withdraw:
		return r.withdrawLabel(ctx, key, rec, f)
	}
	return step == noStep
}

func (r *repairer) restoreLabel(ctx context.Context, key string, rec record, f facts) (settled bool) {
	r.announceLoss(key, f.node.Name, podsOf(rec.Volumes, f.usage))
	if !r.config.Settings.Get().Mounts.Repair {
		return false
	}
	switch _, err := r.propose(ctx, &repair{key, restore, rec.Volumes, f.deletions}, &rec.Value); {
	case err == nil:
		r.mu.Lock()
		defer r.mu.Unlock()
		r.announceRestored(key)
		return true
	case errors.Is(err, errNotNow), ctx.Err() != nil:
	// Nothing has gone wrong: the repair is not due, or the sidecar is stopping.
	case status.Code(err) == codes.Unavailable && r.due.NumRequeues(key) == 0:
		// A first attempt may come before the policy self-test has passed, which is not worth an Event.
	default:
		r.announceObstacle(key, err)
	}
	return false
}

func (r *repairer) withdrawLabel(ctx context.Context, key string, rec record, f facts) (settled bool) {
	node, err := r.propose(ctx, &repair{key, withdraw, nil, f.deletions}, nil)
	if err != nil {
		klog.V(1).InfoS("Cannot yet remove a label that is no longer needed. nodeward will try again",
			"key", key, "err", err)
		return false
	}
	r.repairBackoff.Next(key, time.Now())
	if _, setAgain := node.Labels[key]; !setAgain {
		r.announceWithdrawn(key, rec)
	}
	return true
}

// propose queues the repair in the same way as a driver's change, and waits for the result.
func (r *repairer) propose(ctx context.Context, repair *repair, value *string) (*corev1.Node, error) {
	if r.repairBackoff.IsInBackOffSinceUpdate(repair.key, time.Now()) {
		r.due.AddAfter(repair.key, r.repairBackoff.Get(repair.key)/4)
		return nil, errNotNow
	}
	ctx, cancel := context.WithTimeout(ctx, serving.Timeout)
	defer cancel()
	return r.submit(ctx, &call{changes: policy.Changes{repair.key: value}, repair: repair})
}
