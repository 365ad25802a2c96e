package scan

import (
	"io"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
)

func (r Report) printText(out io.Writer) (notes []string, err error) {
	var page console.Page
	if r.options.Only != nil {
		r.printDetails(&page, r.Accounts[0])
	} else {
		r.printSummary(&page)
	}
	_, err = io.WriteString(out, page.String())
	return nil, err
}

// meaningOf says what an attacker who has taken over one node can do with a token of this reach.
func meaningOf(reach rbac.Reach) string {
	switch reach {
	case rbac.Cluster:
		return "Take other credentials, or run code on other nodes."
	case rbac.Unknown:
		return "Possibly anything, because a part of the input is missing."
	case rbac.Others:
		return "Change objects of other nodes, or read their logs."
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

// printProblems prints the reasons for a failure that are not about one service account.
func (r Report) printProblems(page *console.Page) {
	if len(r.Unread) > 0 {
		page.Heading("Not read")
	}
	for _, unread := range r.Unread {
		page.Item(unread.String())
	}
	if len(r.problems) > 0 {
		page.Heading("Problems")
	}
	for _, p := range r.problems {
		page.Item(p.text)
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

func (r Report) suggestAccepting(page *console.Page) {
	r.suggest(page, "If a risk must stay, print an entry for `accepted`, and fill in its reason:", "-o accepted")
}
