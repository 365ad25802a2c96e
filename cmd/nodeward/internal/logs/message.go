package logs

import (
	"bytes"
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/nodeward/nodeward/internal/policy"
)

// Message is a warning or a denial from one of nodeward's policies, as a client receives it.
type Message struct {
	Rule string
	// Username is empty if the message names no service account.
	Username string
	// IsDenial is false for a warning.
	IsDenial bool
	// IsAboutObjects is true if the message comes from the policy for objects other than Nodes.
	IsAboutObjects bool
	// Refused are the changes that the values do not allow, if the rule lists them. Reserved are those of them
	// that concern the driver's labels, or the labels that pools select on.
	Refused, Reserved []string
	// IsTruncated is true if the request may have had more refused changes.
	IsTruncated bool
	// Source is the value that would allow the changes, such as agents.tuner.allow, unlisted or driver.labels.
	Source string
}

var (
	// usernameText requires another character after the name, because the name may otherwise have been truncated.
	usernameText = regexp.MustCompile(`(system:serviceaccount:[-a-z0-9]{1,63}:[-a-z0-9.]{1,253})[^-a-z0-9.]`)
	// refusalText matches the policy's variable `refusal`. The words around the source are either those of the
	// current chart, or those of release 0.2.0, which users' logs still contain.
	refusalText = regexp.MustCompile(` may not change: (.*?)(?:, and \d+ more)? \((\d+) in all\); ` +
		`(?:this service account is restricted by (.*?) in nodeward's Helm values|.*? see (.*) in the values)`)
	auditPolicyName = regexp.MustCompile(`nodeward[-a-z0-9]*-audit['/]`)
)

func parseMessages(text []byte) (messages []Message) {
	if !bytes.Contains(text, []byte(policy.MessagePrefix)) {
		return nil
	}
	for _, found := range policy.FindMessages(string(text)) {
		name := strings.TrimSuffix(found.Policy, "-audit")
		m := Message{Rule: string(found.Rule), IsDenial: found.IsDenial}
		m.IsAboutObjects = strings.HasSuffix(name, "-objects") || strings.HasSuffix(name, "-pod-deletion")
		m.readDetails(found.Text)
		messages = append(messages, m)
	}
	return messages
}

// readDetails takes the text that follows the rule's name.
func (m *Message) readDetails(text string) {
	if name := usernameText.FindStringSubmatch(text); name != nil {
		m.Username = name[1]
	}
	refusal := refusalText.FindStringSubmatch(text)
	if refusal == nil {
		m.IsTruncated = strings.Contains(text, " may not change: ")
		return
	}
	listed := refusal[1]
	total := refusal[2]
	for change := range strings.SplitSeq(listed, ", ") {
		change, isReserved := strings.CutSuffix(change, " (reserved)")
		m.Refused = append(m.Refused, change)
		if isReserved {
			m.Reserved = append(m.Reserved, change)
		}
	}
	m.IsTruncated = total != strconv.Itoa(len(m.Refused))
	m.Source = cmp.Or(refusal[3], refusal[4])
}

// isFragment reports whether the text has a part of a message: its start, or the name of an auditing policy.
func isFragment(text []byte) bool {
	if !bytes.Contains(text, []byte("nodeward")) {
		return false
	}
	return policy.RuleIn(string(text)) != "" || auditPolicyName.Match(text)
}

// visitTruncated tells the visitor which service account a truncated record is about, if the record shows that.
func visitTruncated(visitor Visitor, record []byte) {
	if name := usernameText.FindSubmatch(record); name != nil {
		visitor.TruncatedRecord(string(name[1]))
	}
}
