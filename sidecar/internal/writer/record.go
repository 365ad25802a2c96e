package writer

import (
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/sidecar/internal/mountusage"
)

// This file decides when a label is restored, withdrawn or forgotten. To withdraw a label is to remove it although no
// driver asks for that now. The file does no I/O: repair.go collects the facts, and schedules and performs the steps.

// state describes what last happened to a label.
type state string

const (
	// unseen means that no change of the label has been committed, and that the label has not been seen on the Node.
	unseen state = ""
	// set means that a driver has set the label, or that it was found on the Node.
	set state = "set"
	// lost means that another client removed the label while a volume that needs it was, or may have been, mounted.
	lost state = "lost"
	// restored means that the label is on the Node only because nodeward put it back.
	restored state = "restored"
	// removed means that a driver removed the label, or that it disappeared while no volume needed it.
	removed state = "removed"
)

// record is everything that is known about one label. It is saved before and after each patch that changes the label.
// Its slices and its map are replaced instead of modified, so a copy can be read without the lock.
type record struct {
	State state  `json:"state,omitempty"`
	Value string `json:"value,omitempty"`
	// Volumes are the PVs that were seen to need the label. A PV is dropped when it is unmounted, unless the label's
	// state is restored.
	Volumes []string `json:"volumes,omitempty"`
	// Suspects are the volumes that were mounted when the label was lost, and whose PVs have not been read yet.
	Suspects []string `json:"suspects,omitempty"`
	// Mounted is true if a mount has needed the label since a driver last set it. Until then the label is not reported
	// as idle, because its volume may be about to be mounted, or may be published by a symbolic link.
	Mounted bool `json:"mounted,omitempty"`
	// Staged has the IDs of the volumes that were staged through gRPC. The value is true if the driver was told that
	// staging succeeded.
	Staged map[string]bool `json:"staged,omitempty"`
	unanswered

	// since is when State was last set.
	since time.Time
	// addedSinceStart is true once this process has sent a patch that sets the label. It is not saved.
	addedSinceStart bool
}

// anyVolume stands in Suspects for all mounted volumes, until the mount table has been read.
const anyVolume = "*"

// unanswered describes the patches that got no answer, and may yet arrive.
type unanswered struct {
	// AdditionUntil is the time until which a patch that sets the label may still arrive.
	AdditionUntil time.Time `json:"additionUntil,omitzero"`
	// RemovalAt is the resource version that a removal was conditional on. The removal can apply only while the Node is
	// at that version.
	RemovalAt string `json:"removalAt,omitempty"`
}

// longestDelay is how long an unanswered patch is expected. It is well above the 15 minutes for which TCP retransmits.
const longestDelay = time.Hour

// facts are the current state of the Node and the mounts. The Node must be read before the mounts. Otherwise a volume
// could be mounted and its label removed between the two reads, and the label would look unused.
type facts struct {
	now   time.Time
	node  *corev1.Node
	usage mountusage.Usage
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

// deletions has the PVs that were found to be deleted, and the time at which those reads started.
type deletions struct {
	deleted []string
	asked   time.Time
}

// step is the action that a label needs next.
type step int

const (
	noStep step = iota
	// restore puts the label back, once its PVs have been read and at least one of them still exists.
	restore
	// report sends an Event that the label is missing, and that nodeward cannot tell whether a mount needs it.
	report
	// poll reads the PVs of a restored label, because the label must be removed once they are deleted.
	poll
	// withdraw removes the label from the Node.
	withdraw
)

// next brings the record up to date with the facts, and returns the label's next step.
func (r record) next(key string, f facts) (record, step) {
	r = r.follow(key, f)
	_, present := f.node.Labels[key]
	needing := f.usage.VolumesByLabel[key]
	unused := len(r.users(key, f.usage)) == 0 && !f.usage.IsUncertain()

	switch {
	case r.State == lost && overlap(needing, r.Volumes) && !r.allDeleted(needing, f):
		return r, restore
	case r.State == lost && f.usage.Err != nil:
		return r, report
	case r.State == restored && unused && f.usage.TableVisible && r.allDeleted(r.dependents(), f):
		return r, withdraw
	case r.State == restored && unused && f.usage.TableVisible:
		return r, poll
	case r.State == removed && present && unused:
		return r, withdraw
	}
	return r, noStep
}

// follow updates the record with the changes that others have made to the Node and the mounts.
func (r record) follow(key string, f facts) record {
	needing := f.usage.VolumesByLabel[key]
	value, present := f.node.Labels[key]
	// A changed value stops the FUSE pod just as a removal does, so it counts as a loss while the label is needed.
	intact := present && (value == r.Value || len(needing) == 0 && !f.usage.IsUncertain())

	switch {
	case r.State == unseen && present, r.State == removed && present && !r.mayBeLateAddition(key, f):
		r.become(set, f.now)
	case r.State == lost && intact && r.mayBeLateAddition(key, f) && len(r.Volumes) > 0:
		r.become(restored, f.now)
	// If the label may come from a late repair, it stays lost until its suspects show whether it is needed.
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
		r.Value = value
		r.Volumes = r.users(key, f.usage)
		r.Mounted = r.Mounted || len(needing) > 0
	case restored:
		r.Value = value
		r.Volumes = union(r.Volumes, needing)
		r.Mounted = true
	case lost:
		r = r.whileLost(needing, f)
	}

	// If a late addition has arrived, keep AdditionUntil until the label turns out to be needed or has been withdrawn.
	if f.now.After(r.AdditionUntil) && (r.State != removed && r.State != lost || !present) {
		r.AdditionUntil = time.Time{}
	}
	if r.RemovalAt != f.node.ResourceVersion {
		r.RemovalAt = ""
	}
	return r
}

// whileLost updates the record of a lost label. It forgets the label once none of the volumes that were mounted at the
// time of the loss can need it. Later mounts do not count, so that a tenant cannot bring the label back.
func (r record) whileLost(needing []string, f facts) record {
	atLoss := union(r.Volumes, r.Suspects)
	// After a repair that got no response, the label may have been restored and lost again without being seen.
	if slices.Contains(r.Suspects, anyVolume) || r.additionExpected() && len(r.Volumes) > 0 {
		atLoss = union(atLoss, needing, f.usage.UnreadPVs)
	}
	unread := func(pv string) bool { return f.usage.IsTableUnreadable() || slices.Contains(f.usage.UnreadPVs, pv) }
	r.Volumes = filter(r.Volumes, unread)
	r.Suspects = filter(atLoss, unread)
	// Fluid removes a label on purpose after it has deleted the PV, even if the volume is still mounted.
	if overlap(needing, atLoss) && !r.allDeleted(needing, f) {
		r.Volumes = union(r.Volumes, needing)
	}
	if len(r.Volumes)+len(r.Suspects) == 0 {
		r.become(removed, f.now)
	}
	return r
}

// written updates the record with a change that the API server has committed. restoredFor is empty for a driver's
// change. For a repair, it lists the volumes that needed the label.
func (r record) written(value *string, restoredFor []string, now time.Time) record {
	switch {
	case value == nil:
		r.become(removed, now)
	case len(restoredFor) == 0:
		r.become(set, now)
		r.Value = *value
		r.Mounted = false
	default:
		r.become(restored, now)
		r.Value = *value
		r.Volumes = union(r.Volumes, restoredFor)
	}
	return r
}

func (r *record) become(s state, now time.Time) {
	r.State = s
	r.since = now
	r.Suspects = nil
	if s == removed {
		r.Value = ""
		r.Volumes = nil
		r.Mounted = false
	}
}

func (r record) additionExpected() bool { return !r.AdditionUntil.IsZero() }

// mayBeLateAddition reports whether the label on the Node can come from a patch of nodeward's that got no answer.
func (r record) mayBeLateAddition(key string, f facts) bool {
	return r.additionExpected() && r.lastSetByNodeward(key, f)
}

// dependents returns the PVs that must all be deleted before a restored label is withdrawn. The ID of a staged volume
// is usually the name of its PV.
func (r record) dependents() []string {
	return union(r.Volumes, slices.Collect(maps.Keys(r.Staged)))
}

// users returns the mounted volumes that prevent the removal of the label. A volume whose PV is deleted or cannot be
// read counts if it was seen to need the label earlier.
func (r record) users(key string, usage mountusage.Usage) []string {
	return union(usage.VolumesByLabel[key], filter(r.Volumes, func(pv string) bool {
		volume, mounted := usage.Volumes[pv]
		return usage.IsTableUnreadable() || mounted && len(volume.Keys) == 0
	}))
}

// allDeleted reports whether all of the PVs are deleted. It ignores reads from before the label's current state,
// because the PVs may have been created again since.
func (r record) allDeleted(volumes []string, f facts) bool {
	return len(volumes) > 0 && !f.asked.Before(r.since) && sets.New(f.deleted...).HasAll(volumes...)
}

// isRedundant reports whether the record can be dropped, because it has no information that the Node lacks.
func (r record) isRedundant() bool {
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
