package writer

import (
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeward/nodeward/internal/policy"
)

// call is one request to change labels, from a driver or from the repairer. Once a call is in the queue, only the
// goroutine of Writer.Run changes its fields.
type call struct {
	changes policy.Changes
	// stageID is the ID of the volume that the call stages, if any.
	stageID string
	// unstageID is the ID of the volume that the call unstages, if any.
	unstageID string
	// repair is set if the call comes from the repairer instead of a driver.
	repair *repair

	// ctx ends when the caller stops waiting for the result.
	ctx    context.Context
	result chan result

	// conflicts counts the attempts that ended in a conflict.
	conflicts int
	// failures counts the attempts that ended in another error that is worth a retry.
	failures int
	// postponedUntil is set while the call waits for the PV of a mounted volume to be read. The call stays out of
	// batches until this channel is closed, which happens at the next change of the mounts' usage.
	postponedUntil <-chan struct{}
}

type result struct {
	node *corev1.Node
	err  error
}

func (c *call) isRepair() bool      { return c.repair != nil }
func (c *call) isPostponed() bool   { return c.postponedUntil != nil }
func (c *call) hasConflicted() bool { return c.conflicts > 0 }
func (c *call) removesLabels() bool { return len(c.changes.Removals()) > 0 }

// queue has the calls whose callers are still waiting, in order of arrival. A call stays in the queue while its patch
// is sent. The length is bounded, because serving.Gate limits the drivers' calls and each label has at most one repair.
type queue struct {
	// arrived signals that a call has been added.
	arrived chan struct{}

	mu    sync.Mutex
	calls []*call
}

func newQueue() *queue {
	return &queue{arrived: make(chan struct{}, 1)}
}

func (q *queue) add(c *call) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.calls = append(q.calls, c)
	notify(q.arrived)
}

// notify sends a signal without blocking. If a signal is already pending, that one is enough.
func notify(signals chan<- struct{}) {
	select {
	case signals <- struct{}{}:
	default:
	}
}

// remove takes c out of the queue. It returns the calls that arrived before c and are still waiting.
func (q *queue) remove(c *call) (earlier []*call) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if i := slices.Index(q.calls, c); i >= 0 {
		earlier = slices.Clone(q.calls[:i])
		q.calls = slices.Delete(q.calls, i, i+1)
	}
	return earlier
}

func (q *queue) snapshot() []*call {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.calls)
}

// anyNeedsRetry reports whether any of the calls is still in the queue, and is not postponed.
func (q *queue) anyNeedsRetry(calls []*call) bool {
	return slices.ContainsFunc(q.snapshot(), func(queued *call) bool {
		return !queued.isPostponed() && slices.Contains(calls, queued)
	})
}

// nextBatch returns the calls for one patch, and the channel that the postponed calls wait for.
func (q *queue) nextBatch() (batch []*call, mountsChanged <-chan struct{}) {
	for _, c := range q.snapshot() {
		if c.isPostponed() && !isClosed(c.postponedUntil) {
			mountsChanged = c.postponedUntil
			continue
		}
		c.postponedUntil = nil
		batch = append(batch, c)
	}
	// After a conflict, the additions are sent first in a patch of their own. Only removals can conflict, and a mount
	// must not wait for an unmount.
	if slices.ContainsFunc(batch, (*call).hasConflicted) {
		additions := slices.DeleteFunc(slices.Clone(batch), (*call).removesLabels)
		if len(additions) > 0 {
			batch = additions
		}
	}
	return limitToOnePatch(batch), mountsChanged
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

// limitToOnePatch returns the first calls, as many as fit into one patch.
func limitToOnePatch(calls []*call) []*call {
	changes := 0
	for i, c := range calls {
		changes += len(c.changes)
		if changes > policy.MaxChanges {
			return calls[:i]
		}
	}
	return calls
}

// succeed returns the Node to the caller of c.
func (q *queue) succeed(c *call, node *corev1.Node) {
	earlierCalls := q.remove(c)
	if !c.isRepair() {
		// A driver's call can overtake an earlier removal of a label that it sets. Drop that removal, so that the
		// result is the same as if the calls had been applied in order.
		for _, earlier := range earlierCalls {
			maps.DeleteFunc(earlier.changes, func(key string, value *string) bool {
				isRemoval := value == nil
				return isRemoval && c.changes[key] != nil
			})
		}
	}
	c.result <- result{node: node}
}

// fail returns the error to the caller of c.
func (q *queue) fail(c *call, err error) {
	q.remove(c)
	c.result <- result{err: err}
}
