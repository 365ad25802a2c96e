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

	"github.com/nodeward/nodeward/csi"
	"github.com/nodeward/nodeward/internal/policy"
)

var (
	// errUnread parks a removal until the mounted volumes have been read.
	errUnread = status.Error(codes.Unavailable, "nodeward has not yet read the PersistentVolume of a mounted volume. Repeat the call")
	// errNotNow answers a repair that is no longer called for, or comes too soon after the last.
	errNotNow = errors.New("the repair is no longer needed, or must wait")
)

// verdict is what becomes of one call: its changes go into the patch, or it gets the error.
type verdict struct {
	*call
	admitted policy.Changes
	err      error
	// again is set if the changes only clear the way, and the call needs another turn.
	again bool
}

// turn judges the calls of one batch in their order, each as if those before it had been written.
type turn struct {
	facts
	records records
	rules   policy.Rules
	ledger  *policy.Ledger
	// patch has the admitted changes. The last change of a key wins.
	patch policy.Changes
	// staged and unstaged have the volumes that this turn has admitted so far: the first by label.
	staged   map[string][]string
	unstaged sets.Set[string]
}

// judge returns the verdicts of the first calls of the batch, and the patch that carries them out.
func (w *Writer) judge(node *corev1.Node, batch []*call) (verdicts []verdict, patch policy.Changes) {
	t := turn{
		facts: factsAbout(node), records: w.records, rules: w.rules(), ledger: w.rules().Open(node),
		patch: policy.Changes{}, staged: map[string][]string{}, unstaged: sets.New[string](),
	}
	var mountsChanged <-chan struct{}
	// A plain addition has no use for the mount table.
	if slices.ContainsFunc(batch, func(c *call) bool { return c.removes() || c.repair != nil || len(t.exposed(c)) > 0 }) {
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
	switch exposed := t.exposed(c); {
	case c.ctx.Err() != nil:
		// Its caller has left, and may since have been told that the volume is unstaged.
		v.err = unconfirmed(c.ctx)
	case c.repair != nil && !t.stillDue(c.repair):
		v.err = errNotNow
	case c.repair == nil && len(exposed) > 0:
		v.admitted, v.err = t.outrun(c, exposed)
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

// stillDue asks again whether the label calls for this repair. Much may have happened while its volumes were read.
func (t *turn) stillDue(repair *repair) bool {
	f := t.facts
	f.deletions = repair.deletions
	_, step := t.records[repair.key].next(repair.key, f)
	_, taken := t.patch[repair.key]
	return step == repair.step && !taken
}

// removable is the one place that decides whether a label may go. An unstage leaves the
// labels that another volume needs, so of two that leave together, the second removes what they share.
func (t *turn) removable(changes policy.Changes, unstage string) (policy.Changes, error) {
	changes = maps.Clone(changes)
	for _, key := range changes.Removals() {
		users := t.records[key].users(key, t.usage)
		own := slices.ContainsFunc(users, func(pv string) bool { return pv == unstage || t.usage.Volumes[pv].Handle == unstage })
		switch {
		case t.usage.Blind():
			return nil, doubt(t.usage)
		case len(users) > 0 && (unstage == "" || own):
			return nil, policy.Refusal{
				Rule: policy.InUse, Key: key,
				Message: "label " + key + " is in use by " + describePods(podsOf(users, t.usage)) + ". The label can be removed once the volume is unmounted",
			}
		case overlap(users, t.usage.Unread):
			// Whose mount that is remains to be seen.
		case len(users) > 0 || unstage != "" && t.heldByAnother(key, unstage):
			// Another volume's mount shows that it is staged, even where its record is lost.
			delete(changes, key)
		}
	}
	switch {
	case len(changes.Removals()) == 0 || !t.usage.InDoubt():
		return changes, nil
	case t.usage.Err != nil:
		return nil, doubt(t.usage)
	}
	return nil, errUnread
}

func doubt(usage csi.Usage) error {
	cause := status.Convert(usage.Err)
	return status.Errorf(cause.Code(), "nodeward cannot tell whether a mounted volume needs the label: %s", cause.Message())
}

func (t *turn) heldByAnother(key, id string) bool {
	holders := slices.AppendSeq(slices.Clone(t.staged[key]), maps.Keys(t.records[key].Staged))
	return slices.ContainsFunc(holders, func(other string) bool { return other != id && !t.unstaged.Has(other) })
}

// exposed returns the labels that the call sets, and that an unanswered removal could still take away.
// Setting them would leave the Node at the version that the removal waits for.
func (t *turn) exposed(c *call) (keys []string) {
	for key, value := range c.changes {
		if value != nil && t.records[key].RemovalAt == t.node.ResourceVersion {
			keys = append(keys, key)
		}
	}
	return keys
}

// outrun carries out those removals, which moves the Node's version past their condition.
// It does so only if the call could then set the labels again.
func (t *turn) outrun(c *call, exposed []string) (policy.Changes, error) {
	changes, err := t.removable(each(exposed, nil), "")
	if err == nil {
		trial := t.rules.Open(t.node)
		err = cmp.Or(trial.Admit(changes), trial.Admit(c.changes))
	}
	if err != nil && !errors.Is(err, errUnread) {
		err = status.Errorf(codes.Unavailable, "the API server never answered an earlier request to remove the label, and that request could still undo this change. Repeat the call after the Node's next update. nodeward could not complete the removal first: %s", status.Convert(err).Message())
	}
	return changes, err
}

func podsOf(volumes []string, usage csi.Usage) (uids []string) {
	for _, pv := range volumes {
		uids = append(uids, usage.Volumes[pv].Pods...)
	}
	return union(uids)
}

// mostPods keeps a message short.
const mostPods = 10

func describePods(uids []string) string {
	switch {
	case len(uids) == 1:
		return "pod " + uids[0]
	case len(uids) > mostPods:
		return fmt.Sprintf("pods %s and %d more", strings.Join(uids[:mostPods], ", "), len(uids)-mostPods)
	}
	return "pods " + strings.Join(uids, ", ")
}
