package writer

import (
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/csi"
)

// This file decides when a label is restored, withdrawn or forgotten. It does no I/O:
// repair.go brings the facts, paces the steps, and takes them.

// state is where a label stands.
type state string

const (
	// unseen: nothing has been committed, and the Node has not been seen to have it.
	unseen state = ""
	// set: a driver has set it, or it was found on the Node.
	set state = "set"
	// lost: someone else removed it while a volume that needs it was mounted, or may have been.
	lost state = "lost"
	// restored: it is on the Node only because nodeward put it back.
	restored state = "restored"
	// removed: a driver removed it, or it went while nothing needed it and is forgotten.
	removed state = "removed"
)

// record is all that is known of one label. It is saved before each patch that names the label, and after it.
// Its lists and its map are replaced and never changed, so a copy can be read without the lock.
type record struct {
	State state  `json:"state,omitempty"`
	Value string `json:"value,omitempty"`
	// Volumes are the PVs that were seen to need the label. Each goes when it is unmounted, unless the label is restored.
	Volumes []string `json:"volumes,omitempty"`
	// Suspects were mounted when the label was lost, and their PVs have yet to be read.
	Suspects []string `json:"suspects,omitempty"`
	// Mounted is true once a mount has needed the label since a driver last set it.
	// Until then its volume may be about to be mounted, or be published by symlink.
	Mounted bool `json:"mounted,omitempty"`
	// Staged has the ids of the volumes staged through gRPC, and whether each stage was acknowledged.
	Staged map[string]bool `json:"staged,omitempty"`
	unanswered

	// since is when State was last set.
	since time.Time
	// addedSinceStart is true once this process has sent a patch that sets the label. It is not saved.
	addedSinceStart bool
}

// anyVolume is the suspect of a lost label until the mount table has been read.
const anyVolume = "*"

// unanswered describes the patches that got no answer, and may yet arrive.
type unanswered struct {
	// AdditionUntil is how long an addition is still expected.
	AdditionUntil time.Time `json:"additionUntil,omitzero"`
	// RemovalAt is the version of the Node that a removal was conditional on. It can apply only to that.
	RemovalAt string `json:"removalAt,omitempty"`
}

// longestDelay is well past the 15 minutes for which TCP goes on sending a request.
const longestDelay = time.Hour

// facts are what is known of the world. The Node is read first, since a label goes after its mount comes.
type facts struct {
	now   time.Time
	node  *corev1.Node
	usage csi.Usage
	deletions
	// lastSetters parses the Node's managedFields on its first call. Most decisions never need them.
	lastSetters func() map[string]setter
}

// factsAbout returns the facts that the Node gives. The caller adds the mounts.
func factsAbout(node *corev1.Node) facts {
	return facts{
		now:         time.Now(),
		node:        node,
		lastSetters: sync.OnceValue(func() map[string]setter { return lastSetters(node) }),
	}
}

// deletions are PVs that were deleted, by reads that started at that time.
type deletions struct {
	deleted []string
	asked   time.Time
}

// step is what a label calls for.
type step int

const (
	rest step = iota
	// restore it, once its volumes have been read and not all are deleted.
	restore
	// report that it has gone, and that nodeward cannot tell whether a mount needs it.
	report
	// poll its volumes, since it must go once they are deleted.
	poll
	// withdraw it from the Node.
	withdraw
)

// next brings the record up to date with the facts, and returns the label's next step.
func (r record) next(key string, f facts) (record, step) {
	r = r.follow(key, f)
	_, present := f.node.Labels[key]
	needing := f.usage.Needing[key]
	unused := len(r.users(key, f.usage)) == 0 && !f.usage.InDoubt()

	switch {
	case r.State == lost && overlap(needing, r.Volumes) && !r.allDeleted(needing, f):
		return r, restore
	case r.State == lost && f.usage.Err != nil:
		return r, report
	case r.State == restored && unused && f.usage.Visible && r.allDeleted(r.dependents(), f):
		return r, withdraw
	case r.State == restored && unused && f.usage.Visible:
		return r, poll
	case r.State == removed && present && unused:
		return r, withdraw
	}
	return r, rest
}

// follow takes in what others have done to the Node and the mounts.
func (r record) follow(key string, f facts) record {
	needing := f.usage.Needing[key]
	value, present := f.node.Labels[key]
	// Another value stops a FUSE pod as a removal does.
	intact := present && (value == r.Value || len(needing) == 0 && !f.usage.InDoubt())

	switch {
	case r.State == unseen && present, r.State == removed && present && !r.mayBeLateAddition(key, f):
		r.become(set, f.now)
	case r.State == lost && intact && r.mayBeLateAddition(key, f) && len(r.Volumes) > 0:
		r.become(restored, f.now)
	// Otherwise it may be a late repair, and its suspects have yet to show whether that is needed.
	case r.State == lost && intact && !r.mayBeLateAddition(key, f):
		r.become(set, f.now)
	// Another client may have set it for a volume that nodeward has never seen, so nodeward must not withdraw it.
	case r.State == restored && intact && !r.lastSetByNodeward(key, f):
		r.become(set, f.now)
		r.Mounted = false
	case (r.State == set || r.State == restored) && !intact:
		r.become(lost, f.now)
		r.Suspects = []string{anyVolume}
	}

	switch r.State {
	case set:
		r.Value, r.Volumes, r.Mounted = value, r.users(key, f.usage), r.Mounted || len(needing) > 0
	case restored:
		r.Value, r.Volumes, r.Mounted = value, union(r.Volumes, needing), true
	case lost:
		r = r.whileLost(needing, f)
	}

	// A late addition that has arrived stays expected until it is found to be needed, or has been withdrawn.
	if f.now.After(r.AdditionUntil) && (r.State != removed && r.State != lost || !present) {
		r.AdditionUntil = time.Time{}
	}
	if r.RemovalAt != f.node.ResourceVersion {
		r.RemovalAt = ""
	}
	return r
}

// whileLost forgets the label once no volume that was mounted at its loss needs it, or may.
// Only those count, so that no later mount of a tenant's brings it back.
func (r record) whileLost(needing []string, f facts) record {
	atLoss := union(r.Volumes, r.Suspects)
	// After a repair that got no answer, the label may have been back and lost again, with nobody looking.
	if slices.Contains(r.Suspects, anyVolume) || r.expected() && len(r.Volumes) > 0 {
		atLoss = union(atLoss, needing, f.usage.Unread)
	}
	unread := func(pv string) bool { return f.usage.Blind() || slices.Contains(f.usage.Unread, pv) }
	r.Volumes, r.Suspects = filter(r.Volumes, unread), filter(atLoss, unread)
	// Fluid removes a label on purpose once it has deleted the volume, mounted or not.
	if overlap(needing, atLoss) && !r.allDeleted(needing, f) {
		r.Volumes = union(r.Volumes, needing)
	}
	if len(r.Volumes)+len(r.Suspects) == 0 {
		r.become(removed, f.now)
	}
	return r
}

// written takes in a change that the API server has committed: a driver's, or else a repair for those volumes.
func (r record) written(value *string, restoredFor []string, now time.Time) record {
	switch {
	case value == nil:
		r.become(removed, now)
	case len(restoredFor) == 0:
		r.become(set, now)
		r.Value, r.Mounted = *value, false
	default:
		r.become(restored, now)
		r.Value, r.Volumes = *value, union(r.Volumes, restoredFor)
	}
	return r
}

func (r *record) become(s state, now time.Time) {
	r.State, r.since, r.Suspects = s, now, nil
	if s == removed {
		r.Value, r.Volumes, r.Mounted = "", nil, false
	}
}

func (r record) expected() bool { return !r.AdditionUntil.IsZero() }

// mayBeLateAddition reports whether the label on the Node can come from a patch of nodeward's that got no answer.
func (r record) mayBeLateAddition(key string, f facts) bool {
	return r.expected() && r.lastSetByNodeward(key, f)
}

// dependents returns the PVs whose deletion decides the label's fate. A staged volume's id usually names one.
func (r record) dependents() []string {
	return union(r.Volumes, slices.Collect(maps.Keys(r.Staged)))
}

// users returns the mounted volumes that keep the label from being removed. One
// whose PV is gone, or cannot be read, counts if it was seen to need the label.
func (r record) users(key string, usage csi.Usage) []string {
	return union(usage.Needing[key], filter(r.Volumes, func(pv string) bool {
		volume, mounted := usage.Volumes[pv]
		return usage.Blind() || mounted && len(volume.Keys) == 0
	}))
}

// allDeleted ignores an answer from before the label's present state: the PVs may have been made anew since.
func (r record) allDeleted(volumes []string, f facts) bool {
	return len(volumes) > 0 && !f.asked.Before(r.since) && sets.New(f.deleted...).HasAll(volumes...)
}

// spent reports whether the record says nothing that the Node does not.
func (r record) spent() bool {
	return (r.State == unseen || r.State == removed) && len(r.Staged) == 0 && r.unanswered == unanswered{}
}

func union(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

func overlap(a, b []string) bool {
	return sets.New(a...).HasAny(b...)
}

func filter(list []string, keep func(string) bool) []string {
	return slices.DeleteFunc(slices.Clone(list), func(item string) bool { return !keep(item) })
}
