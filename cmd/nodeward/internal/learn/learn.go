// Package learn drafts the chart's `agents` from what the auditing policies have left in an audit log, or in the agents' own.
package learn

import (
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
)

// maxAccounts is more than the chart's policy can hold.
const maxAccounts = 1000

// Learner sums up one or more logs.
type Learner struct {
	chart chart.Chart
	// file is the user's values, or nil.
	file     *chart.Values
	progress func(string)

	events, messages int
	first, last      time.Time
	drafts           map[cluster.Account]*draft
	// unjudged has the writes of other objects that no policy has seen, of any account, since the log may show only later that it is in audit.
	unjudged map[cluster.Account]objectWrites
	// inCutRecords are the usernames that those have shown.
	inCutRecords sets.Set[string]
	// Warnings say what could not be read.
	Warnings []string
}

// New returns one that has read nothing. The file may be nil.
func New(own chart.Chart, file *chart.Values, progress func(string)) *Learner {
	return &Learner{
		chart: own, file: file, progress: progress,
		drafts: map[cluster.Account]*draft{}, unjudged: map[cluster.Account]objectWrites{}, inCutRecords: sets.New[string](),
	}
}

// Skip warns that something was left out, and what kind of thing it is.
func (l *Learner) Skip(name, kind string) {
	l.warn(fmt.Sprintf("Skipped %s: %s.", kind, console.Printable(name)))
}

func (l *Learner) warn(text string) {
	if !slices.Contains(l.Warnings, text) {
		l.Warnings = append(l.Warnings, text)
	}
}

// Add takes in a log, under its file's name.
func (l *Learner) Add(name string, log io.Reader) (err error) {
	if strings.HasSuffix(name, ".gz") {
		if log, err = gzip.NewReader(log); err != nil {
			return err
		}
	}
	f := finder{
		event: func(data []byte) bool {
			e, isEvent := decode(data)
			if isEvent {
				l.addEvent(e)
			}
			if isEvent && l.events%1000 == 0 {
				l.progress(fmt.Sprintf("reading %s: %d events", name, l.events))
			}
			return isEvent
		},
		message: func(text []byte) bool { return l.addMessage(text, "") },
		cut: func(record []byte) {
			if name := usernameText.FindSubmatch(record); name != nil && len(l.inCutRecords) < 10*maxAccounts {
				l.inCutRecords.Insert(string(name[1]))
			}
		},
	}
	err = f.read(log)
	if s := f.damaged; s.count > 0 {
		l.warn(fmt.Sprintf("%s: left out records that are cut or damaged: %d, from line %d on.", name, s.count, s.firstLine))
	}
	if s := f.other; s.count > 0 {
		l.warn(fmt.Sprintf("%s: left out lines and records with no audit event and no message of nodeward's: %d, from line %d on.", name, s.count, s.firstLine))
	}
	if err == nil && len(l.drafts) > maxAccounts {
		err = fmt.Errorf("over %d accounts are in audit, which no release can hold: pass one cluster's log", maxAccounts)
	}
	return err
}

// draftOf returns nil for a user who is no account.
func (l *Learner) draftOf(username string) *draft {
	who, isAccount := cluster.ParseUsername(username)
	if !isAccount || len(l.drafts) > maxAccounts || len(validation.IsDNS1123Label(who.Namespace))+len(validation.IsDNS1123Subdomain(who.Name)) > 0 {
		return nil
	}
	if l.drafts[who] == nil {
		l.drafts[who] = &draft{reports: map[string]*report{}, warned: sets.New[string](), withinEntries: objectWrites{}, withoutEntry: objectWrites{}}
		if l.file != nil {
			l.drafts[who].key, l.drafts[who].entry = l.file.Agent(who)
		}
	}
	return l.drafts[who]
}

func (l *Learner) addEvent(e event) {
	l.events++
	if !e.time.IsZero() && (l.first.IsZero() || e.time.Before(l.first)) {
		l.first = e.time
	}
	if e.time.After(l.last) {
		l.last = e.time
	}
	if e.notes["dry-run"] != "" {
		return
	}
	if e.answer != "" {
		l.addMessage([]byte(e.answer), e.user)
	}
	switch d := l.draftOf(e.notes["account"]); {
	case d == nil && isOtherObject(e.resource):
		l.addUnjudged(e)
	case d == nil:
	case e.notes["resource"] != "":
		d.addObject(e)
	default:
		d.add(e, l.chart.Profiles)
	}
}

// addMessage reports whether the text has one. It takes the user who got it, if that is known.
func (l *Learner) addMessage(text []byte, username string) bool {
	messages := parseMessages(text)
	for _, m := range messages {
		l.messages++
		if d := l.draftOf(cmp.Or(m.username, username)); d != nil {
			d.addMessage(m)
		} else {
			l.warn(fmt.Sprintf("Left out messages of the rule %.40s that name no account.", m.rule))
		}
	}
	return len(messages) > 0
}

func (l *Learner) addUnjudged(e event) {
	who, isAccount := cluster.ParseUsername(e.user)
	switch {
	case !isAccount:
	case l.unjudged[who] != nil:
		l.unjudged[who].add(e.resource.String())
	case len(l.unjudged) < 10*maxAccounts && len(e.user) < 400:
		l.unjudged[who] = objectWrites{}
		l.unjudged[who].add(e.resource.String())
	default:
		l.warn("The log has too many accounts, so some writes of other objects are not counted.")
	}
}

func (l *Learner) span() string {
	if l.events == 0 {
		return fmt.Sprintf("The log has %d warnings or denials.", l.messages)
	}
	text := fmt.Sprintf("The log has %d events", l.events)
	if !l.first.IsZero() {
		text += fmt.Sprintf(", from %s to %s (%s)", l.first.UTC().Format(time.RFC3339), l.last.UTC().Format(time.RFC3339), l.last.Sub(l.first).Round(time.Second))
	}
	if l.messages > 0 {
		text += fmt.Sprintf(", and %d warnings or denials", l.messages)
	}
	return text + "."
}
