// Package learn drafts the chart's `agents` from what the auditing policy has left in an audit log.
package learn

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
)

// maxAccounts is more than the chart's policy can hold.
const maxAccounts = 1000

// Learner sums up one or more logs.
type Learner struct {
	profiles    chart.Profiles
	progress    func(string)
	events      int
	first, last time.Time
	drafts      map[cluster.Account]*draft
	// unjudged has the writes of other objects that no policy has seen, of any account, since the log may show only later that it is in audit.
	unjudged map[cluster.Account]objectWrites
	// Warnings say what could not be read.
	Warnings []string
}

// New returns one that has read nothing.
func New(progress func(string)) (*Learner, error) {
	own, err := chart.Load()
	return &Learner{profiles: own.Profiles, progress: progress, drafts: map[cluster.Account]*draft{}, unjudged: map[cluster.Account]objectWrites{}}, err
}

// AddFound takes in a file of a directory, if its name is a log's.
func (l *Learner) AddFound(name string, open func() (io.ReadCloser, error)) error {
	if !slices.Contains([]string{".log", ".json", ".jsonl"}, strings.ToLower(filepath.Ext(name))) {
		l.Skip(name, "files that do not end in .log, .json or .jsonl")
		return nil
	}
	file, err := open()
	if err != nil {
		return err
	}
	defer file.Close()
	if err := l.Add(name, file); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// Skip warns that something was left out, and what kind of thing it is.
func (l *Learner) Skip(name, kind string) {
	l.Warnings = append(l.Warnings, fmt.Sprintf("Skipped %s: %s.", kind, console.Printable(name)))
}

// Add takes in a log, under a name for messages.
func (l *Learner) Add(name string, log io.Reader) error {
	read := 0
	damaged, err := readLog(log, func(record []byte) bool {
		if read>>20 != (read+len(record))>>20 {
			l.progress(fmt.Sprintf("reading %s: %d MiB, %d events", name, (read+len(record))>>20, l.events))
		}
		read += len(record)
		return decode(record, 0, l.add)
	})
	if damaged.lines > 0 {
		l.Warnings = append(l.Warnings, fmt.Sprintf("%s: %d lines are not JSON, and are left out.", name, damaged.lines))
	}
	if damaged.cut {
		l.Warnings = append(l.Warnings, name+": the last line is cut, as in a log that is still being written, and its record is left out.")
	}
	if err == nil && len(l.drafts) > maxAccounts {
		err = fmt.Errorf("over %d accounts are in audit, which no release can hold: pass one cluster's log", maxAccounts)
	}
	return err
}

func (l *Learner) add(e event) {
	l.events++
	if !e.time.IsZero() && (l.first.IsZero() || e.time.Before(l.first)) {
		l.first = e.time
	}
	if e.time.After(l.last) {
		l.last = e.time
	}
	isObject := e.notes["resource"] != ""
	if e.notes == nil && isOtherObject(e.resource) {
		l.addUnjudged(e)
	}
	who, isAccount := cluster.ParseUsername(e.notes["account"])
	if !isAccount || e.notes["dry-run"] != "" || len(l.drafts) > maxAccounts ||
		len(validation.IsDNS1123Label(who.Namespace))+len(validation.IsDNS1123Subdomain(who.Name)) > 0 {
		return
	}
	if l.drafts[who] == nil {
		l.drafts[who] = &draft{reports: map[string]*report{}, withinEntries: objectWrites{}, withoutEntry: objectWrites{}}
	}
	if isObject {
		l.drafts[who].addObject(e)
	} else {
		l.drafts[who].add(e, l.profiles)
	}
}

func (l *Learner) addUnjudged(e event) {
	const tooMany = "The log has too many accounts, so some writes of other objects are not counted."
	who, isAccount := cluster.ParseUsername(e.user)
	switch {
	case !isAccount:
	case l.unjudged[who] != nil:
		l.unjudged[who].add(e.resource.String())
	case len(l.unjudged) < 10*maxAccounts && len(e.user) < 400:
		l.unjudged[who] = objectWrites{}
		l.unjudged[who].add(e.resource.String())
	case !slices.Contains(l.Warnings, tooMany):
		l.Warnings = append(l.Warnings, tooMany)
	}
}

func (l *Learner) span() string {
	if l.first.IsZero() {
		return fmt.Sprintf("The log has %d events, with no times.", l.events)
	}
	return fmt.Sprintf("The log has %d events, from %s to %s (%s).", l.events,
		l.first.UTC().Format(time.RFC3339), l.last.UTC().Format(time.RFC3339), l.last.Sub(l.first).Round(time.Second))
}

// Unlearned returns the accounts that did something which the values leave out.
func (l *Learner) Unlearned() (accounts []string) {
	for who, d := range l.drafts {
		if len(d.reports) > 0 {
			accounts = append(accounts, who.String())
		}
	}
	return accounts
}

// Values allows just what the accounts did to their own Nodes. It is an error if that is nothing.
func (l *Learner) Values() (values chart.Values, err error) {
	switch {
	case l.events == 0:
		return values, errors.New("nothing to learn: the input holds no audit event; pass the API server's audit log, in JSON")
	case len(l.drafts) == 0:
		return values, fmt.Errorf("nothing to learn: no event is a write by an account in audit. %s "+
			"Put the agents in audit, have the audit policy log their writes of nodes and nodes/status at Metadata level, and wait for one", l.span())
	}
	var others []string
	// A report alone is worth printing too.
	hasReport := false
	for _, who := range slices.SortedFunc(maps.Keys(l.drafts), cluster.Account.Compare) {
		d := l.drafts[who]
		maps.Copy(d.withoutEntry, l.unjudged[who])
		isController := d.isUnlisted && d.roams
		hasReport = hasReport || isController || d.wroteObjects
		if d.writes > 0 && !d.isDriver && !isController {
			values.Agents = append(values.Agents, d.agentFor(who, values.Agents))
			continue
		}
		switch {
		case d.isDriver:
			others = append(others, who.String()+" is the driver, whose keys are the chart's driver.labels.")
		case isController:
			others = append(others, who.String()+" is unlisted, and goes past its own Node: if that is its job, add it to unlisted.except.")
		default:
			others = append(others, who.String()+" changed nothing on its own Node.")
		}
		for _, line := range d.comments() {
			others = append(others, "  "+line)
		}
	}
	if len(values.Agents) == 0 && !hasReport {
		for i, line := range others {
			others[i] = console.Printable(line)
		}
		return values, fmt.Errorf("nothing to learn: no agent in audit changed its own Node. %s\n%s", l.span(), strings.Join(others, "\n"))
	}
	values.Comments = slices.Concat([]string{
		l.span(), "A rare write, as at a drain, a reboot or a new node's start, may be missing. Review these, then set action: enforce.",
	}, l.Warnings, others)
	return values, nil
}

func (d *draft) agentFor(who cluster.Account, earlier []chart.Agent) chart.Agent {
	agent := chart.Agent{Account: who, Allow: d.allow, Comments: d.comments(), ObjectsInAudit: d.objectsDenied}
	// The entry's own key, so that Helm merges these values into it.
	if !slices.ContainsFunc(earlier, func(other chart.Agent) bool { return other.Key == d.agent }) {
		agent.Key = d.agent
	}
	switch d.profile {
	case "":
	case chart.OwnNode:
		agent.Profile = new("")
	default:
		agent.Profile = &d.profile
	}
	return agent
}
