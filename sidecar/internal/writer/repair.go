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

// repair is a step that waits for the writer's turn, in which the label's record is asked again.
type repair struct {
	key     string
	step    step
	volumes []string
	deletions
}

// repairer takes the steps that the records call for. Each label has a goroutine
// of its own for that, so that none waits for another's volumes.
type repairer struct {
	*Writer
	// due holds the labels that have a step to take. The sidecar may not watch PVs, and not every
	// cure changes the Node, so one that is not settled comes back by itself, ever less often.
	due workqueue.TypedRateLimitingInterface[string]
	// fights slows the patches of a label whose repairs someone keeps undoing.
	fights *flowcontrol.Backoff

	// committed tells of a write, whose record may be behind what the watch has shown already.
	committed chan struct{}

	// The writer's mu guards these.
	missing          map[string]told
	losses, restores int
}

func newRepairer(w *Writer) *repairer {
	return &repairer{
		Writer: w, fights: flowcontrol.NewBackOff(time.Second, 5*time.Minute), committed: make(chan struct{}, 1), missing: map[string]told{},
		due: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Second, time.Minute)),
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
		// This also reads the table before the records are locked.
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

// look returns the facts, with no Node while that is unknown or deleted. The caller holds mu.
func (w *Writer) look() facts {
	node, _ := w.config.View.Current()
	f := factsAbout(node)
	f.usage, _ = w.config.Mounts.Scan()
	return f
}

// observe brings every record up to date, and queues the labels that have a step to take.
func (r *repairer) observe() {
	r.mu.Lock()
	defer r.mu.Unlock()
	f, owned := r.look(), r.config.Settings.Get().Driver.Labels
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
		case step == rest:
		case r.due.NumRequeues(key) == 0:
			r.due.Add(key)
		case step != poll:
			// The change may have cured what held it up.
			r.due.AddAfter(key, 2*time.Second)
		}
	}
	r.records.save(r.config.Store)
	r.fights.GC()
}

// advance updates one record. The caller holds mu, and saves.
func (r *repairer) advance(key string, f facts) (record, step) {
	rec, step := r.records[key].next(key, f)
	r.records[key] = rec
	if rec.State == restored {
		r.announceRestored(key) // Its patch may have got no answer.
	} else if rec.State != lost {
		delete(r.missing, key)
	}
	return rec, step
}

// decide is advance for one label, given what is known of its volumes.
func (r *repairer) decide(key string, known deletions) (record, step, facts) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.look()
	f.deletions = known
	if f.node == nil || !r.config.Settings.Get().Driver.Labels.Owns(key) {
		return record{}, rest, f
	}
	before := r.records[key].State
	rec, step := r.advance(key, f)
	if rec.State != before {
		r.records.save(r.config.Store)
	}
	return rec, step, f
}

// work takes the label's step, and reports whether that has settled it.
func (r *repairer) work(ctx context.Context, key string) (settled bool) {
	rec, step, f := r.decide(key, deletions{})
	if step == restore || step == poll {
		asked := time.Now()
		rec, step, f = r.decide(key, deletions{r.config.Mounts.Deleted(ctx, rec.dependents()), asked})
	}
	switch step {
	case restore:
		// The label may have been lost anew while its volumes were read.
		return !f.asked.Before(rec.since) && r.putBack(ctx, key, rec, f)
	case report:
		r.announceObstacle(key, doubt(f.usage))
	case withdraw:
		return r.takeBack(ctx, key, rec, f)
	}
	return step == rest
}

func (r *repairer) putBack(ctx context.Context, key string, rec record, f facts) (settled bool) {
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
	// A first try may come before the policy has been proven.
	case errors.Is(err, errNotNow), ctx.Err() != nil, status.Code(err) == codes.Unavailable && r.due.NumRequeues(key) == 0:
	default:
		r.announceObstacle(key, err)
	}
	return false
}

func (r *repairer) takeBack(ctx context.Context, key string, rec record, f facts) (settled bool) {
	node, err := r.propose(ctx, &repair{key, withdraw, nil, f.deletions}, nil)
	if err != nil {
		klog.V(1).InfoS("Cannot yet remove a label that is no longer needed. nodeward will try again", "key", key, "err", err)
		return false
	}
	r.fights.Next(key, time.Now())
	if _, setAgain := node.Labels[key]; !setAgain {
		r.announceWithdrawn(key, rec)
	}
	return true
}

// propose queues the change like a driver's.
func (r *repairer) propose(ctx context.Context, repair *repair, value *string) (*corev1.Node, error) {
	if r.fights.IsInBackOffSinceUpdate(repair.key, time.Now()) {
		r.due.AddAfter(repair.key, r.fights.Get(repair.key)/4)
		return nil, errNotNow
	}
	ctx, cancel := context.WithTimeout(ctx, serving.Timeout)
	defer cancel()
	return r.submit(ctx, &call{changes: policy.Changes{repair.key: value}, repair: repair})
}
