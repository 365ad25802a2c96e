package writer

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeward/nodeward/internal/rules"
	"github.com/nodeward/nodeward/sidecar/internal/apiserver"
)

// maxConflicts is how often a batch loses to other writers before it drops its
// precondition, so that one who never pauses cannot starve it.
const maxConflicts = 5

// commit answers every call in the batch.
func (w *Writer) commit(ctx context.Context, batch []*call) {
	// A few quick retries ride out a blip, which would otherwise cost a pod
	// the kubelet's far longer delay.
	retries := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 4, Jitter: 0.5, Steps: 3}
	conflicts := 0
	for reread := false; ctx.Err() == nil; reread = true {
		if batch = slices.DeleteFunc(batch, (*call).abandoned); len(batch) == 0 {
			return
		}
		verdicts, err := w.attempt(ctx, batch, reread, conflicts < maxConflicts)
		switch {
		case err == nil:
			for i, c := range batch {
				c.answer <- verdicts[i]
			}
			return
		case apierrors.IsConflict(err):
			conflicts++
		case apiserver.RefusedContent(err) && len(batch) > 1:
			// The policy is stricter than the rules. Halving finds whom it
			// objects to, and keeps the order.
			w.commit(ctx, batch[:len(batch)/2])
			w.commit(ctx, batch[len(batch)/2:])
			return
		case apiserver.Refused(err) || retries.Steps == 0:
			for _, c := range batch {
				c.answer <- apiserver.Explain(err)
			}
			return
		default:
			select {
			case <-time.After(retries.Step()):
			case <-ctx.Done():
			}
		}
	}
}

// attempt judges the batch and writes what is admitted. The verdicts, one per
// call, hold only if the error is nil.
func (w *Writer) attempt(ctx context.Context, batch []*call, reread, conditional bool) (verdicts []error, err error) {
	node, _ := w.view.Current()
	if reread = reread || node == nil; reread {
		if node, err = w.view.Refresh(ctx); err != nil {
			return nil, err
		}
	}
	changes, verdicts := w.judge(node, batch)
	// The watch may lag, and nobody is refused for a limit that has been lifted.
	if !reread && slices.ContainsFunc(verdicts, func(err error) bool { return err != nil }) {
		return w.attempt(ctx, batch, true, conditional)
	}
	if len(changes) == 0 {
		return verdicts, nil
	}
	return verdicts, w.send(ctx, node, changes, conditional)
}

// judge merges the admitted calls in their order, so that the last change of a key wins.
func (w *Writer) judge(node *corev1.Node, batch []*call) (rules.Changes, []error) {
	w.doubts.prune(node)
	ledger := rules.New(w.settings.Get()).Open(node)
	merged := rules.Changes{}
	verdicts := make([]error, len(batch))
	for i, c := range batch {
		changes := c.Changes
		if c.Keep != nil {
			changes = maps.Clone(changes)
			maps.DeleteFunc(changes, func(key string, value *string) bool { return value == nil && c.Keep(key) })
		}
		if verdicts[i] = w.doubts.check(changes); verdicts[i] != nil {
			continue
		}
		if verdicts[i] = ledger.Admit(changes); verdicts[i] == nil {
			maps.Copy(merged, changes)
		}
	}
	return merged, verdicts
}

func (w *Writer) send(ctx context.Context, node *corev1.Node, changes rules.Changes, conditional bool) error {
	version := ""
	if conditional {
		version = node.ResourceVersion
	}
	written, err := w.patch(ctx, changes, version)
	if err == nil {
		w.view.Observe(written)
	} else if apiserver.MayYetApply(err) {
		w.doubts.add(node, changes, version)
	}
	return err
}
