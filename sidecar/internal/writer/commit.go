package writer

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeward/nodeward/sidecar/internal/apiserver"
)

const (
	// maxConflicts is how many conflicts with other clients' updates a removal may have before it fails.
	maxConflicts = 10
	// A few quick retries cover a short outage. Without them, a pod would wait for the kubelet's much longer backoff.
	// Each pause is four times as long as the previous one.
	maxRetries = 3
	firstPause = 100 * time.Millisecond
)

// commit makes one attempt to apply the batch. Calls that get no result stay in the queue for the next attempt.
func (w *Writer) commit(ctx context.Context, batch []*call) {
	node, verdicts, err := w.attempt(ctx, batch, false)
	giveUp := func(on func(*call) bool) {
		for _, c := range batch {
			if c.parked == nil && on(c) {
				w.queue.fail(c, apiserver.Explain(err))
			}
		}
	}
	switch throttled, isThrottled := errors.AsType[apiserver.Throttled](err); {
	case err == nil:
		for _, v := range verdicts {
			if v.err != nil {
				w.queue.fail(v.call, v.err)
			} else if !v.again {
				w.queue.succeed(v.call, node)
			}
		}
	case apierrors.IsConflict(err):
		giveUp(func(c *call) bool { c.conflicts++; return c.conflicts >= maxConflicts })
	case isThrottled:
		giveUp(func(c *call) bool { return !throttled.EndsWithin(c.ctx) })
		// A new call ends the pause, so that it fails at once if its deadline is too near.
		pause(ctx, time.Until(throttled.Until), w.queue.arrived)
	case apiserver.RefusedContent(err) && len(batch) > 1:
		// The API server refused a change that the sidecar's copy of the rules admitted. Split the batch in halves to
		// find the call that caused the refusal.
		first := batch[:len(batch)/2]
		second := batch[len(batch)/2:]
		if w.commit(ctx, first); !w.queue.anyWaits(first) {
			w.commit(ctx, second)
		}
	case apiserver.Refused(err):
		giveUp(func(*call) bool { return true })
	default:
		failures := 1
		giveUp(func(c *call) bool {
			c.failures++
			failures = max(failures, c.failures)
			return c.failures > maxRetries
		})
		if failures <= maxRetries {
			pause(ctx, wait.Jitter(firstPause<<(2*(failures-1)), 0.5), nil)
		}
	}
}

func pause(ctx context.Context, duration time.Duration, interrupt <-chan struct{}) {
	select {
	case <-time.After(duration):
	case <-interrupt:
	case <-ctx.Done():
	}
}
