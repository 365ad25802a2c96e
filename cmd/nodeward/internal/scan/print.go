package scan

import (
	"io"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
)

// Print writes the report for a person.
func (r Report) Print(out io.Writer) error {
	var page console.Page
	if r.options.Only != nil {
		r.printDetails(&page, r.Accounts[0])
	} else {
		r.printSummary(&page)
	}
	_, err := io.WriteString(out, page.String())
	return err
}

// meaningOf says what an attacker who has taken over one node can do with a token of this reach.
func meaningOf(reach rbac.Reach) string {
	switch reach {
	case rbac.Cluster:
		return "Take other credentials, or run code on other nodes."
	case rbac.Unknown:
		return "Possibly anything, because a part of the input is missing."
	case rbac.Others:
		return "Change objects that do not belong to that node."
	}
	return "Nothing beyond that node, apart from ordinary reads."
}

func styleOf(reach rbac.Reach) console.Style {
	switch reach {
	case rbac.Cluster:
		return console.Bad
	case rbac.Node:
		return console.Good
	}
	return console.Caution
}

func (r Report) printUnread(page *console.Page) {
	if len(r.Unread) == 0 {
		return
	}
	page.Heading("Not read")
	for _, unread := range r.Unread {
		page.Item(unread.String())
	}
}

func printNotes(page *console.Page, notes []string) {
	if len(notes) == 0 {
		return
	}
	page.Heading("Notes")
	for _, note := range notes {
		page.Item(note)
	}
}

// suggest adds a step that the user can take next. The arguments are added to the user's own command.
func (r Report) suggest(page *console.Page, purpose, arguments string) {
	page.Break()
	page.Text(purpose)
	page.Command(r.options.Command + " " + arguments)
}

func (r Report) suggestValues(page *console.Page) {
	r.suggest(page, "Print Helm values for nodeward that start restricting these agents, in audit:", "-o values")
}
