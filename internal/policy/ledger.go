package policy

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// MaxLabelsFix is the fix for a Node that has reached its maximum number of labels. Under Fluid's default cleanPolicy,
// a label stays after its volume is unmounted, so many of those labels may be idle.
const MaxLabelsFix = "raise that annotation, or set cleanPolicy OnDemand in Fluid to remove idle labels"

// Ledger checks a series of requests against the restrictions of one Node. It checks each request as if the requests
// that it admitted earlier had been applied.
type Ledger struct {
	limits Restrictions
	// owned has the driver's labels that the Node would have after the admitted requests.
	owned map[string]string
}

// Open starts a ledger from the state of node.
func (r Rules) Open(node *corev1.Node) *Ledger {
	return &Ledger{limits: r.Restrictions(node), owned: r.Owned(node.Labels)}
}

// Admit records all of the changes, or returns a Refusal and records none. The changes must have passed Rules.Check.
func (l *Ledger) Admit(changes Changes) error {
	var added []string
	countAfter := len(l.owned)
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		_, isPresent := l.owned[key]
		isRemoval := changes[key] == nil
		switch {
		case isRemoval && isPresent:
			countAfter--
		case !isRemoval && !isPresent:
			countAfter++
			added = append(added, key)
		}
	}
	// The restrictions apply only to additions, so a Node that is over its limit can still remove labels.
	if len(added) > 0 {
		if err := l.limits.checkAdditions(added, countAfter); err != nil {
			return err
		}
	}
	for key, value := range changes {
		if value == nil {
			delete(l.owned, key)
		} else {
			l.owned[key] = *value
		}
	}
	return nil
}

// checkAdditions returns a Refusal if the labels may not be added. countAfter is how many of the driver's labels the
// Node would then have.
func (r Restrictions) checkAdditions(added []string, countAfter int) error {
	if r.Unreadable != nil {
		return r.Unreadable
	}
	for _, key := range added {
		if !r.allows(key) {
			return refuse(AllowedLabels, key, "%s on this Node does not allow %s. "+
				"Add the label to that annotation or, if the Node has none, to the chart's restrictions",
				AllowedLabelsAnnotation, key)
		}
	}
	if countAfter > r.MaxLabels {
		return refuse(MaxLabels, added[0], "%s on this Node is %d, so %s cannot be added: "+MaxLabelsFix,
			MaxLabelsAnnotation, r.MaxLabels, added[0])
	}
	return nil
}
