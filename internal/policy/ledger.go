package policy

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// QuotaCure is the fix for a Node that has reached its maximum number of labels. Under Fluid's default cleanPolicy,
// maxLabels of those labels are idle.
const QuotaCure = "raise that annotation, or set cleanPolicy OnDemand in Fluid to remove idle labels"

// Ledger checks a series of requests against the restrictions of one Node. It checks each request as if the requests
// that it admitted earlier had been applied.
type Ledger struct {
	limits Restrictions
	owned  map[string]string
}

// Open starts a ledger from the state of node.
func (r Rules) Open(node *corev1.Node) *Ledger {
	return &Ledger{limits: r.Restrictions(node), owned: r.Owned(node.Labels)}
}

// Admit records all of the changes, or returns a Refusal and records none. The changes must have passed Rules.Check.
func (l *Ledger) Admit(changes Changes) error {
	var added []string
	count := len(l.owned)
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		_, present := l.owned[key]
		switch removal := changes[key] == nil; {
		case removal && present:
			count--
		case !removal && !present:
			count++
			added = append(added, key)
		}
	}
	if len(added) > 0 {
		if err := l.limits.admit(added, count); err != nil {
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

func (r Restrictions) admit(added []string, count int) error {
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
	if count > r.MaxLabels {
		return refuse(MaxLabels, added[0], "%s on this Node is %d, so %s cannot be added: "+QuotaCure,
			MaxLabelsAnnotation, r.MaxLabels, added[0])
	}
	return nil
}
