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
	// stage or unstage is the id of the volume that the changes are for, if there is one.
	stage, unstage string
	// repair is set if no driver has asked for the change.
	repair *repair

	ctx    context.Context
	answer chan answer
	// conflicts and failures count its attempts that ended so.
	conflicts, failures int
	// parked, if set, keeps it from its turn until that closes.
	parked <-chan struct{}
}

type answer struct {
	node *corev1.Node
	err  error
}

func (c *call) removes() bool {
	return len(c.changes.Removals()) > 0
}

// queue holds the calls whose callers are still waiting, in order: those that
// the gate has admitted, and at most one repair per label.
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

// notify never waits: one signal stands for all that have not been taken.
func notify(signals chan<- struct{}) {
	select {
	case signals <- struct{}{}:
	default:
	}
}

// remove returns the calls that came before c, and are still waiting.
func (q *queue) remove(c *call) (earlier []*call) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if i := slices.Index(q.calls, c); i >= 0 {
		earlier = slices.Clone(q.calls[:i])
		q.calls = slices.Delete(q.calls, i, i+1)
	}
	return earlier
}

// anyWaits reports whether one of the calls is still to have its turn.
func (q *queue) anyWaits(calls []*call) bool {
	return slices.ContainsFunc(q.snapshot(), func(c *call) bool { return c.parked == nil && slices.Contains(calls, c) })
}

func (q *queue) snapshot() []*call {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.calls)
}

// next returns the calls for one PATCH, and what the parked ones wait for. Only removals
// meet conflicts, so after one, additions go first and alone: a mount must not wait for an unmount.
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

// succeed answers c. A removal that a driver has overtaken counts as done, and undone by that driver.
func (q *queue) succeed(c *call, node *corev1.Node) {
	for _, overtaken := range q.remove(c) {
		maps.DeleteFunc(overtaken.changes, func(key string, value *string) bool { return value == nil && c.changes[key] != nil && c.repair == nil })
	}
	c.answer <- answer{node: node}
}

func (q *queue) fail(c *call, err error) {
	q.remove(c)
	c.answer <- answer{err: err}
}
