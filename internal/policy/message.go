package policy

import (
	"regexp"
	"strings"
)

// MessagePrefix starts the message of each rule. The rule's name and a colon follow it.
const MessagePrefix = "nodeward/"

// Message is a denial or a warning from one of the chart's policies. This file is the only code that knows their form.
type Message struct {
	// Policy is the name of the ValidatingAdmissionPolicy.
	Policy string
	Rule   Rule
	// IsDenial is false for a warning.
	IsDenial bool
	// Text is what follows the rule's name.
	Text string
}

const rulePattern = MessagePrefix + `([a-z-]+):`

var (
	ruleText = regexp.MustCompile(rulePattern)
	// messageText matches what the API server writes after the words "ValidatingAdmissionPolicy ". Its groups are the
	// policy's name, the words that only a denial has, the rule's name and the text.
	messageText = regexp.MustCompile(`^'([^']+)' with binding '[^']+'( denied request)?: ` + rulePattern + ` (.*)`)
)

// FindMessages returns the denials and warnings in the text, which is an error or a line of a log. There can be
// several, because some clients log all the warnings of a request on one line.
func FindMessages(text string) (messages []Message) {
	for part := range strings.SplitSeq(text, "ValidatingAdmissionPolicy ") {
		if match := messageText.FindStringSubmatch(part); match != nil {
			message := Message{Policy: match[1], IsDenial: match[2] != "", Rule: Rule(match[3]), Text: match[4]}
			messages = append(messages, message)
		}
	}
	return messages
}

// RuleIn returns the first rule whose message starts somewhere in the text, or "". Unlike FindMessages, it does not
// need the words that the API server adds. It therefore also reads a policy's own text, an audit annotation or a
// truncated line.
func RuleIn(text string) Rule {
	if match := ruleText.FindStringSubmatch(text); match != nil {
		return Rule(match[1])
	}
	return ""
}
