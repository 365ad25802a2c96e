package writer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/sidecar/internal/mountusage"
)

var (
	// errUnread makes a removal wait in the queue until the PVs of all mounted volumes have been read.
	errUnread = status.Error(codes.Unavailable,
		"nodeward has not yet read the PersistentVolume of a mounted volume. Repeat the call")
	// errNotNow is the result of a repair that is no longer needed, or that comes too soon after the previous one.
	errNotNow = errors.New("the repair is no longer needed, or must wait")
)

// verdict is the decision about one call. Either its changes go into the patch, or the call fails with err.
type verdict struct {
	*call
	admitted policy.Changes
	err      error
	// again is true if admitted only completes an earlier removal. The call's own changes then need another turn.
	again bool
}

// turn checks the calls of one batch in order. It checks each call as if the calls before it had been applied.
type turn struct {
	facts
	records records
	rules   policy.Rules
	ledger  *policy.Ledger
	// patch has the admitted changes. The last change of a key wins.
	patch policy.Changes
	// staged maps a label's key to the volumes that this turn has staged with that label. unstaged has the volumes that
	// this turn has unstaged.
	staged   map[string][]string
	unstaged sets.Set[string]
}

// judge returns the verdicts for the batch, and the patch that applies the admitted changes. A call gets no verdict if
// it must wait for a PV to be read, or if it comes after a call that needs another turn.
func (w *Writer) judge(node *corev1.Node, batch []*call) (verdicts []verdict, patch policy.Changes) {
	t := turn{
		facts: factsAbout(node), records: w.records, rules: w.rules(), ledger: w.rules().Open(node),
		patch: policy.Changes{}, staged: map[string][]string{}, unstaged: sets.New[string](),
	}
	var mountsChanged <-chan struct{}
	// Scan the mount table only if a call needs it. A plain addition does not.
	needsMounts := func(c *call) bool { return c.removes() || c.repair != nil || len(t.pendingRemovals(c)) > 0 }
	if slices.ContainsFunc(batch, needsMounts) {
		t.usage, mountsChanged = w.config.Mounts.Scan()
	}
	for _, c := range batch {
		c.parked = nil
		v := t.admit(c)
		if errors.Is(v.err, errUnread) {
			c.parked = mountsChanged
			continue
		}
		verdicts = append(verdicts, v)
		if v.again {
			break
		}
	}
	return verdicts, t.patch
}

func (t *turn) admit(c *call) verdict {
	v := verdict{call: c}
	switch pendingRemovals := t.pendingRemovals(c); {
	case c.ctx.Err() != nil:
		// The caller has stopped waiting, and may since have been told that the volume is unstaged.
		v.err = unconfirmed(c.ctx)
	case c.repair != nil && !t.stillDue(c.repair):
		v.err = errNotNow
	case c.repair == nil && len(pendingRemovals) > 0:
		v.admitted, v.err = t.completeRemovals(c, pendingRemovals)
		v.again = v.err == nil
	default:
		v.admitted, v.err = t.removable(c.changes, c.unstage)
	}
	if v.err == nil {
		v.err = t.ledger.Admit(v.admitted)
	}
	if v.err != nil {
		v.admitted = nil
		return v
	}
	maps.Copy(t.patch, v.admitted)
	if c.unstage != "" {
		t.unstaged.Insert(c.unstage)
	}
	for key := range v.admitted {
		if c.stage != "" && !v.again {
			t.staged[key] = append(t.staged[key], c.stage)
		}
	}
	return v
}

// stillDue checks again that the label needs this repair, because the Node or the mounts may have changed while the
// label's PVs were being read.
func (t *turn) stillDue(repair *repair) bool {
	f := t.facts
	f.deletions = repair.deletions
	_, step := t.records[repair.key].next(repair.key, f)
	_, taken := t.patch[repair.key]
	return step == repair.step && !taken
}

// removable is the only place that decides whether a label may be removed. It returns the changes to apply. Unstaging
// keeps the labels that another volume needs. If two volumes that share a label are unstaged together, the second one
// therefore removes that label.
func (t *turn) removable(changes policy.Changes, unstage string) (policy.Changes, error) {
	changes = maps.Clone(changes)
	for _, key := range changes.Removals() {
		users := t.records[key].users(key, t.usage)
		own := slices.ContainsFunc(users, func(pv string) bool {
			return pv == unstage || t.usage.Volumes[pv].Handle == unstage
		})
		switch {
		case t.usage.IsTableUnreadable():
			return nil, usageUnknownError(t.usage)
		case len(users) > 0 && (unstage == "" || own):
			return nil, policy.Refusal{
				Rule: policy.InUse, Key: key,
				Message: "label " + key + " is in use by " + describePods(podsOf(users, t.usage)) +
					". The label can be removed once the volume is unmounted",
			}
		case overlap(users, t.usage.UnreadPVs):
			// The PV of that mount has not been read yet. Keep the removal, which waits or fails below.
		case len(users) > 0 || unstage != "" && t.stagedByAnother(key, unstage):
			// Another volume needs the label. Its mount shows that it is staged, even if its record was lost.
			delete(changes, key)
		}
	}
	switch {
	case len(changes.Removals()) == 0 || !t.usage.IsUncertain():
		return changes, nil
	case t.usage.Err != nil:
		return nil, usageUnknownError(t.usage)
	}
	return nil, errUnread
}

func usageUnknownError(usage mountusage.Usage) error {
	cause := status.Convert(usage.Err)
	return status.Errorf(cause.Code(), "nodeward cannot tell whether a mounted volume needs the label: %s",
		cause.Message())
}

func (t *turn) stagedByAnother(key, id string) bool {
	stagedVolumes := slices.AppendSeq(slices.Clone(t.staged[key]), maps.Keys(t.records[key].Staged))
	return slices.ContainsFunc(stagedVolumes, func(other string) bool { return other != id && !t.unstaged.Has(other) })
}

// pendingRemovals returns the labels that the call sets and that an unanswered removal could still remove. Those labels
// are still on the Node, so setting them would not change its resource version, and the removal's condition would stay
// true.
func (t *turn) pendingRemovals(c *call) (keys []string) {
	for key, value := range c.changes {
		if value != nil && t.records[key].RemovalAt == t.node.ResourceVersion {
			keys = append(keys, key)
		}
	}
	return keys
}

// completeRemovals returns changes that remove those labels now. That changes the Node's resource version, so the
// unanswered removal can no longer apply. It fails unless the call would be allowed to set the labels again afterwards.
func (t *turn) completeRemovals(c *call, pendingRemovals []string) (policy.Changes, error) {
	changes, err := t.removable(each(pendingRemovals, nil), "")
	if err == nil {
		trial := t.rules.Open(t.node)
		err = cmp.Or(trial.Admit(changes), trial.Admit(c.changes))
	}
	if err != nil && !errors.Is(err, errUnread) {
		err = status.Errorf(codes.Unavailable, "the API server never answered an earlier request to remove the "+
			"label, and that request could still undo this change. Repeat the call after the Node's next update. "+
			"nodeward could not complete the removal first: %s", status.Convert(err).Message())
	}
	return changes, err
}

func podsOf(volumes []string, usage mountusage.Usage) (uids []string) {
	for _, pv := range volumes {
		uids = append(uids, usage.Volumes[pv].Pods...)
	}
	return union(uids)
}

// maxPodsInMessage is how many pods a message lists, which keeps the message short.
const maxPodsInMessage = 10

func describePods(uids []string) string {
	switch {
	case len(uids) == 1:
		return "pod " + uids[0]
	case len(uids) > maxPodsInMessage:
		return fmt.Sprintf("pods %s and %d more", strings.Join(uids[:maxPodsInMessage], ", "),
			len(uids)-maxPodsInMessage)
	}
	return "pods " + strings.Join(uids, ", ")
}
