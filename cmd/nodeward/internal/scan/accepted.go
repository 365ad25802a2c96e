package scan

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/accepted"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

// printAccepted prints a whole value for `accepted` with which the scan passes. It includes the entries that need no
// change, because Helm replaces a list as a whole.
func (r Report) printAccepted(out io.Writer) (notes []string, err error) {
	if len(r.Unread) > 0 {
		return nil, r.unreadErr()
	}
	var drafts []accepted.Draft
	for _, entry := range r.options.Gate.Accepted {
		drafts = append(drafts, accepted.Draft{Entry: entry})
	}
	var needReasons []string
	for _, a := range r.failing {
		i := slices.IndexFunc(drafts, func(d accepted.Draft) bool { return d.Account == a.Account })
		if i < 0 {
			i = len(drafts)
			drafts = append(drafts, accepted.Draft{})
			needReasons = append(needReasons, a.String())
		}
		drafts[i] = r.draftFor(a, drafts[i].Entry)
		if a.Acceptance != nil {
			notes = append(notes, "The entry for "+a.String()+" now accepts: "+console.Few(a.Acceptance.Missing, "; ")+
				". Check that its reason covers that.")
		}
	}
	if len(needReasons) > 0 {
		notes = append(notes, "Before you use these entries, fill in the reason for: "+console.Some(needReasons)+".")
	}
	if len(r.failing) == 0 {
		notes = append(notes, "No service account fails the scan, so no entry was added or changed.")
	}
	for _, p := range r.problems {
		notes = append(notes, p.text)
	}
	return notes, accepted.Print(out, drafts)
}

func (r Report) draftFor(a verdict.Account, earlier accepted.Entry) accepted.Draft {
	permissions := verdict.Plain(verdict.PermissionsOf(r.Findings(a.Account)))
	draft := accepted.Accepting(a.Account, permissions, earlier, r.options.Gate.Now)
	if slices.ContainsFunc(permissions, func(p rbac.Permission) bool { return p.Verb == rbac.UnknownVerb }) {
		draft.Comment = strings.TrimSpace(draft.Comment + "\nA line that starts with `unknown` accepts whatever that " +
			"role or service account allows,\nnow and later. If you can, add it to the input instead.")
	}
	return draft
}

func (r Report) howToAccept() string {
	return "To print an entry that accepts what it has now, run `" + r.options.Command + " -o accepted`."
}

// printNotAccepted shows how each service account differs from its entry in `accepted`.
func (r Report) printNotAccepted(page *console.Page) {
	for _, a := range r.Accounts {
		explanation := a.Acceptance.Explain(a.Account)
		if explanation == "" || !a.HasDaemonSet() {
			continue
		}
		page.Heading("Not accepted: " + a.String())
		page.Text(explanation)
		for _, permission := range a.Acceptance.Missing {
			page.Command("+ " + permission)
		}
	}
}

// printWithoutEntry shows the permissions of the failing service accounts that have no entry in `accepted`. Once a team
// has accepted its risks, those permissions are what has changed, and the log of its CI must name them.
func (r Report) printWithoutEntry(page *console.Page) {
	if len(r.options.Gate.Accepted) == 0 && r.options.ValuesFile == "" {
		return
	}
	const maxShown = 5
	withoutEntry := slices.DeleteFunc(slices.Clone(r.failing), func(a verdict.Account) bool {
		return a.Acceptance != nil || len(r.Findings(a.Account)) == 0
	})
	for i, a := range withoutEntry {
		if i == maxShown {
			page.Break()
			page.Text(fmt.Sprintf("%d more have no entry in `accepted` either.", len(withoutEntry)-maxShown))
			return
		}
		page.Heading("Not accepted: " + a.String())
		page.Text(a.String() + " has these permissions, and no entry in `accepted`.")
		for _, permission := range rbac.Spell(verdict.Plain(verdict.PermissionsOf(r.Findings(a.Account)))) {
			page.Command("+ " + permission)
		}
	}
}
