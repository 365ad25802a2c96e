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

// attempt checks the calls of the batch, sends one patch with the admitted changes, and records the result. The Node
// and the verdicts are valid only if the error is nil.
func (w *Writer) attempt(
	ctx context.Context, batch []*call, reread bool,
) (node *corev1.Node, verdicts []verdict, err error) {
	if node, _ = w.config.View.Current(); node == nil || reread {
		_, err = w.config.View.Refresh(ctx)
		reread = true
		// If the read fails, continue with the known Node, so that calls that did not need the read can succeed.
		if node, _ = w.config.View.Current(); node == nil {
			return nil, nil, cmp.Or(err, errors.New("the Node object has just been deleted"))
		}
	}
	w.mu.Lock()
	verdicts, patch := w.judge(node, batch)
	// Only a patch that removes labels is conditional on the resource version. A conditional addition could conflict
	// with other clients' updates, and that would delay a mount. If an addition arrives late, after its label has been
	// removed, the repairer removes the label again.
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
		w.recordCommitted(verdicts)
		return node, verdicts, nil
	}
	before := w.recordUnanswered(node, verdicts, patch)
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
		r.unanswered = earlier.unanswered
		r.Staged = earlier.Staged
		w.records[key] = r
	}
	if err != nil {
		w.records.save(w.config.Store)
		return nil, nil, err
	}
	// Update the view and the records under the same lock, so that the repairer never sees one without the other.
	w.config.View.Observe(node)
	w.recordCommitted(verdicts)
	notify(w.repairer.committed)
	return node, verdicts, nil
}

// mayBeStale reports whether a newer state of the Node could change the verdict. The watch may be behind, and a driver
// must not be refused because of a limit that has been lifted. A repair can wait for the watch instead.
func (v verdict) mayBeStale() bool {
	refusal, refused := errors.AsType[policy.Refusal](v.err)
	return v.repair == nil &&
		(refused && refusal.Rule != policy.InUse || v.again || status.Code(v.err) == codes.Unavailable)
}

// recordUnanswered records the patch as unanswered before it is sent, because the process may exit before the response
// arrives. It returns the previous records.
func (w *Writer) recordUnanswered(node *corev1.Node, verdicts []verdict, patch policy.Changes) records {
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

// recordCommitted records the calls that the API server has committed. A refused call changes no record.
func (w *Writer) recordCommitted(verdicts []verdict) {
	for _, v := range verdicts {
		acknowledged := v.ctx.Err() == nil && !v.again
		var restoredFor []string
		if v.repair != nil {
			restoredFor = v.repair.volumes
		}
		for key, value := range v.admitted {
			// If the driver never learns that its removal succeeded, treat it like a removal by another client. The
			// label is then restored if a volume that needs it has been mounted meanwhile.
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
