package writer

// step is the action that a label needs next. repair.go performs the steps.
type step int

const (
	stepNone step = iota
	// stepRestore puts the label back, unless a fresh read shows that all of its PVs are deleted.
	stepRestore
	// stepReport sends an Event that the label is missing, and that nodeward cannot tell whether a mount needs it.
	stepReport
	// stepPoll reads the PVs of a restored label, because the label must be removed once they are deleted.
	stepPoll
	// stepWithdraw removes the label from the Node, although no driver asks for that now.
	stepWithdraw
)

// nextStep returns what the label needs. The record must have been updated from the same facts.
func (r record) nextStep(key string, f facts) step {
	switch r.State {
	case stateLost:
		if r.isStillNeededBy(r.Volumes, key, f) {
			return stepRestore
		}
		if f.usage.Err != nil {
			return stepReport
		}
	case stateRestored:
		if !f.usage.TableVisible || !r.isUnused(key, f) {
			return stepNone
		}
		if r.areAllDeleted(r.dependentPVs(), f) {
			return stepWithdraw
		}
		return stepPoll
	case stateRemoved:
		// A removed label can be on the Node only because of a late addition.
		if f.isOnNode(key) && r.isUnused(key, f) {
			return stepWithdraw
		}
	}
	return stepNone
}
