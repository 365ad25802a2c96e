package learn

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
)

// message is a warning or a denial of one of the chart's policies, as a client gets it.
type message struct {
	rule, username string
	// denied is set unless it is only a warning.
	denied, ofObjects bool
	// changes are the refused ones, if the rule lists them. cut is set if there may be more.
	changes []string
	cut     bool
	// source is the value that would allow them, such as agents.tuner.allow.
	source string
}

var (
	messageText = regexp.MustCompile(`^'([^']+)' with binding '[^']+'( denied request)?: nodeward/([a-z-]+): (.*)`)
	// Something must follow, or the name may have been cut.
	usernameText = regexp.MustCompile(`(system:serviceaccount:[-a-z0-9]{1,63}:[-a-z0-9.]{1,253})[^-a-z0-9.]`)
	// refusalText is the policy's variable `refusal`.
	refusalText = regexp.MustCompile(` may not change: (.*?)(, and \d+ more)? \((\d+) in all\); .*? see (.*) in the values`)
)

// parseMessages finds each in the text, since some clients log a request's warnings on one line.
func parseMessages(text []byte) (messages []message) {
	if !bytes.Contains(text, []byte("nodeward/")) {
		return nil
	}
	for part := range strings.SplitSeq(string(text), "ValidatingAdmissionPolicy ") {
		if match := messageText.FindStringSubmatch(part); match != nil {
			messages = append(messages, messageOf(match))
		}
	}
	return messages
}

func messageOf(match []string) (m message) {
	m = message{rule: match[3], denied: match[2] != "", ofObjects: strings.HasSuffix(strings.TrimSuffix(match[1], "-audit"), "-objects")}
	if name := usernameText.FindStringSubmatch(match[4]); name != nil {
		m.username = name[1]
	}
	if list := refusalText.FindStringSubmatch(match[4]); list == nil {
		m.cut = strings.Contains(match[4], " may not change: ")
	} else {
		m.changes, m.source = strings.Split(list[1], ", "), list[4]
		m.cut = list[3] != strconv.Itoa(len(m.changes))
	}
	return m
}
