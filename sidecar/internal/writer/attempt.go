package writer

import (
	"cmp"
	"context"
	"errors"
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
	if node, _ = w.config.View.Current(); node == nil || reread {
		_, err = w.config.View.Refresh(ctx)
		reread = true
		// A failed read must not fail the calls that had no need of it.
		if node, _ = w.config.View.Current(); node == nil {
			return nil, nil, cmp.Or(err, errors.New("the Node object has just been deleted"))
		}
	}
	w.mu.Lock()
	verdicts, patch := w.judge(node, batch)
	// Only removals are conditional, since a condition would make mounts lose to other
	// writers. An addition that arrives after its label was removed is withdrawn.
	version := ""
	if len(patch.Removals()) > 0 {
		version = node.ResourceVersion
	}
	if !reread && (version != "" && version == w.outdated || slices.ContainsFunc(verdicts, verdict.mayBeStale)) {
		w.mu.Unlock()
		return w.attempt(ctx, batch, true)
	}
	if len(patch) == 0 {
		defer w.mu.Unlock()
		w.enter(verdicts)
		return node, verdicts, nil
	}
	before := w.expect(node, verdicts, patch)
	w.mu.Unlock()

	node, err = w.config.Patch(ctx, patch, version)
	if apierrors.IsConflict(err) {
		w.outdated = version
	}
	if err != nil && apiserver.MayYetApply(err) {
		return nil, nil, err
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	for key, earlier := range before {
		r := w.records[key]
		r.unanswered, r.Staged = earlier.unanswered, earlier.Staged
		w.records[key] = r
	}
	if err != nil {
		w.records.save(w.config.Store)
		return nil, nil, err
	}
	// Together with the records, so that repair never sees one without the other.
	w.config.View.Observe(node)
	w.enter(verdicts)
	notify(w.repairer.committed)
	return node, verdicts, nil
}

// mayBeStale reports whether a newer Node could change the verdict. The watch may
// lag, and no driver is refused for a limit that has been lifted. A repair can wait for it.
func (v verdict) mayBeStale() bool {
	refusal, refused := errors.AsType[policy.Refusal](v.err)
	return v.repair == nil && (refused && refusal.Rule != policy.InUse || v.again || status.Code(v.err) == codes.Unavailable)
}

// expect saves the patch as unanswered before it is sent, since the process may not
// live to see the answer. It returns the records as they were.
func (w *Writer) expect(node *corev1.Node, verdicts []verdict, patch policy.Changes) records {
	before := records{}
	for key, value := range patch {
		r := w.records[key]
		before[key] = r
		if _, present := node.Labels[key]; value != nil {
			r.AdditionUntil = time.Now().Add(longestDelay)
			r.addedSinceStart = true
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

// enter records the calls that the API server has committed. A refused one changes nothing.
func (w *Writer) enter(verdicts []verdict) {
	for _, v := range verdicts {
		acknowledged := v.ctx.Err() == nil && !v.again
		var restoredFor []string
		if v.repair != nil {
			restoredFor = v.repair.volumes
		}
		for key, value := range v.admitted {
			// A removal that no driver hears of is like anyone else's: a mount that has come meanwhile gets the label back.
			if value != nil || acknowledged {
				w.records[key] = w.records[key].written(value, restoredFor, time.Now())
			}
			if value != nil && v.stage != "" {
				w.records[key] = w.records[key].withStaged(v.stage, acknowledged)
			}
		}
		if v.unstage != "" && v.err == nil {
			for key, r := range w.records {
				w.records[key] = r.withoutStaged(v.unstage)
			}
		}
	}
	w.records.save(w.config.Store)
}
