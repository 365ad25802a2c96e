package writer

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeward/nodeward/internal/policy"
)

// This file has the checks of the model test. The numbers in their messages refer to the five statements under "Labels
// that mounts depend on" in docs/concepts.md.

// expectation is what the promises require of a label.
type expectation int

const (
	// mayBeEither means that the promises allow the label to be present or absent.
	mayBeEither expectation = iota
	// mustBePresentWhileMounted means that the label must be on the Node while one of its volumes is mounted.
	mustBePresentWhileMounted
	// mustNotBeAdded means that nodeward must not send a patch that sets the label.
	mustNotBeAdded
	// mustBeAbsent means the same as mustNotBeAdded. In addition, the label must not stay if a late patch sets it.
	mustBeAbsent
)

func (e expectation) forbidsAddition() bool {
	return e == mustNotBeAdded || e == mustBeAbsent
}

func (m *model) violate(d *dataset, promise string) {
	m.violations = append(m.violations, d.key+": "+promise)
	m.logf("BROKEN PROMISE: %s: %s", d.key, promise)
}

// mountTimes returns when each of the dataset's mounts was made. It includes only the PVs for which counts is true.
func (m *model) mountTimes(d *dataset, counts func(pv string) bool) (times []time.Time) {
	for mount, madeAt := range m.mounts {
		belongsToDataset := mount.Volume == d.pv || mount.Volume == d.referencePV
		if belongsToDataset && counts(mount.Volume) {
			times = append(times, madeAt)
		}
	}
	return times
}

func (m *model) hasMount(d *dataset, counts func(pv string) bool) bool {
	return len(m.mountTimes(d, counts)) > 0
}

func anyPV(string) bool { return true }

func (m *model) isExistingPV(name string) bool { return m.pvs[name] != nil }

// isLivePV reports whether the PV, and the PV to which its handle refers, both exist and are not terminating.
func (m *model) isLivePV(name string) bool {
	isLive := func(name string) bool { return m.isExistingPV(name) && m.pvs[name].DeletionTimestamp == nil }
	return isLive(name) && isLive(m.pvs[name].Spec.CSI.VolumeHandle)
}

// updateExpectations runs after each change of the Node, the mounts or the PVs.
func (m *model) updateExpectations() {
	for _, d := range m.datasets {
		isPresent := m.hasLabel(d.key)
		if !isPresent {
			d.setDirectly = false
			d.setAcknowledged = false
			d.onlyRestored = false
		}
		if isPresent && d.expected == mustNotBeAdded {
			// A late patch has set the label, for a call that was never acknowledged.
			d.expected = mayBeEither
		}
		if d.expected == mustBePresentWhileMounted && m.sidecarMayForget(d) {
			d.expected = mayBeEither
		}
	}
}

// sidecarMayForget reports whether the sidecar can see the label missing while no live volume needs it. The sidecar's
// view may be behind, so every version of the Node from the one in that view counts.
func (m *model) sidecarMayForget(d *dataset) bool {
	if m.hasMount(d, m.isLivePV) {
		return false
	}
	from := 0
	if seen, _ := m.sidecar.config.View.Current(); seen != nil {
		from = slices.IndexFunc(m.nodeVersions, func(node *corev1.Node) bool {
			return node.ResourceVersion == seen.ResourceVersion
		})
	}
	return slices.ContainsFunc(m.nodeVersions[from:], func(node *corev1.Node) bool { return node.Labels[d.key] == "" })
}

// checkPatch checks a patch when the sidecar sends it. The function that it returns checks the patch again when the API
// server applies it, which may be much later.
func (m *model) checkPatch(changes policy.Changes) (beforeApply func()) {
	sentAt := time.Now()
	var repairs, removals []*dataset
	for _, d := range m.datasets {
		value, isChanged := changes[d.key]
		if !isChanged {
			continue
		}
		if value == nil {
			m.checkSentRemoval(d)
			removals = append(removals, d)
			continue
		}
		// An addition is a repair if no call of the driver explains it.
		isRepair := sentAt.After(d.setCallEnd)
		m.checkSentAddition(d, isRepair)
		if isRepair {
			repairs = append(repairs, d)
		}
	}
	return func() {
		for _, d := range repairs {
			m.noteAppliedRepair(d, sentAt)
		}
		for _, d := range removals {
			m.checkAppliedRemoval(d)
		}
	}
}

func (m *model) checkSentAddition(d *dataset, isRepair bool) {
	if d.expected.forbidsAddition() {
		m.violate(d, "2 and 4: the label was set although it had been removed or forgotten")
	}
	// The sidecar cannot be expected to know of an unmount in the same instant.
	isKnownToBeUnmounted := !m.hasMount(d, anyPV) && time.Now().After(d.mountsChangedAt)
	if isRepair && isKnownToBeUnmounted {
		m.violate(d, "2 and 4: the label was restored with nothing mounted")
	}
}

func (m *model) checkSentRemoval(d *dataset) {
	// The sidecar cannot be expected to know of a mount in the same instant.
	isEarlier := func(madeAt time.Time) bool { return madeAt.Before(time.Now()) }
	if slices.ContainsFunc(m.mountTimes(d, m.isExistingPV), isEarlier) {
		m.violate(d, "3: the label's removal was sent while its volume was mounted")
	}
}

func (m *model) noteAppliedRepair(d *dataset, sentAt time.Time) {
	// If the driver has set the label since the repair was sent, a sidecar that missed the label's loss cannot tell
	// whether the label comes from the driver or from the repair.
	driverHasSetIt := !sentAt.After(d.setCallEnd) || d.setAcknowledged
	if !m.hasLabel(d.key) && !driverHasSetIt && d.expected != mustBeAbsent {
		d.onlyRestored = true
	}
}

func (m *model) checkAppliedRemoval(d *dataset) {
	if d.setAcknowledged {
		m.violate(d, "nodeward removed the label after it had told the driver that the label was set")
	}
	if d.setDirectly {
		m.violate(d, "3: nodeward removed the label although another client was the last to set it")
	}
}

// checkAtRest checks what must be true once the faults have ended, and every backoff has passed.
func (m *model) checkAtRest(labels []Label, counts Counts) {
	missing := 0
	for _, d := range m.datasets {
		isPresent := m.hasLabel(d.key)
		isMounted := m.hasMount(d, anyPV)
		isNeeded := d.expected == mustBePresentWhileMounted && m.hasMount(d, m.isLivePV)
		isInUse := m.hasMount(d, m.isExistingPV) || d.isLinked
		isCalledIdle := slices.ContainsFunc(labels, func(l Label) bool { return l.Key == d.key && l.Idle })
		switch {
		case isNeeded && !isPresent:
			missing++
			if !m.isForbiddenAndReported(d) || counts.Missing < missing {
				m.violate(d, "1: the label of a mounted volume is missing, with no restriction or with no report")
			}
		case d.expected == mustBeAbsent && isPresent && !isMounted:
			m.violate(d, "2: the label is back after its removal")
		case d.onlyRestored && !isMounted && !m.isLivePV(d.pv):
			m.violate(d, "3: the restored label has outlived its volumes")
		case isCalledIdle && isInUse:
			m.violate(d, "5: the label is called idle while it is in use")
		case d.expected == mayBeEither && !isPresent && !isMounted:
			// By now the sidecar must have forgotten the label.
			d.expected = mustNotBeAdded
		}
	}
}

// isForbiddenAndReported reports whether the Node's restrictions forbid the label, and an Event has said that the label
// cannot be restored.
func (m *model) isForbiddenAndReported(d *dataset) bool {
	isForbidden := m.admit(policy.Changes{d.key: new("true")}) != nil
	isReported := slices.ContainsFunc(m.events, func(event string) bool {
		return strings.HasPrefix(event, "LabelNotRestored: Cannot restore label "+d.key)
	})
	return isForbidden && isReported
}
