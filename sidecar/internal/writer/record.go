package writer

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/sidecar/internal/mountusage"
)

// This file has the states of a label and the transitions between them, which DESIGN.md shows as a table. The file does
// no I/O. A method never changes its record, and returns a changed copy instead.

// state describes what last happened to a label. The values are stored in labels.json, and must not change.
type state string

const (
	// stateUnseen means that no change of the label has been committed, and that the label has not been seen on the
	// Node.
	stateUnseen state = ""
	// stateSet means that a driver has set the label, or that it was found on the Node.
	stateSet state = "set"
	// stateLost means that another client removed the label while a volume that needs it was, or may have been,
	// mounted.
	stateLost state = "lost"
	// stateRestored means that the label is on the Node only because nodeward put it back.
	stateRestored state = "restored"
	// stateRemoved means that a driver or nodeward removed the label, or that it disappeared while no volume needed it.
	stateRemoved state = "removed"
)

// record is everything that is known about one label. It is saved before and after each patch that changes the label.
// Its slices and its map are replaced instead of modified, so a copy can be read without the lock.
type record struct {
	State state `json:"state,omitempty"`
	// Value is the value that the label has, or had before it was lost.
	Value string `json:"value,omitempty"`
	// Volumes are the PVs that were seen to need the label. A PV is dropped when it is unmounted, unless the label's
	// state is restored.
	Volumes []string `json:"volumes,omitempty"`
	// UnreadAtLoss are the volumes that were mounted when the label was lost, and whose PVs have not been read yet.
	UnreadAtLoss []string `json:"suspects,omitempty"`
	// WasMounted is true if a mount has needed the label since a driver last set it. Until then the label is not
	// reported as idle, because its volume may be about to be mounted, or may be published by a symbolic link.
	WasMounted bool `json:"mounted,omitempty"`
	// Staged has the IDs of the volumes that were staged through gRPC. The value is true if the driver was told that
	// staging succeeded.
	Staged map[string]bool `json:"staged,omitempty"`
	unanswered

	// stateSince is when State was last set. It is not saved.
	stateSince time.Time
	// addedSinceStart is true once this process has sent a patch that sets the label. It is not saved.
	addedSinceStart bool
}

// allMountedVolumes is an entry of UnreadAtLoss that stands for every mounted volume, until the mount table is read.
const allMountedVolumes = "*"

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

// marks are the saved fields of a record that an attempt changes before it sends its patch, in case no answer comes.
// Once an answer has come, the attempt puts the earlier marks back. It cannot simply clear them, because an older patch
// may still be unanswered. Nor can it put the whole record back, because the repairer may have updated the rest.
type marks struct {
	unanswered unanswered
	staged     map[string]bool
}

func (r record) marks() marks {
	return marks{unanswered: r.unanswered, staged: r.Staged}
}

func (r record) withMarks(m marks) record {
	r.unanswered = m.unanswered
	r.Staged = m.staged
	return r
}

// withStaged returns the record with the volume added to the staged volumes that need the label.
func (r record) withStaged(volumeID string, acknowledged bool) record {
	staged := map[string]bool{}
	maps.Copy(staged, r.Staged)
	staged[volumeID] = staged[volumeID] || acknowledged
	r.Staged = staged
	return r
}

func (r record) withoutStaged(volumeID string) record {
	r.Staged = maps.Clone(r.Staged)
	delete(r.Staged, volumeID)
	return r
}

func (r record) stagedIDs() []string {
	return slices.Collect(maps.Keys(r.Staged))
}

// inState returns the record in a new state. Every transition goes through this method.
func (r record) inState(next state, now time.Time) record {
	r.State = next
	r.stateSince = now
	r.UnreadAtLoss = nil
	switch next {
	case stateLost:
		r.UnreadAtLoss = []string{allMountedVolumes}
	case stateRemoved:
		r.Value = ""
		r.Volumes = nil
		r.WasMounted = false
	}
	return r
}

// afterDriverSet returns the record after the API server has committed a driver's call that sets the label.
func (r record) afterDriverSet(value string, now time.Time) record {
	r = r.inState(stateSet, now)
	r.Value = value
	r.WasMounted = false
	return r
}

// afterRestore returns the record after the API server has committed a repair that sets the label for the volumes.
func (r record) afterRestore(value string, volumes []string, now time.Time) record {
	r = r.inState(stateRestored, now)
	r.Value = value
	r.Volumes = union(r.Volumes, volumes)
	return r
}

// updatedFrom returns the record after the changes that others have made to the Node and the mounts.
func (r record) updatedFrom(key string, f facts) record {
	r = r.followNode(key, f)
	r = r.followMounts(key, f)
	return r.expireUnanswered(key, f)
}

// followNode changes the state if the label has appeared on the Node, or disappeared from it.
func (r record) followNode(key string, f facts) record {
	switch r.State {
	case stateUnseen:
		if f.isOnNode(key) {
			return r.inState(stateSet, f.now)
		}
	case stateSet:
		if !r.isIntact(key, f) {
			return r.inState(stateLost, f.now)
		}
	case stateLost:
		if r.isIntact(key, f) {
			return r.afterReappearing(key, f)
		}
	case stateRestored:
		if !r.isIntact(key, f) {
			return r.inState(stateLost, f.now)
		}
		if !r.wasLastSetByNodeward(key, f) {
			// Another client may have set the label for a volume that nodeward has never seen, so nodeward must not
			// withdraw the label.
			r.WasMounted = false
			return r.inState(stateSet, f.now)
		}
	case stateRemoved:
		// After a late addition the state stays removed, so that the label is withdrawn.
		if f.isOnNode(key) && !r.mayBeLateAddition(key, f) {
			return r.inState(stateSet, f.now)
		}
	}
	return r
}

// afterReappearing returns the record of a lost label that is back on the Node, although no repair has succeeded.
func (r record) afterReappearing(key string, f facts) record {
	if !r.mayBeLateAddition(key, f) {
		return r.inState(stateSet, f.now)
	}
	if len(r.Volumes) > 0 {
		return r.inState(stateRestored, f.now)
	}
	// The label may come from a late repair. It stays lost until the unread PVs show whether a volume needs it.
	return r
}

// followMounts updates the label's value, and the volumes that need the label.
func (r record) followMounts(key string, f facts) record {
	switch r.State {
	case stateSet:
		r.Value = f.node.Labels[key]
		r.Volumes = r.mountedUsers(key, f.usage)
		r.WasMounted = r.WasMounted || len(f.mountsNeeding(key)) > 0
	case stateRestored:
		r.Value = f.node.Labels[key]
		r.Volumes = union(r.Volumes, f.mountsNeeding(key))
		r.WasMounted = true
	case stateLost:
		r = r.followMountsWhileLost(key, f)
	}
	return r
}

// followMountsWhileLost forgets a lost label once none of the volumes that were mounted at the time of the loss can
// need it. Later mounts do not count, so that a tenant cannot bring the label back.
func (r record) followMountsWhileLost(key string, f facts) record {
	mountedAtLoss := r.mountedAtLoss(key, f)
	isUnread := func(pv string) bool {
		return f.usage.IsTableUnreadable() || slices.Contains(f.usage.UnreadPVs, pv)
	}
	// A volume stays in the record while nothing can be said about it, or while the label is known to be needed.
	r.Volumes = filter(r.Volumes, isUnread)
	r.UnreadAtLoss = filter(mountedAtLoss, isUnread)
	if r.isStillNeededBy(mountedAtLoss, key, f) {
		r.Volumes = union(r.Volumes, f.mountsNeeding(key))
	}
	if len(r.Volumes) == 0 && len(r.UnreadAtLoss) == 0 {
		return r.inState(stateRemoved, f.now)
	}
	return r
}

// mountedAtLoss returns the volumes that were mounted when the label was lost, and that may need the label.
func (r record) mountedAtLoss(key string, f facts) []string {
	volumes := union(r.Volumes, r.UnreadAtLoss)
	isFirstScanSinceLoss := slices.Contains(r.UnreadAtLoss, allMountedVolumes)
	// After a repair that got no answer, the label may have been restored and lost again without being seen.
	mayBeLostAgain := r.expectsAddition() && len(r.Volumes) > 0
	if isFirstScanSinceLoss || mayBeLostAgain {
		return union(volumes, f.mountsNeeding(key), f.usage.UnreadPVs)
	}
	return volumes
}

// expireUnanswered forgets the unanswered patches that can no longer arrive.
func (r record) expireUnanswered(key string, f facts) record {
	// If a late addition has arrived, keep AdditionUntil until the label turns out to be needed or has been withdrawn.
	lateAdditionHasArrived := f.isOnNode(key) && (r.State == stateRemoved || r.State == stateLost)
	if f.now.After(r.AdditionUntil) && !lateAdditionHasArrived {
		r.AdditionUntil = time.Time{}
	}
	if r.RemovalAt != f.node.ResourceVersion {
		r.RemovalAt = ""
	}
	return r
}

// isIntact reports whether the label is on the Node, with a value that serves the mounts. A changed value stops the
// FUSE pod just as a removal does, so it counts as a loss while a mount needs the label or may need it.
func (r record) isIntact(key string, f facts) bool {
	if !f.isOnNode(key) {
		return false
	}
	mayBeNeeded := len(f.mountsNeeding(key)) > 0 || f.usage.IsUncertain()
	return f.node.Labels[key] == r.Value || !mayBeNeeded
}

// isUnused reports whether no mounted volume needs the label, and no pending read could change that.
func (r record) isUnused(key string, f facts) bool {
	return len(r.mountedUsers(key, f.usage)) == 0 && !f.usage.IsUncertain()
}

// isStillNeededBy reports whether one of the volumes is mounted and needs the label. The label does not count as needed
// if the PVs of all its mounts are deleted. Fluid removes a label on purpose after it has deleted the PV, even if the
// volume is still mounted.
func (r record) isStillNeededBy(volumes []string, key string, f facts) bool {
	needing := f.mountsNeeding(key)
	return overlap(needing, volumes) && !r.areAllDeleted(needing, f)
}

// expectsAddition is true until expireUnanswered has cleared the deadline, which may be some time after it has passed.
func (r record) expectsAddition() bool { return !r.AdditionUntil.IsZero() }

// mayBeLateAddition reports whether the label on the Node can come from a patch of nodeward's that got no answer.
func (r record) mayBeLateAddition(key string, f facts) bool {
	return r.expectsAddition() && r.wasLastSetByNodeward(key, f)
}

// areAllDeleted reports whether the facts show that all of the PVs are deleted.
func (r record) areAllDeleted(pvs []string, f facts) bool {
	return len(pvs) > 0 && r.isCurrent(f.deletedPVs) && sets.New(f.deletedPVs.names...).HasAll(pvs...)
}

// isCurrent reports whether the PVs were read after the label entered its state. An earlier read does not count,
// because the PVs may have been created again since.
func (r record) isCurrent(deleted deletedPVs) bool {
	return !deleted.readAt.Before(r.stateSince)
}

// mountedUsers returns the mounted volumes that prevent the removal of the label. A volume whose PV is deleted or
// cannot be read counts if it was seen to need the label earlier.
func (r record) mountedUsers(key string, usage mountusage.Usage) []string {
	mayStillNeedLabel := func(pv string) bool {
		volume, isMounted := usage.Volumes[pv]
		isMountedWithUnknownLabels := isMounted && len(volume.Keys) == 0
		return isMountedWithUnknownLabels || usage.IsTableUnreadable()
	}
	return union(usage.VolumesByLabel[key], filter(r.Volumes, mayStillNeedLabel))
}

// dependentPVs returns the PVs that must all be deleted before a restored label is withdrawn. The ID of a staged volume
// is usually the name of its PV. If it is not, no such PV exists, so that ID does not delay the withdrawal.
func (r record) dependentPVs() []string {
	return union(r.Volumes, r.stagedIDs())
}
