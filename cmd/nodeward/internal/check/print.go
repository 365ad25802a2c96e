package check

import (
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
)

// messageColumn leaves room for a status and the longest name of a check.
const messageColumn = 24

// closingCommand matches a text that ends with a colon and a command in backticks. That is how a finding gives a
// command for the user to run.
var closingCommand = regexp.MustCompile("^(.*:) `([^`]+)`$")

// Print writes the report for a person. It ends with the result, which only the note about ClusterFlags can follow.
func (r Report) Print(out io.Writer) error {
	var page console.Page
	previousRelease := ""
	for _, f := range r.Findings {
		startsAnotherRelease := f.Check == installationCheck && previousRelease != "" && previousRelease != f.Release
		if startsAnotherRelease {
			page.Break()
		}
		previousRelease = f.Release
		label := fmt.Sprintf("%-4s  %s", strings.ToUpper(string(f.Status)), f.Check)
		printField(&page, styleOf(f.Status), label, f.shortMessage)
		if f.Fix != "" {
			printField(&page, console.Strong, fmt.Sprintf("%*s", messageColumn, "Fix: "), f.Fix)
		}
	}
	if r.coverage != "" {
		page.Break()
		printField(&page, console.Plain, "", r.coverage)
	}

	style := console.Bad
	if r.OK {
		style = console.Good
	}
	word, counts := r.outcome()
	page.Break()
	page.Field(style, word, len(word)+1, counts)
	if note := r.clusterFlags.note(); note != "" {
		page.Break()
		page.Text(note)
	}
	_, err := io.WriteString(out, page.String())
	return err
}

// note reminds the user of the flags, or is "" if there are none. The commands that the findings suggest do not have
// these flags, so a pasted command could reach another cluster.
func (f ClusterFlags) note() string {
	const (
		purpose = " to any command that this report suggests, so that it reaches the same cluster."
		forHelm = " For helm, write --kube-context in place of --context."
	)
	switch {
	case f.Context && f.Kubeconfig:
		return "You ran this check with --kubeconfig and --context. Add the same flags" + purpose + forHelm
	case f.Context:
		return "You ran this check with --context. Add the same flag" + purpose + forHelm
	case f.Kubeconfig:
		return "You ran this check with --kubeconfig. Add the same flag" + purpose
	}
	return ""
}

// printField wraps the text. A command at its end goes on a line of its own, unwrapped, so that it can be pasted.
func printField(page *console.Page, style console.Style, label, text string) {
	column := 0
	if label != "" {
		column = messageColumn
	}
	parts := closingCommand.FindStringSubmatch(text)
	if parts == nil {
		page.Field(style, label, column, text)
		return
	}
	introduction := parts[1]
	command := parts[2]
	page.Field(style, label, column, introduction)
	page.Command(strings.Repeat(" ", column) + command)
}

func styleOf(status Status) console.Style {
	switch status {
	case Pass:
		return console.Good
	case Warn:
		return console.Caution
	case Fail:
		return console.Bad
	default:
		return console.Plain
	}
}
