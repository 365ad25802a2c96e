package writer

import (
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeward/nodeward/internal/policy"
)

type call struct {
	changes policy.Changes
	// stage and unstage are the ID of the volume that the call stages or unstages. At most one of them is set.
	stage, unstage string
	// repair is set if the call comes from the repairer instead of a driver.
	repair *repair

	ctx    context.Context
	answer chan answer
	// conflicts counts the attempts that ended in a conflict, and failures counts those that ended in another error.
	conflicts, failures int
	// parked, if set, keeps the call out of batches until the channel is closed.
	parked <-chan struct{}
}

type answer struct {
	node *corev1.Node
	err  error
}

func (c *call) removes() bool {
	return len(c.changes.Removals()) > 0
}

// queue has the calls whose callers are still waiting, in order of arrival. Its length is bounded, because serving.Gate
// limits the drivers' calls and each label has at most one repair.
type queue struct {
	arrived chan struct{}

	mu    sync.Mutex
	calls []*call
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

// anyWaits reports whether any of the calls is still in the queue and not parked.
func (q *queue) anyWaits(calls []*call) bool {
	return slices.ContainsFunc(q.snapshot(), func(c *call) bool { return c.parked == nil && slices.Contains(calls, c) })
}

func (q *queue) snapshot() []*call {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.calls)
}

// next returns the calls for one patch, and the channel that the parked calls wait for. After a conflict, the additions
// are sent first in a patch of their own. Only removals can conflict, and a mount must not wait for an unmount.
func (q *queue) next() (batch []*call, parked <-chan struct{}) {
	batch = slices.DeleteFunc(q.snapshot(), func(c *call) bool {
		select {
		case <-c.parked:
			c.parked = nil
		default:
		}
		if c.parked != nil {
			parked = c.parked
		}
		return c.parked != nil
	})
	if slices.ContainsFunc(batch, func(c *call) bool { return c.conflicts > 0 }) {
		if additions := slices.DeleteFunc(slices.Clone(batch), (*call).removes); len(additions) > 0 {
			batch = additions
		}
	}
	changes := 0
	for i, c := range batch {
		if changes += len(c.changes); changes > policy.MaxChanges {
			return batch[:i], parked
		}
	}
	return batch, parked
}

// succeed returns the Node to the caller of c. If c is a driver's call that sets a label, any earlier removal of that
// label that is still waiting is dropped. The result is the same as if the calls had been applied in order.
func (q *queue) succeed(c *call, node *corev1.Node) {
	for _, overtaken := range q.remove(c) {
		maps.DeleteFunc(overtaken.changes, func(key string, value *string) bool {
			return value == nil && c.changes[key] != nil && c.repair == nil
		})
	}
	c.answer <- answer{node: node}
}

func (q *queue) fail(c *call, err error) {
	q.remove(c)
	c.answer <- answer{err: err}
}
