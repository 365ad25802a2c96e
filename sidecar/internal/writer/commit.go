package writer

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeward/nodeward/sidecar/internal/apiserver"
)

const (
	// maxConflicts is how many conflicts with other clients' updates a removal may have before it fails.
	maxConflicts = 10
	// maxRetries is how often a call is retried after another error. A few quick retries cover a short outage. Without
	// them, a pod would wait for the kubelet's much longer backoff.
	maxRetries = 3
	// firstPause is the pause before the first retry. Each later pause is pauseFactor times as long as the one before.
	firstPause  = 100 * time.Millisecond
	pauseFactor = 4
)

// commit tries to apply the batch, and gives the callers their results. A call that gets no result stays in the queue,
// and so becomes part of a later batch.
func (w *Writer) commit(ctx context.Context, batch []*call) {
	parts := [][]*call{batch}
	for len(parts) > 0 {
		part := parts[0]
		parts = parts[1:]

		node, verdicts, err := w.attempt(ctx, part)
		if apiserver.RefusedContent(err) && len(part) > 1 {
			// The API server refused a change that the sidecar's copy of the rules admitted. Try each half separately,
			// until only the call that caused the refusal fails.
			middle := len(part) / 2
			parts = slices.Insert(parts, 0, part[:middle], part[middle:])
			continue
		}
		if err == nil {
			w.deliverResults(node, verdicts)
		} else {
			w.retryOrFail(ctx, part, err)
		}
		// The later parts must not overtake a call that has to be tried again.
		if len(parts) > 0 && w.queue.anyNeedsRetry(part) {
			return
		}
	}
}

func (w *Writer) deliverResults(node *corev1.Node, verdicts []verdict) {
	for _, v := range verdicts {
		if v.err != nil {
			w.queue.fail(v.call, v.err)
		} else if !v.needsSecondPatch {
			w.queue.succeed(v.call, node)
		}
	}
}

// retryOrFail handles an attempt that ended in err. It fails the calls that should not be tried again, and leaves the
// others in the queue.
func (w *Writer) retryOrFail(ctx context.Context, batch []*call, err error) {
	// A postponed call was not part of the patch, so the error does not concern it.
	calls := slices.DeleteFunc(slices.Clone(batch), (*call).isPostponed)
	explained := apiserver.Explain(err)
	throttled, isThrottled := errors.AsType[apiserver.Throttled](err)
	switch {
	case apierrors.IsConflict(err):
		w.retryAfterConflict(calls, explained)
	case isThrottled:
		w.retryAfterThrottling(ctx, calls, throttled, explained)
	case apiserver.Refused(err):
		for _, c := range calls {
			w.queue.fail(c, explained)
		}
	default:
		w.retryAfterPause(ctx, calls, explained)
	}
}

func (w *Writer) retryAfterConflict(calls []*call, err error) {
	for _, c := range calls {
		c.conflicts++
		if c.conflicts >= maxConflicts {
			w.queue.fail(c, err)
		}
	}
}

func (w *Writer) retryAfterThrottling(ctx context.Context, calls []*call, throttled apiserver.Throttled, err error) {
	for _, c := range calls {
		if !throttled.EndsWithin(c.ctx) {
			w.queue.fail(c, err)
		}
	}
	select {
	case <-time.After(time.Until(throttled.Until)):
	case <-w.queue.arrived: // A new call ends the pause, so that the call fails at once if its deadline is too near.
	case <-ctx.Done():
	}
}

func (w *Writer) retryAfterPause(ctx context.Context, calls []*call, err error) {
	mostFailures := 1
	for _, c := range calls {
		c.failures++
		mostFailures = max(mostFailures, c.failures)
		if c.failures > maxRetries {
			w.queue.fail(c, err)
		}
	}
	if mostFailures > maxRetries {
		// The oldest call has had its last retry, so the series of pauses is over.
		return
	}
	pause := firstPause
	for range mostFailures - 1 {
		pause *= pauseFactor
	}
	select {
	case <-time.After(wait.Jitter(pause, 0.5)):
	case <-ctx.Done():
	}
}
