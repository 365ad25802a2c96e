package nodes

import (
	"fmt"
	"io"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
)

// maxProblemsShown keeps a Node with hundreds of leftover labels from flooding the terminal.
const maxProblemsShown = 5

// Print writes a table of the Nodes, then each Node's problems, and then the result.
func (r Report) Print(out io.Writer) error {
	var page console.Page
	if len(r.Nodes) == 0 {
		page.Text("The cluster has no Linux Node, so there is nothing to show.")
	} else {
		names := r.rowNames()
		r.printTable(&page, names)
		r.printProblems(&page, names)
		r.printResult(&page)
	}
	_, err := io.WriteString(out, page.String())
	return err
}

// rowNames returns a name for each row. With several releases, a Node has a row for each release, so the
// row's name includes the release.
func (r Report) rowNames() (names []string) {
	hasSeveralReleases := slices.ContainsFunc(r.Nodes, func(n Node) bool { return n.Release != r.Nodes[0].Release })
	for _, node := range r.Nodes {
		if hasSeveralReleases {
			names = append(names, node.Name+" (release "+node.Release+")")
		} else {
			names = append(names, node.Name)
		}
	}
	return names
}

func (r Report) printTable(page *console.Page, names []string) {
	var rows []console.Row
	for i, node := range r.Nodes {
		style := console.Good
		if node.hasProblems() {
			style = console.Bad
		}
		labels := fmt.Sprintf("%d/%d", node.Labels, node.MaxLabels)
		cells := []string{names[i], node.Sidecar, labels, strconv.Itoa(len(node.Problems))}
		rows = append(rows, console.Row{Style: style, Cells: cells})
	}
	page.Table([]string{"NODE", "SIDECAR", "LABELS", "PROBLEMS"}, rows)
	page.Break()
	page.Text("SIDECAR is the state of nodeward's container, which labels the Node for the CSI driver. " +
		`It is "none" where no sidecar is needed. ` +
		"LABELS is the number of the driver's labels on the Node, and their limit.")
}

func (r Report) printProblems(page *console.Page, names []string) {
	for i, node := range r.Nodes {
		if !node.hasProblems() {
			continue
		}
		page.Heading("Problems on " + names[i])
		for _, problem := range node.Problems[:min(len(node.Problems), maxProblemsShown)] {
			page.Item(problem.Reason)
		}
		if more := len(node.Problems) - maxProblemsShown; more > 0 {
			page.Item(fmt.Sprintf("This Node has %s. To list them all, add -o json.",
				console.Count(more, "more problem")))
		}
	}
}

func (r Report) printResult(page *console.Page) {
	all := sets.New[string]()
	withProblems := sets.New[string]()
	for _, node := range r.Nodes {
		all.Insert(node.Name)
		if node.hasProblems() {
			withProblems.Insert(node.Name)
		}
	}
	nodes := console.Count(len(all), "Linux Node")
	page.Break()
	if len(withProblems) == 0 {
		page.Field(console.Good, "", 0, "No problem was found on "+nodes+". Nothing is needed.")
	} else {
		page.Field(console.Bad, "", 0, fmt.Sprintf("Problems were found on %d of %s.", len(withProblems), nodes))
	}
}
