package learn

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/logs"
	"github.com/nodeward/nodeward/internal/policy"
)

// evidence is what the logs show about one service account. It does not depend on the user's values.
type evidence struct {
	// entry is how the installed values listed the service account at entryTime, the time of its newest request.
	entry     logs.Entry
	entryTime time.Time

	// changes counts the changes that the service account made to a Node.
	changes map[change]int
	// hasAuditedWrite is true if the audit log shows a change to its own Node. Unlike a warning, an audit event lists
	// every key that changed, and not only the refused ones.
	hasAuditedWrite bool
	// actedBeyondOwnNode is true if the service account sent a request for another Node, or one to create or delete a
	// Node. Such a request counts even if it failed.
	actedBeyondOwnNode bool
	// hasUnattributedWarnings is true if a warning shows a write that was not to its own Node. Each rule warns
	// separately, so the keys in the other warnings may then belong to that write.
	hasUnattributedWarnings bool

	// restrictedWrites and unrestrictedWrites count its successful writes to objects other than Nodes, by whether
	// its `objects` has an entry for the resource.
	restrictedWrites, unrestrictedWrites objectWrites

	problems problems
	// hasFindings is true if the service account did something that the user should see, even if there is nothing to
	// learn from it.
	hasFindings bool
}

// change is one change to a Node, with what the policy said about it.
type change struct {
	// description is the policy's, such as "label example.com/a" or "field spec.unschedulable".
	description string
	// isRefused is true if the installed values and profile did not allow the change.
	isRefused bool
	// isReserved is true for one of the CSI driver's labels, and for a label that selects a pool. Only
	// the policy can tell that. A key can also be reserved by its domain, which chart.List.IsReserved tells.
	isReserved bool
	// isFromWarning is false if the change comes from the audit log.
	isFromWarning bool
}

// maxDescriptionLength is longer than the description of any valid change.
const maxDescriptionLength = 400

// detached returns a copy that does not keep the whole log record in memory.
func (c change) detached() change {
	c.description = strings.Clone(c.description)
	return c
}

func changesOf(all, refused, reserved []string, isFromWarning bool) (changes []change) {
	for _, description := range all {
		changes = append(changes, change{
			description:   description[:min(len(description), maxDescriptionLength)],
			isRefused:     slices.Contains(refused, description),
			isReserved:    slices.Contains(reserved, description),
			isFromWarning: isFromWarning,
		})
	}
	return changes
}

func newEvidence() *evidence {
	return &evidence{
		changes:            map[change]int{},
		restrictedWrites:   objectWrites{},
		unrestrictedWrites: objectWrites{},
		problems:           problems{},
	}
}

// addEvent takes an event that has an Audit. It returns the changes to the service account's own Node.
func (e *evidence) addEvent(event logs.Event) []change {
	audit := event.Audit
	if audit.Resource != "" {
		e.addObjectWrite(event)
		return nil
	}
	// Cloud providers export the newest event first.
	if !event.Time.Before(e.entryTime) {
		e.entry = audit.Entry
		e.entryTime = event.Time
	}
	isUpdate := slices.Contains([]string{"", "UPDATE", "UPDATE status"}, audit.Operation)
	switch {
	case !isUpdate:
		e.problems.add("a request that is not an update of a Node or its status", audit.Operation)
		e.actedBeyondOwnNode = true
	case audit.TokenNode == "":
		e.problems.add("a write with a token that is not bound to a node", "to "+audit.Target)
	case audit.TokenNode != audit.Target:
		e.problems.add("a write to another Node", fmt.Sprintf("from %s to %s", audit.TokenNode, audit.Target))
		e.actedBeyondOwnNode = true
	case event.Failed:
		return nil // A request that failed has changed nothing.
	case audit.IsTruncated:
		// If the list of reserved labels is incomplete, a reserved label could pass for an ordinary one.
		e.problems.add("a write whose list of changes the API server truncated at 10 KiB", "")
	default:
		return e.addOwnNodeWrite(audit)
	}
	return nil
}

func (e *evidence) addOwnNodeWrite(audit *logs.Audit) []change {
	if audit.ReordersTaints {
		e.problems.add("a change to the order of taints, which the policy always denies", "")
	} else if audit.FailedRule != "" && !isAboutKeys(policy.Rule(audit.FailedRule)) {
		e.problems.add("a write that the rule "+audit.FailedRule+" would deny", "")
	}
	if audit.UsesServerSideApply {
		e.problems.add("server-side apply, which the policy denies", "")
	}
	if len(audit.Changes) > 0 {
		e.hasAuditedWrite = true
	}
	return changesOf(audit.Changes, audit.Refused, audit.Reserved, false)
}

// isAboutKeys reports whether adding to an agent's `allow` can satisfy the rule.
func isAboutKeys(rule policy.Rule) bool {
	switch rule {
	case policy.Spec, policy.Annotations, policy.Metadata, policy.LabelKey, policy.Status:
		return true
	}
	return false
}

func (e *evidence) addObjectWrite(event logs.Event) {
	audit := event.Audit
	e.hasFindings = true
	switch {
	case audit.FailedRule != "":
		what := fmt.Sprintf("a write of %.300s that the rule %s would deny", audit.Resource, audit.FailedRule)
		e.problems.add(what, strings.TrimSpace(audit.Operation+" "+audit.Target))
	case event.Failed:
		return // A request that failed has changed nothing.
	case audit.HasEntry:
		e.restrictedWrites.add(audit.Resource)
	default:
		e.unrestrictedWrites.add(audit.Resource)
	}
}

// addMessage returns the changes that a warning lists. A denial is only reported, because the policy may have
// stopped an attacker.
func (e *evidence) addMessage(m logs.Message) []change {
	e.addSource(m.Source)
	listsChanges := len(m.Refused) > 0 || m.IsTruncated
	switch {
	case m.IsDenial:
		e.report("a write that the rule "+m.Rule+" has denied", strings.Join(m.Refused, ", "))
	case m.IsAboutObjects:
		e.report("a write of another object that the rule "+m.Rule+" would deny", strings.Join(m.Refused, ", "))
	case !listsChanges:
		e.report("a write that the rule "+m.Rule+" would deny", "")
		switch policy.Rule(m.Rule) {
		case policy.OwnNode:
			e.actedBeyondOwnNode = true
			e.hasUnattributedWarnings = true
		case policy.NodeClaim:
			e.hasUnattributedWarnings = true
		}
	default:
		if m.IsTruncated {
			e.report("the end of a warning that was truncated; apply what was learned and let the agent write again, "+
				"or use the audit log", "")
		}
		return changesOf(m.Refused, m.Refused, m.Reserved, true)
	}
	return nil
}

// report adds a problem that the user should see even if nothing else is learned.
func (e *evidence) report(what, example string) {
	e.problems.add(what, example)
	e.hasFindings = true
}

// addSource takes the value that a message says restricts the service account, such as agents.tuner.allow. If the audit
// log has shown the agent's entry already, that entry stays, because it says more.
func (e *evidence) addSource(source string) {
	key, isAgent := strings.CutPrefix(source, "agents.")
	switch {
	case source == "driver.labels":
		e.entry.IsDriver = true
	case source == "unlisted":
		e.entry.IsUnlisted = true
	case isAgent && e.entryTime.IsZero():
		key, hasAllow := strings.CutSuffix(key, ".allow")
		e.entry.Key = key
		if hasAllow {
			// A warning shows only that the entry has some keys. This stands in for them, so that a draft which would
			// lose them is refused, with these words in the error.
			e.entry.Allow = []string{"keys that a warning does not show"}
		}
	}
}

// ownNodeChanges returns the changes that are known to have been made to the service account's own Node, in order.
func (e *evidence) ownNodeChanges() (changes []change) {
	for c := range e.changes {
		if !c.isFromWarning || !e.hasUnattributedWarnings {
			changes = append(changes, c)
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return strings.Compare(a.description, b.description) })
	return changes
}
