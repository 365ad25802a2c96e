package writer

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/sidecar/internal/mountusage"
)

var (
	// errPVUnread postpones a removal until the PVs of all mounted volumes have been read. No caller receives it.
	errPVUnread = errors.New("the PersistentVolume of a mounted volume has not been read yet")
	// errRepairNotDue is the result of a repair that is no longer needed, or that comes too soon after the last one.
	errRepairNotDue = errors.New("the repair is no longer needed, or must wait")
)

// verdict is the decision about one call. Either the admitted changes go into the patch, or the call fails with err.
type verdict struct {
	*call
	admitted policy.Changes
	err      error
	// needsSecondPatch is true if admitted only completes an earlier removal that got no answer. The call then stays in
	// the queue, and its own changes go into a later patch.
	needsSecondPatch bool
}

// needsCurrentNode reports whether a newer state of the Node could change the verdict. The watch may be behind, and a
// driver must not be refused because of a limit that has been lifted.
func (v verdict) needsCurrentNode() bool {
	if v.isRepair() {
		// Nobody waits for a repair, so the repair can wait for the watch.
		return false
	}
	if refusal, isRefusal := errors.AsType[policy.Refusal](v.err); isRefusal {
		// Whether a label is in use depends on the mounts, and not on the Node.
		return refusal.Rule != policy.InUse
	}
	// An earlier removal that got no answer stops mattering as soon as the Node has a newer version.
	return v.needsSecondPatch || status.Code(v.err) == codes.Unavailable
}

// stagedKeys returns the labels that the verdict sets for a volume that is being staged.
func (v verdict) stagedKeys() []string {
	if v.stageID == "" || v.needsSecondPatch {
		return nil
	}
	return slices.Collect(maps.Keys(v.admitted))
}

// judge checks the calls of one batch in order. It checks each call as if the calls before it had been applied.
type judge struct {
	facts
	records records
	rules   policy.Rules
	ledger  *policy.Ledger
	// patch has the changes that have been admitted so far. The last change of a key wins.
	patch policy.Changes
	// staged maps a label's key to the IDs of the volumes that this batch has staged with that label.
	staged map[string][]string
	// unstaged has the IDs of the volumes that this batch has unstaged.
	unstaged sets.Set[string]
}

// judgeLocked returns the plan for the batch, and changes no record. A call gets no verdict if it is postponed until a
// PV has been read, or if it comes after a call that needs a second patch.
func (w *Writer) judgeLocked(node *corev1.Node, batch []*call) *plan {
	rules := w.rules()
	j := &judge{
		facts:    factsAbout(node),
		records:  w.records,
		rules:    rules,
		ledger:   rules.Open(node),
		patch:    policy.Changes{},
		staged:   map[string][]string{},
		unstaged: sets.New[string](),
	}
	var mountsChanged <-chan struct{}
	if slices.ContainsFunc(batch, j.needsMounts) {
		j.usage, mountsChanged = w.config.Mounts.Scan()
	}
	var verdicts []verdict
	for _, c := range batch {
		v := j.decide(c)
		if errors.Is(v.err, errPVUnread) {
			c.postponedUntil = mountsChanged
			continue
		}
		c.postponedUntil = nil
		verdicts = append(verdicts, v)
		if v.needsSecondPatch {
			// The later calls must not overtake this one.
			break
		}
	}
	return &plan{node: node, verdicts: verdicts, patch: j.patch}
}

// needsMounts is false for a plain addition, which therefore never waits for a scan of the mount table.
func (j *judge) needsMounts(c *call) bool {
	return c.removesLabels() || c.isRepair() || len(j.unansweredRemovals(c)) > 0
}

// decide returns the verdict for the call. If the call is admitted, its changes become part of the patch.
func (j *judge) decide(c *call) verdict {
	v := verdict{call: c}
	unansweredRemovals := j.unansweredRemovals(c)
	switch {
	case c.ctx.Err() != nil:
		// The caller has stopped waiting, and may since have been told that the volume is unstaged.
		v.err = unconfirmedError(c.ctx)
	case c.isRepair() && !j.isStillDue(c.repair):
		v.err = errRepairNotDue
	case !c.isRepair() && len(unansweredRemovals) > 0:
		// The call sets a label whose removal may still arrive. This patch removes the label, and the next sets it.
		v.admitted, v.err = j.completeRemovals(c, unansweredRemovals)
		v.needsSecondPatch = v.err == nil
	default:
		v.admitted, v.err = j.checkRemovals(c.changes, c.unstageID)
	}
	if v.err == nil {
		v.err = j.ledger.Admit(v.admitted)
	}
	if v.err != nil {
		v.admitted = nil
		return v
	}
	maps.Copy(j.patch, v.admitted)
	for _, key := range v.stagedKeys() {
		j.staged[key] = append(j.staged[key], c.stageID)
	}
	if c.unstageID != "" {
		j.unstaged.Insert(c.unstageID)
	}
	return v
}

// isStillDue checks again that the label needs this repair, because the Node or the mounts may have changed while the
// label's PVs were being read.
func (j *judge) isStillDue(repair *repair) bool {
	key := repair.key
	if _, changedByEarlierCall := j.patch[key]; changedByEarlierCall {
		return false
	}
	f := j.facts
	f.deletedPVs = repair.deletedPVs
	return j.records[key].updatedFrom(key, f).nextStep(key, f) == repair.step
}

// checkRemovals is the only place that decides whether a label may be removed. It returns the changes to apply.
//
// unstageID is set if the changes unstage a volume. Unstaging keeps the labels that another volume needs. If two
// volumes that share a label are unstaged together, the second one therefore removes that label.
func (j *judge) checkRemovals(requested policy.Changes, unstageID string) (policy.Changes, error) {
	changes := maps.Clone(requested)
	for _, key := range changes.Removals() {
		if j.usage.IsTableUnreadable() {
			return nil, usageUnknownError(j.usage)
		}
		users := j.records[key].mountedUsers(key, j.usage)
		if j.blocksRemoval(users, unstageID) {
			return nil, inUseError(key, podsOf(users, j.usage))
		}
		if unstageID != "" && j.isNeededByAnotherVolume(key, users, unstageID) {
			delete(changes, key)
		}
	}
	if len(changes.Removals()) == 0 || !j.usage.IsUncertain() {
		return changes, nil
	}
	if j.usage.Err != nil {
		return nil, usageUnknownError(j.usage)
	}
	return nil, errPVUnread
}

// blocksRemoval reports whether a call must be refused because these mounted volumes need a label that it removes. An
// unstage call is refused only if its own volume is among them.
func (j *judge) blocksRemoval(users []string, unstageID string) bool {
	if unstageID == "" {
		return len(users) > 0
	}
	return slices.ContainsFunc(users, func(pv string) bool {
		return pv == unstageID || j.usage.Volumes[pv].Handle == unstageID
	})
}

// isNeededByAnotherVolume reports whether the label is known to be needed by a volume that is not being unstaged.
func (j *judge) isNeededByAnotherVolume(key string, users []string, unstageID string) bool {
	if overlap(users, j.usage.UnreadPVs) {
		// An unread PV may turn out to belong to the volume that is being unstaged. The removal therefore stays in the
		// changes, and checkRemovals postpones the call.
		return false
	}
	if len(users) > 0 {
		// A mount shows that its volume is staged, even if the record of the staging was lost.
		return true
	}
	stagedIDs := slices.Concat(j.staged[key], j.records[key].stagedIDs())
	return slices.ContainsFunc(stagedIDs, func(id string) bool { return id != unstageID && !j.unstaged.Has(id) })
}

// unansweredRemovals returns the labels that the call sets and that an unanswered removal could still remove. Those
// labels are still on the Node, so setting them would not change its resource version, and the removal's condition
// would stay true.
func (j *judge) unansweredRemovals(c *call) (keys []string) {
	for key, value := range c.changes {
		if value != nil && j.records[key].RemovalAt == j.node.ResourceVersion {
			keys = append(keys, key)
		}
	}
	return keys
}

// completeRemovals returns changes that remove the labels now. That changes the Node's resource version, so the
// unanswered removal can no longer apply. It fails unless the call would be allowed to set the labels again afterwards.
func (j *judge) completeRemovals(c *call, keys []string) (policy.Changes, error) {
	removals, err := j.checkRemovals(removeAll(keys), "")
	if errors.Is(err, errPVUnread) {
		return nil, err
	}
	if err == nil {
		rehearsal := j.rules.Open(j.node)
		err = cmp.Or(rehearsal.Admit(removals), rehearsal.Admit(c.changes))
	}
	if err != nil {
		return nil, status.Errorf(codes.Unavailable, "the API server never answered an earlier request to remove the "+
			"label, and that request could still undo this change. Repeat the call after the Node's next update. "+
			"nodeward could not complete the removal first: %s", status.Convert(err).Message())
	}
	return removals, nil
}

func inUseError(key string, pods []string) error {
	return policy.Refusal{
		Rule: policy.InUse,
		Key:  key,
		Message: "label " + key + " is in use by " + describePods(pods) +
			". The label can be removed once the volume is unmounted",
	}
}

func usageUnknownError(usage mountusage.Usage) error {
	cause := status.Convert(usage.Err)
	return status.Errorf(cause.Code(), "nodeward cannot tell whether a mounted volume needs the label: %s",
		cause.Message())
}
