package writer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/sidecar/internal/apiserver"
)

// plan is what one attempt will send.
type plan struct {
	// node is the state of the Node against which the calls were checked.
	node     *corev1.Node
	verdicts []verdict
	// patch has the admitted changes of all verdicts. It is empty if no call has anything to send.
	patch policy.Changes
	// earlierMarks has the marks that each label of the patch had before this plan was recorded.
	earlierMarks map[string]marks
}

// requiredVersion returns the resource version on which the patch is conditional, or "" if there is no condition.
//
// Only a patch that removes labels is conditional. A conditional addition could conflict with other clients' updates,
// and that would delay a mount. If an addition arrives late, after its label has been removed, the repairer removes the
// label again.
func (p *plan) requiredVersion() string {
	if len(p.patch.Removals()) == 0 {
		return ""
	}
	return p.node.ResourceVersion
}

// attempt applies the batch with at most one patch, in three steps:
//
//  1. plan checks the calls, and marks in the records that a patch is about to be sent.
//  2. send sends the patch. The records are not locked meanwhile.
//  3. settle records what the response shows, and puts back the marks of any earlier unanswered patch.
//
// The Node and the verdicts are valid only if the error is nil.
func (w *Writer) attempt(ctx context.Context, batch []*call) (*corev1.Node, []verdict, error) {
	p, err := w.plan(ctx, batch)
	if err != nil {
		return nil, nil, err
	}
	if len(p.patch) == 0 {
		return p.node, p.verdicts, nil
	}
	patched, err := w.send(ctx, p)
	w.settle(p, patched, err)
	return patched, p.verdicts, err
}

// plan returns a plan that has been recorded. It reads the Node only if the known state of the Node is not good enough.
func (w *Writer) plan(ctx context.Context, batch []*call) (*plan, error) {
	if known, _ := w.config.View.Current(); known != nil {
		if p, ok := w.planWithKnownNode(known, batch); ok {
			return p, nil
		}
	}
	// If the read fails, continue with the known Node, so that calls that did not need the read can succeed.
	_, err := w.config.View.Refresh(ctx)
	node, _ := w.config.View.Current()
	if node == nil {
		return nil, cmp.Or(err, errors.New("the Node object has just been deleted"))
	}
	return w.planAfterRead(node, batch), nil
}

// planWithKnownNode returns false, and records nothing, if the Node must be read first.
func (w *Writer) planWithKnownNode(node *corev1.Node, batch []*call) (*plan, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	p := w.judgeLocked(node, batch)
	version := p.requiredVersion()
	wouldConflictAgain := version != "" && version == w.conflictedVersion
	if wouldConflictAgain || slices.ContainsFunc(p.verdicts, verdict.needsCurrentNode) {
		return nil, false
	}
	w.recordPlanLocked(p)
	return p, true
}

func (w *Writer) planAfterRead(node *corev1.Node, batch []*call) *plan {
	w.mu.Lock()
	defer w.mu.Unlock()
	p := w.judgeLocked(node, batch)
	w.recordPlanLocked(p)
	return p
}

func (w *Writer) send(ctx context.Context, p *plan) (*corev1.Node, error) {
	version := p.requiredVersion()
	patched, err := w.config.Patch(ctx, p.patch, version)
	if apierrors.IsConflict(err) {
		w.conflictedVersion = version
	}
	return patched, err
}

// settle records the outcome of the plan's patch. patched and err are the results of send.
func (w *Writer) settle(p *plan, patched *corev1.Node, err error) {
	if err != nil && apiserver.MayYetApply(err) {
		// The outcome is unknown, which is what the saved marks already say.
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for key, earlier := range p.earlierMarks {
		w.records[key] = w.records[key].withMarks(earlier)
	}
	if err == nil {
		// Update the view and the records under the same lock, so that the repairer never sees one without the other.
		w.config.View.Observe(patched)
		w.recordResultsLocked(p.verdicts)
		notify(w.repairer.committed)
	}
	w.records.save(w.config.Store)
}

// recordPlanLocked saves the plan before its patch is sent, because the process may exit before the response arrives.
func (w *Writer) recordPlanLocked(p *plan) {
	if len(p.patch) == 0 {
		// Nothing will be sent, so the verdicts are already final. An unstage call still changes the records.
		w.recordResultsLocked(p.verdicts)
	} else {
		w.markUnansweredLocked(p)
	}
	w.records.save(w.config.Store)
}

// markUnansweredLocked marks each label of the patch, and keeps the earlier marks in the plan.
func (w *Writer) markUnansweredLocked(p *plan) {
	p.earlierMarks = map[string]marks{}
	for key, value := range p.patch {
		r := w.records[key]
		p.earlierMarks[key] = r.marks()
		_, isOnNode := p.node.Labels[key]
		if value != nil {
			r.AdditionUntil = time.Now().Add(longestDelay)
			r.addedSinceStart = true
		} else if isOnNode {
			r.RemovalAt = p.node.ResourceVersion
		}
		w.records[key] = r
	}
	for _, v := range p.verdicts {
		for _, key := range v.stagedKeys() {
			w.records[key] = w.records[key].withStaged(v.stageID, false)
		}
	}
}

// recordResultsLocked records the calls that have succeeded. A refused call changes no record.
func (w *Writer) recordResultsLocked(verdicts []verdict) {
	for _, v := range verdicts {
		if v.err == nil {
			w.recordSuccessLocked(v)
		}
	}
}

func (w *Writer) recordSuccessLocked(v verdict) {
	// acknowledged is true if the caller is about to be told that this change has succeeded.
	acknowledged := v.ctx.Err() == nil && !v.needsSecondPatch
	for key, value := range v.admitted {
		r := w.records[key]
		switch {
		case value != nil && v.isRepair():
			r = r.afterRestore(*value, v.repair.volumes, time.Now())
		case value != nil:
			r = r.afterDriverSet(*value, time.Now())
		case acknowledged:
			// A removal is recorded only if its caller learns of it. Otherwise it counts as a removal by another
			// client, so that the label is restored if a volume that needs it has been mounted meanwhile.
			r = r.inState(stateRemoved, time.Now())
		}
		w.records[key] = r
	}
	for _, key := range v.stagedKeys() {
		w.records[key] = w.records[key].withStaged(v.stageID, acknowledged)
	}
	if v.unstageID != "" {
		for key, r := range w.records {
			w.records[key] = r.withoutStaged(v.unstageID)
		}
	}
}
