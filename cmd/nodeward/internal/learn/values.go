package learn

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
)

// Result is the values, and what to tell the user beside them.
type Result struct {
	*chart.Values
	Notes []string
}

// Values allows just what the accounts did to their own Nodes, in the user's file or in a draft of their own, whose comments
// then have the reports. With enforce, it moves each agent there that is ready. It is an error if the logs show nothing.
func (l *Learner) Values(enforce bool) (r Result, err error) {
	switch {
	case l.events+l.messages == 0:
		return r, errors.New("nothing to learn: the input holds no audit event, and no warning of nodeward's; pass an agent's log, or the API server's audit log in JSON")
	case len(l.drafts) == 0:
		return r, fmt.Errorf("nothing to learn: no event is a write by an account in audit. %s "+
			"Put the agents in audit, have the audit policy log their writes at Metadata level, and wait for one", l.span())
	}
	r.Values = cmp.Or(l.file, l.chart.NewValues())
	var reports, unlearned []string
	hasNews := false
	for _, who := range slices.SortedFunc(maps.Keys(l.drafts), cluster.Account.Compare) {
		d := l.drafts[who]
		d.learnWarned(l.chart.Profiles)
		maps.Copy(d.withoutEntry, l.unjudged[who])
		if l.inCutRecords.Has(who.Username()) {
			d.report("whatever a cut record of its requests holds", "")
		}
		if len(d.reports) > 0 {
			unlearned = append(unlearned, who.String())
		}
		headline := l.whyNoEntry(who, d, enforce)
		hasNews = hasNews || headline == "" || d.hasNews || d.isUnlisted && d.roams
		if headline == "" {
			if err := l.addEntry(r.Values, who, d); err != nil {
				return r, err
			}
		}
		if comments := d.comments(); headline != "" || l.file != nil && len(comments) > 0 {
			reports = append(reports, who.String()+" "+cmp.Or(headline, "has done more than its values say")+".")
			for _, line := range comments {
				reports = append(reports, "  "+line)
			}
		}
	}
	if !hasNews {
		for i, line := range reports {
			reports[i] = console.Printable(line)
		}
		return r, fmt.Errorf("nothing to learn: no agent in audit changed its own Node. %s\n%s", l.span(), strings.Join(reports, "\n"))
	}
	const rare = "A rare write, as at a drain, a reboot or a new node's start, may be missing."
	if l.file != nil {
		r.Notes = append([]string{l.span(), rare}, reports...)
	} else {
		r.open(slices.Concat([]string{l.span(), rare}, l.Warnings, reports), unlearned)
	}
	if enforce {
		r.Notes = append(r.Notes, l.enforce(r.Values)...)
	}
	return r, nil
}

// open puts the comments above a draft of its own.
func (r *Result) open(comments, unlearned []string) {
	if r.IsEmpty() {
		r.Set(chart.EmptyMap(), "agents")
	}
	r.Comment(comments)
	if len(unlearned) > 0 {
		r.Notes = []string{"the comments name writes that were not learned, and that enforce denies, by " + console.All(unlearned)}
	}
}

// whyNoEntry returns "" for an account whose keys go into the values.
func (l *Learner) whyNoEntry(who cluster.Account, d *draft, enforce bool) string {
	switch {
	case d.isDriver:
		return "is the driver, whose keys are the chart's driver.labels"
	case d.entry == nil && d.isUnlisted && d.roams:
		return "is unlisted, and goes past its own Node: if that is its job, add it to unlisted.except"
	case l.file != nil && d.entry == nil && l.file.Excepts(who):
		return "is in unlisted.except"
	case d.astray && d.writes == 0:
		return "has written past its own Node, and its warnings do not say which keys went where"
	case d.writes == 0:
		return "changed nothing on its own Node in audit"
	case l.file != nil && d.entry == nil && l.file.Given.Unlisted.Action == installed.Enforce && (!enforce || len(d.reports) > 0):
		return "is held by `unlisted`, and an entry in audit would let it go"
	}
	return ""
}

func (l *Learner) addEntry(values *chart.Values, who cluster.Account, d *draft) error {
	if lost := d.lost(); l.file == nil && len(lost) > 0 {
		return fmt.Errorf("a draft for %s would lose what its allow has (%s): pass your values file with --values, or what `nodeward scan -o values` prints", who, console.Printable(console.Some(lost)))
	}
	if d.entry != nil {
		if d.entry.Profile == chart.OwnNode && d.logged && !d.isEnforced() {
			values.Set(chart.Text(""), "agents", d.key, "profile")
		}
	} else {
		var profile *string
		if d.profile == chart.OwnNode && d.logged {
			profile = new("")
		} else if d.profile != "" {
			profile = &d.profile
		}
		var comments []string
		if l.file == nil {
			comments = d.comments()
		}
		// The entry's own key, so that Helm merges these values into it.
		d.key = values.AddAgent(d.agent, who, profile, comments)
	}
	values.Allow(d.key, d.allow)
	return nil
}

// lost returns what the `allow` in force has, and the draft lacks.
func (d *draft) lost() []string {
	return slices.DeleteFunc(slices.Clone(d.allowed), func(word string) bool {
		return word == "field spec.unschedulable" && d.allow.Cordon || slices.ContainsFunc(d.allow.Lists(), func(list chart.List) bool {
			key, isOfList := strings.CutPrefix(word, list.Word+" ")
			return isOfList && slices.Contains(*list.Keys, key)
		})
	})
}

// enforce moves there each agent that has written, and whose writes the values all allow. It says why each other one stays.
func (l *Learner) enforce(values *chart.Values) (notes []string) {
	drafts := map[string]*draft{}
	for _, d := range l.drafts {
		if d.entry != nil || d.key != "" {
			drafts[d.key] = d
		}
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(drafts)), maps.Keys(values.Given.Agents))
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		switch d, entry := drafts[key], values.Given.Agents[key]; {
		case entry != nil && entry.Action == installed.Enforce && entry.Objects.Action == installed.Audit:
			notes = append(notes, fmt.Sprintf("agents.%s.objects stay in audit until you unset their action.", key))
		case entry == nil && d == nil || entry != nil && entry.Action == installed.Enforce:
		case d != nil && len(d.reports) > 0:
			notes = append(notes, fmt.Sprintf("agents.%s stays in audit, because of %s.", key, console.Few(slices.Sorted(maps.Keys(d.reports)), "; ")))
		case d == nil || d.writes+len(d.withinEntries) == 0:
			notes = append(notes, fmt.Sprintf("agents.%s stays in audit, because the log shows no write of its own. An agent's log shows only those that would be denied.", key))
		default:
			values.Set(chart.Text(installed.Enforce), "agents", key, "action")
			notes = append(notes, fmt.Sprintf("agents.%s moves to enforce.", key))
		}
	}
	return notes
}
