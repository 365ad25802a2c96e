// Package scan shows a verdict, to a person or as chart values, and gates on it.
package scan

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

// Report is a verdict, with the gate's answer.
type Report struct {
	OK bool `json:"ok"`
	verdict.Verdict

	failing []string
}

// NewReport puts the gate at rbac.Others or rbac.Cluster.
func NewReport(v verdict.Verdict, failOn rbac.Reach) Report {
	r := Report{Verdict: v}
	for _, a := range v.Accounts {
		if !a.Passes(failOn) {
			r.failing = append(r.failing, a.String())
		}
	}
	r.OK = len(r.failing)+len(r.Unread) == 0
	return r
}

// Err says why the gate has failed, or is nil.
func (r Report) Err() error {
	switch {
	case len(r.Unread) > 0:
		return errors.New("not all could be read: " + console.Printable(r.Unread[0].String()))
	case len(r.failing) > 0:
		return fmt.Errorf("DaemonSets' accounts that may reach past their node, and are not accepted: %d", len(r.failing))
	}
	return nil
}

// mostCauses is how many kinds of right the text shows for one account.
const mostCauses = 4

// Print writes the accounts on DaemonSets, the worst first, and then once what each kind of right leads to.
func (r Report) Print(out io.Writer) error {
	var page console.Page
	var shown []verdict.Right
	var quiet, otherWriters []string
	for _, a := range r.Accounts {
		switch {
		case !a.DaemonSet && a.Nodes != verdict.None && a.Nodes != verdict.Confined:
			otherWriters = append(otherWriters, a.String())
		case !a.DaemonSet:
		case a.Reach == rbac.Node && a.Nodes == verdict.None && a.Objects == "" && len(a.Notes) == 0:
			quiet = append(quiet, a.String())
		default:
			shown = append(shown, printAccount(&page, a)...)
		}
	}
	if len(quiet) > 0 {
		page.Field(console.Plain, "NODE", 12, strings.Join(quiet, ", "))
		page.Break()
	}
	printCauses(&page, shown)
	for _, u := range r.Unread {
		page.Field(console.Plain, "NOT READ", 12, u.What+" "+u.Why)
		page.Field(console.Plain, "  fix", 12, u.Cure)
		page.Break()
	}
	if len(otherWriters) > 0 {
		page.Text("These accounts may write any Node too, and no DaemonSet has them: " + console.Some(otherWriters) + ".")
	}
	for _, note := range r.Notes {
		page.Text(note)
	}
	page.Break()
	page.Text(r.summary())
	_, err := io.WriteString(out, page.String())
	return err
}

// printAccount returns the first right of each kind that it has shown.
func printAccount(page *console.Page, a verdict.Account) (shown []verdict.Right) {
	var workloads, bindings []string
	for _, w := range a.Workloads {
		workloads = append(workloads, w.String())
	}
	page.Field(console.Plain, strings.ToUpper(string(a.Reach)), 12, a.String())
	if a.Accepted != "" {
		page.Field(console.Plain, "  accepted", 12, a.Accepted)
	}
	page.Field(console.Plain, "  runs", 12, console.Few(workloads, ", "))

	byCause := map[string][]string{}
	rights := a.Rights
	if i := slices.IndexFunc(rights, func(r verdict.Right) bool { return r.Cause == rbac.Admin && r.Namespace == "" }); i >= 0 {
		rights = rights[i : i+1] // It includes the others.
	}
	for _, right := range rights {
		if byCause[right.Cause] == nil {
			shown = append(shown, right)
		}
		byCause[right.Cause] = append(byCause[right.Cause], right.String())
		if right.Binding != "" {
			bindings = append(bindings, right.Binding)
		}
	}
	shown = shown[:min(len(shown), mostCauses)]
	for _, right := range shown {
		page.Field(console.Plain, "  may", 12, fmt.Sprintf("%s [%s]", console.Few(byCause[right.Cause], "; "), right.Cause))
	}
	if more := len(byCause) - len(shown); more > 0 {
		page.Field(console.Plain, "", 12, fmt.Sprintf("and more, of %d other kinds, which -o json lists", more))
	}
	if len(bindings) > 0 {
		page.Field(console.Plain, "  through", 12, console.Few(bindings, ", "))
	}
	switch a.Nodes {
	case verdict.Confined:
		page.Field(console.Plain, "  Nodes", 12, "the policy holds its writes to its own Node")
	case verdict.Audit:
		page.Field(console.Plain, "  Nodes", 12, "its writes are in audit, and none is denied")
	case verdict.Unconfined:
		page.Field(console.Plain, "  Nodes", 12, "its writes are not confined")
	}
	switch a.Objects {
	case verdict.Confined:
		page.Field(console.Plain, "  objects", 12, "the policy holds its writes of those that its values name")
	case verdict.Audit:
		page.Field(console.Plain, "  objects", 12, "its writes are in audit, and none is denied")
	}
	if a.Profile != "" && a.Profile != chart.OwnNode && !a.Named && a.Reach != rbac.Node {
		page.Field(console.Plain, "  profile", 12, a.Profile)
	}
	for _, note := range a.Notes {
		page.Field(console.Plain, "  note", 12, note)
	}
	page.Break()
	return shown
}

func printCauses(page *console.Page, rights []verdict.Right) {
	slices.SortFunc(rights, func(a, b verdict.Right) int { return cmp.Compare(a.Cause, b.Cause) })
	for _, right := range slices.CompactFunc(rights, func(a, b verdict.Right) bool { return a.Cause == b.Cause }) {
		page.Text(fmt.Sprintf("[%s] %s.", right.Cause, right.LeadsTo))
		page.Field(console.Plain, "  fix", 12, right.Cure)
	}
	page.Break()
}

func (r Report) summary() string {
	counts, accepted := map[rbac.Reach]int{}, 0
	for _, a := range r.Accounts {
		if a.DaemonSet {
			counts[a.Reach]++
		}
		if a.DaemonSet && a.Accepted != "" {
			accepted++
		}
	}
	text := fmt.Sprintf("DaemonSets' accounts by reach: %d cluster, %d unknown, %d others, %d node",
		counts[rbac.Cluster], counts[rbac.Unknown], counts[rbac.Others], counts[rbac.Node])
	if accepted > 0 {
		text += fmt.Sprintf("; %d accepted", accepted)
	}
	return text + ". That counts RBAC and nodeward's policies, and no other authorizer, policy or cloud role."
}
