package chart

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
)

// Values are chart values for a person to review. They put agents in audit.
type Values struct {
	Comments []string
	// Preset is YAML of the command's own that goes before the agents.
	Preset string
	Agents []Agent
	// Unlisted puts all other accounts in audit, but for those of Except.
	Unlisted bool
	Except   []cluster.Account
}

// Agent is one entry of the chart's `agents`.
type Agent struct {
	// Key defaults to one that is made from the account.
	Key     string
	Account cluster.Account
	// Profile is left out if nil. An empty one takes away the profile that a release has.
	Profile *string
	Allow   Allow
	// ObjectsInAudit keeps them there when the agent's action changes.
	ObjectsInAudit bool
	Comments       []string
}

// DriverInAudit is a Preset for a Fluid that patches Nodes with its own account.
func DriverInAudit(who cluster.Account) string {
	return fmt.Sprintf("mode: policyOnly\ndriver:\n  enabled: true\n  action: audit\n  serviceAccount:\n    namespace: %s\n    name: %s\n", scalar(who.Namespace), scalar(who.Name))
}

// Print writes block YAML, in which no name or key can be more than text.
func (v Values) Print(out io.Writer) error {
	var text strings.Builder
	comment(&text, "", v.Comments)
	text.WriteString(v.Preset)
	if len(v.Agents) == 0 {
		text.WriteString("agents: {}\n")
	} else {
		text.WriteString("agents:\n")
	}
	for _, agent := range v.Agents {
		agent.print(&text)
	}
	if v.Unlisted {
		text.WriteString("# Every other pod's token, on Nodes only. The exceptions may go on writing any Node.\nunlisted:\n  action: audit\n")
		if len(v.Except) > 0 {
			text.WriteString("  except:\n")
		}
		for _, who := range v.Except {
			fmt.Fprintf(&text, "    - %s\n", scalar(who.String()))
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func (a Agent) print(text *strings.Builder) {
	if a.Key == "" {
		// Neither name can hold an underscore, so no two accounts share a key. A dot would split it in --set.
		a.Key = a.Account.Namespace + "_" + strings.ReplaceAll(a.Account.Name, ".", "_")
	}
	comment(text, "  ", a.Comments)
	fmt.Fprintf(text, "  %s:\n", scalar(a.Key))
	if a.Profile != nil {
		fmt.Fprintf(text, "    profile: %s\n", scalar(*a.Profile))
	}
	fmt.Fprintf(text, "    serviceAccount:\n      namespace: %s\n      name: %s\n    action: audit\n", scalar(a.Account.Namespace), scalar(a.Account.Name))

	if a.ObjectsInAudit {
		text.WriteString("    objects: {action: audit}\n")
	}

	var allow strings.Builder
	for _, list := range a.Allow.Lists() {
		if len(*list.Keys) > 0 {
			fmt.Fprintf(&allow, "      %s:\n", list.Name)
		}
		comment(&allow, "        ", suggestPrefixes(*list.Keys))
		for _, key := range *list.Keys {
			fmt.Fprintf(&allow, "        - %s\n", scalar(key))
		}
	}
	if a.Allow.Cordon {
		allow.WriteString("      cordon: true\n")
	}
	if allow.Len() > 0 {
		text.WriteString("    allow:\n" + allow.String())
	}
}

// suggestPrefixes takes sorted keys, and names what those of one domain have in common.
func suggestPrefixes(keys []string) (suggestions []string) {
	for len(keys) > 0 {
		domain, _, qualified := strings.Cut(keys[0], "/")
		prefix, n := keys[0], 1
		for ; qualified && n < len(keys) && strings.HasPrefix(keys[n], domain+"/"); n++ {
			for !strings.HasPrefix(keys[n], prefix) {
				prefix = prefix[:len(prefix)-1]
			}
		}
		if n > 1 {
			suggestions = append(suggestions, fmt.Sprintf("If the agent makes up such keys, %s* covers %d of these.", prefix, n))
		}
		keys = keys[n:]
	}
	return suggestions
}

func comment(text *strings.Builder, indent string, lines []string) {
	for _, line := range lines {
		fmt.Fprintf(text, "%s# %s\n", indent, console.Printable(line))
	}
}

var (
	plainWord = regexp.MustCompile(`^[A-Za-z][-A-Za-z0-9_./]*$`)
	// Helm reads YAML 1.1.
	notAString = regexp.MustCompile(`(?i)^(y|n|yes|no|on|off|true|false|null)$`)
)

func scalar(text string) string {
	if plainWord.MatchString(text) && !notAString.MatchString(text) {
		return text
	}
	return strconv.QuoteToASCII(text) // Each of Go's escapes is one of YAML's.
}
