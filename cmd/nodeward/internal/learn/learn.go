// Package learn adds to the chart's `agents` what the logs show that each agent has changed on its own Node. If
// an audit log shows the exact keys, it also drops the wider profile own-node from the agent's entry.
//
// It works in three steps. A Collector gathers the evidence about each service account from the logs. The function
// decide turns that evidence and the user's values into an outcome for each service account, and changes nothing.
// Finally, Learn applies the outcomes to the values and explains them.
//
// Anyone who can get text into a log can forge evidence. So learn never widens an entry while the policy enforces it.
// With auditOnly nothing is enforced, so it then also widens the entries whose action is enforce.
package learn

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/values"
)

// Options say what to do with the evidence.
type Options struct {
	// Profiles are those of the chart in this binary.
	Profiles chart.Profiles
	// Values is the file to add to. IsUsersFile is false if it is a new one, because the user gave none.
	Values      *values.File
	IsUsersFile bool
	// Agent is the key of the only entry that may change, or "" for all.
	Agent string
	// Enforce moves each agent to enforce that is ready for it.
	Enforce bool
}

// Validate reports options that cannot work, so that the user does not first have to wait for the logs to be read.
func (o Options) Validate() error {
	agents := o.Values.Given.Agents
	switch {
	case o.Agent == "" || agents[o.Agent] != nil:
		return nil
	case !o.IsUsersFile:
		return errors.New("--agent selects an entry of your values, so it needs --values with your values file")
	case len(agents) == 0:
		return errors.New("the values have no entry in agents. Add the agent first, with `nodeward scan -o values`")
	}
	return fmt.Errorf("the values have no entry agents.%s. Pass --agent with one of these keys: %s",
		console.Printable(o.Agent), console.Printable(console.All(slices.Collect(maps.Keys(agents)))))
}

// Learn edits options.Values, and returns notes for the user. It returns an error if the logs give the user
// nothing to act on, or if a draft without the user's values would lose keys of an installed entry.
func Learn(logs Logs, options Options) (notes []string, err error) {
	outcomes := decide(logs, options)
	if !slices.ContainsFunc(outcomes, func(o outcome) bool { return o.isResult }) {
		return nil, nothingToLearn(logs, options, outcomes)
	}
	if !options.IsUsersFile {
		if err := requireNoLoss(outcomes); err != nil {
			return nil, err
		}
	}
	actions := apply(outcomes, options)
	if options.IsUsersFile {
		return slices.Concat(logs.introduction(), reports(outcomes, true), actions), nil
	}
	return append(explainDraft(logs, outcomes, options.Values), actions...), nil
}

// apply makes the edits, and returns a note about the action of each agent that --enforce has looked at.
func apply(outcomes []outcome, options Options) (notes []string) {
	for _, o := range outcomes {
		key := o.key
		switch o.treatment {
		case addEntry:
			key = addAgent(o, options)
		case extendEntry:
			updateAgent(o, options.Values)
		}
		options.Values.Allow(key, o.allow)
		if o.action.explanation != "" {
			notes = append(notes, "agents."+key+" "+o.action.explanation)
		}
	}
	return notes
}

// addAgent adds an entry without its `allow`, and returns the key that the entry got.
func addAgent(o outcome, options Options) (key string) {
	entry := values.NewAgent{Profile: o.profile, ServiceAccount: o.account, Action: installed.Audit}
	if o.action.movesToEnforce {
		entry.Action = installed.Enforce
	}
	// With the user's own file, the details go into the notes instead.
	var comments []string
	if !options.IsUsersFile {
		comments = o.details()
	}
	return options.Values.AddAgent(o.key, entry, comments)
}

// updateAgent changes the profile and the action of an existing entry.
func updateAgent(o outcome, file *values.File) {
	if o.profile != nil {
		file.SetText(*o.profile, "agents", o.key, "profile")
	}
	if o.action.movesToEnforce {
		file.SetText(installed.Enforce, "agents", o.key, "action")
	}
}

// requireNoLoss guards a draft that is made without the user's values. Helm replaces a list as a whole, so applying
// the draft would drop the keys that the log does not happen to show.
func requireNoLoss(outcomes []outcome) error {
	for _, o := range outcomes {
		if len(o.lost) > 0 {
			return fmt.Errorf("the installed entry for %s allows more than the log shows (%s), "+
				"and a new entry would lose that. "+
				"Pass --values with your values file, or with the output of `nodeward scan -o values`",
				o.account, console.Printable(console.Some(o.lost)))
		}
	}
	return nil
}

// explainDraft puts the reports into the comments of a draft that is made without the user's values.
func explainDraft(logs Logs, outcomes []outcome, draft *values.File) (notes []string) {
	var withProblems []string
	hasEntries := false
	for _, o := range outcomes {
		if o.treatment == addEntry {
			hasEntries = true
		}
		if len(o.problems) > 0 {
			withProblems = append(withProblems, o.account.String())
		}
	}
	if hasEntries {
		notes = append(notes, "Without --values, learn cannot tell which agents are enforced now. "+
			"Do not apply this draft over the entry of an enforced agent.")
	} else {
		draft.SetEmptyMap("agents")
	}
	draft.CommentAtTop(slices.Concat(logs.introduction(), logs.Warnings, reports(outcomes, false)))
	if len(withProblems) > 0 {
		notes = append(notes, "Some requests were not learned, and enforcing would deny them. "+
			"See the comments in the output about "+console.All(withProblems)+".")
	}
	return notes
}

// reports explains each service account that gets no edit. With includeEdited, it also lists what was not learned
// about the others.
func reports(outcomes []outcome, includeEdited bool) (lines []string) {
	for _, o := range outcomes {
		headline := o.reason
		details := o.details()
		if headline == "" && includeEdited && len(details) > 0 {
			headline = "has also made requests that learn does not add to the values."
		}
		if headline == "" {
			continue
		}
		lines = append(lines, o.account.String()+" "+headline)
		for _, line := range details {
			lines = append(lines, "  "+line)
		}
	}
	return lines
}

// nothingToLearn returns an error that says why the logs gave no result, and what the user can try.
func nothingToLearn(logs Logs, options Options, outcomes []outcome) error {
	var lines []string
	isEmpty := logs.events+logs.messages == 0
	switch {
	case isEmpty && options.Agent != "":
		lines = []string{"nothing to learn: the log has no warning from nodeward's policies."}
	case isEmpty:
		lines = []string{"nothing to learn: the input has no audit event, and no warning from nodeward's policies. " +
			"Pass an agent's own log with --agent, or the API server's audit log"}
	case len(logs.accounts) == 0:
		lines = []string{
			"nothing to learn: no event is a request by a service account in audit. " + logs.summary(),
			"Put the agents in audit, set the audit policy to log their requests at the Metadata level, " +
				"and wait for one.",
		}
	default:
		lines = []string{"nothing to learn: no agent in audit changed its own Node. " + logs.summary()}
	}
	lines = append(lines, reports(outcomes, true)...)
	for _, o := range outcomes {
		if options.Agent != "" && o.action.explanation != "" {
			lines = append(lines, "agents."+o.key+" "+o.action.explanation)
		}
	}
	for i, line := range lines {
		lines[i] = console.Printable(line)
	}
	return errors.New(strings.Join(lines, "\n"))
}
