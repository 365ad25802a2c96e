package writer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/sidecar/internal/apiserver"
)

// attempt judges the batch, writes what is admitted, and records it. The Node and the verdicts hold only if the error is nil.
func (w *Writer) attempt(ctx context.Context, batch []*call, reread bool) (node *corev1.Node, verdicts []verdict, err error) {
	node, _ = w.config.View.Current()
	if reread = reread || node == nil; reread {
		if node, err = w.config.View.Refresh(ctx); err != nil {
			return nil, nil, err
		}
	}
	w.mu.Lock()
	verdicts, patch := w.judge(node, batch)
	conditional := len(patch.Removals()) > 0
	if !reread && (conditional && node.ResourceVersion == w.outdated || slices.ContainsFunc(verdicts, verdict.mayBeStale)) {
		w.mu.Unlock()
		return w.attempt(ctx, batch, true)
	}
	before := w.expect(node, verdicts, patch)
	w.mu.Unlock()

	if len(patch) > 0 {
		node, err = w.send(ctx, node, patch, conditional)
	}
	if err != nil && apiserver.MayYetApply(err) {
		return nil, nil, err
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.records.save(w.config.Store)
	for key, earlier := range before {
		r := w.records[key]
		r.unanswered, r.Staged = earlier.unanswered, earlier.Staged
		w.records[key] = r
	}
	if err != nil {
		return nil, nil, err
	}
	// Together with the records, so that repair never sees one without the other.
	w.config.View.Observe(node)
	for _, v := range verdicts {
		w.enter(v)
	}
	notify(w.repair.committed)
	return node, verdicts, nil
}

// mayBeStale reports whether a newer Node could change the verdict. The watch may
// lag, and nobody is refused for a limit that has been lifted.
func (v verdict) mayBeStale() bool {
	refusal, refused := errors.AsType[policy.Refusal](v.err)
	return refused && refusal.Rule != policy.InUse || v.again || status.Code(v.err) == codes.Unavailable
}

// expect saves the patch as unanswered before it is sent, since the process may not
// live to see the answer. It returns the records as they were.
func (w *Writer) expect(node *corev1.Node, verdicts []verdict, patch policy.Changes) records {
	before := records{}
	for key, value := range patch {
		r := w.records[key]
		before[key] = r
		r.Staged = maps.Clone(r.Staged)
		if _, present := node.Labels[key]; value != nil {
			r.AdditionUntil = time.Now().Add(longestDelay)
		} else if present {
			r.RemovalAt = node.ResourceVersion
		}
		w.records[key] = r
	}
	for _, v := range verdicts {
		for key, value := range v.admitted {
			if v.stage != "" && value != nil {
				w.records[key] = w.records[key].withStaged(v.stage, false)
			}
		}
	}
	w.records.save(w.config.Store)
	return before
}

// send makes only removals conditional, since a condition would make mounts lose to
// other writers. An addition that arrives after its label was removed is withdrawn.
func (w *Writer) send(ctx context.Context, node *corev1.Node, patch policy.Changes, conditional bool) (*corev1.Node, error) {
	version := ""
	if conditional {
		version = node.ResourceVersion
	}
	written, err := w.config.Patch(ctx, patch, version)
	if apierrors.IsConflict(err) {
		w.outdated = version
	}
	return written, err
}

// enter records a call that the API server has committed. A refused one changes nothing.
func (w *Writer) enter(v verdict) {
	acknowledged := v.ctx.Err() == nil && !v.again
	for key, value := range v.admitted {
		// A removal that no driver hears of is like anyone else's: a mount that has come meanwhile gets the label back.
		if value == nil && !acknowledged {
			continue
		}
		r := w.records[key].commit(value, v.restoredFor, time.Now())
		if v.stage != "" && value != nil {
			r = r.withStaged(v.stage, acknowledged)
		}
		w.records[key] = r
	}
	if v.unstage != "" && v.err == nil {
		for _, r := range w.records {
			delete(r.Staged, v.unstage)
		}
	}
}
