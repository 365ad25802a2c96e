package learn

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/logs"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
)

// These limits bound the memory that a log of any size can take.
const (
	// maxAccounts is more than one release can list.
	maxAccounts = 1000
	// maxOtherAccounts is for the service accounts that the log has not shown to be in audit.
	maxOtherAccounts = 10 * maxAccounts
	// maxChanges is the number of different changes to Nodes, for all service accounts together.
	maxChanges = 100_000
)

// Logs is what one or more logs show.
type Logs struct {
	// Warnings say what could not be read.
	Warnings []string

	// accounts has the service accounts that nodeward's policies have said something about.
	accounts         map[serviceaccount.Account]*evidence
	events, messages int
	// first and last are the times of the oldest and the newest event.
	first, last time.Time
	// hasOtherText is true if the logs have lines that nodeward's policies did not cause.
	hasOtherText bool
	// mayHideWarnings is true if a file was skipped, or if a part of a message was found.
	mayHideWarnings bool
}

// summary says in a sentence how much the logs contain.
func (l Logs) summary() string {
	messages := console.Count(l.messages, "message") + " from nodeward's policies"
	if l.events == 0 {
		return "The log has " + messages + "."
	}
	text := "The log has " + console.Count(l.events, "event")
	if !l.first.IsZero() {
		first := l.first.UTC().Format(time.RFC3339)
		last := l.last.UTC().Format(time.RFC3339)
		text += fmt.Sprintf(", from %s to %s (%s)", first, last, l.last.Sub(l.first).Round(time.Second))
	}
	if l.messages > 0 {
		text += ", and " + messages
	}
	return text + "."
}

func (l Logs) introduction() []string {
	return []string{
		l.summary(),
		"It may lack requests that an agent makes rarely, such as during a drain, a reboot or the start of a new node.",
	}
}

// Collector reads logs and gathers the evidence in them.
type Collector struct {
	logs     Logs
	progress func(string)
	// changes counts the different changes that have been recorded, up to maxChanges.
	changes int
	// The log may show only later that a service account is in audit, so the next two fields cover all of them.
	// unauditedWrites counts the writes to objects other than Nodes that no auditing policy has matched.
	unauditedWrites map[serviceaccount.Account]objectWrites
	// inTruncatedRecords has the usernames in the records that could not be read whole.
	inTruncatedRecords sets.Set[string]
}

// NewCollector returns a Collector that has read nothing. It tells progress what it is doing.
func NewCollector(progress func(string)) *Collector {
	return &Collector{
		logs:               Logs{accounts: map[serviceaccount.Account]*evidence{}},
		progress:           progress,
		unauditedWrites:    map[serviceaccount.Account]objectWrites{},
		inTruncatedRecords: sets.New[string](),
	}
}

// Add reads one log.
func (c *Collector) Add(name string, log io.Reader) error {
	summary, err := logs.Read(name, log, visitor{c})
	c.warnOfSkipped(name, "records that are truncated or damaged", summary.Damaged)
	c.warnOfSkipped(name, "pieces of text from nodeward's policies that cannot be read", summary.Fragments)
	c.warnOfSkipped(name, "lines that are about something else, which is normal", summary.Unrelated)
	if summary.Unrelated.Times > 0 {
		c.logs.hasOtherText = true
	}
	// Some of an agent's own lines may look like damaged records. But a log with nothing else is not a quiet log.
	isWhollyDamaged := summary.Damaged.Times > 0 && summary.Unrelated.Times == 0
	if summary.Fragments.Times > 0 || isWhollyDamaged {
		c.logs.mayHideWarnings = true
	}
	if err == nil && len(c.logs.accounts) > maxAccounts {
		return fmt.Errorf("the log shows more than %d service accounts in audit, which is more than a release can "+
			"list. Pass the log of one cluster", maxAccounts)
	}
	return err
}

func (c *Collector) warnOfSkipped(logName, what string, skipped logs.Count) {
	if skipped.Times > 0 {
		c.warn(fmt.Sprintf("%s: skipped %s: %d in all, the first on line %d.",
			logName, what, skipped.Times, skipped.FirstLine))
	}
}

// Skip records that a file in a directory was not read, and what kind of file it is.
func (c *Collector) Skip(name, kind string) {
	c.warn(fmt.Sprintf("Skipped %s: %s.", kind, name))
	c.logs.mayHideWarnings = true
}

// Logs returns what the logs show. Call it once, after the last log has been added.
func (c *Collector) Logs() Logs {
	for who, e := range c.logs.accounts {
		maps.Copy(e.unrestrictedWrites, c.unauditedWrites[who])
		if c.inTruncatedRecords.Has(who.Username()) {
			e.problems.add("the content of a truncated record about this service account", "")
		}
	}
	if len(c.inTruncatedRecords) > 0 {
		c.logs.mayHideWarnings = true
	}
	return c.logs
}

func (c *Collector) warn(text string) {
	if !slices.Contains(c.logs.Warnings, text) {
		c.logs.Warnings = append(c.logs.Warnings, text)
	}
}

// evidenceAbout returns the evidence to add to. It returns nil for a user who is not a service account, and after the
// logs have shown too many service accounts.
func (c *Collector) evidenceAbout(username string) *evidence {
	who, isAccount := parseAccount(username)
	if !isAccount || len(c.logs.accounts) > maxAccounts {
		return nil
	}
	if c.logs.accounts[who] == nil {
		c.logs.accounts[who] = newEvidence()
	}
	return c.logs.accounts[who]
}

func parseAccount(username string) (who serviceaccount.Account, isValid bool) {
	who, isAccount := serviceaccount.FromUsername(username)
	if !isAccount || len(validation.IsDNS1123Label(who.Namespace)) > 0 {
		return who, false
	}
	return who, len(validation.IsDNS1123Subdomain(who.Name)) == 0
}

// visitor keeps the methods of logs.Visitor out of the Collector's own.
type visitor struct{ *Collector }

func (v visitor) Event(event logs.Event) {
	v.countEvent(event.Time)
	if event.IsDryRun {
		return
	}
	for _, denial := range event.Denials {
		denial.Username = cmp.Or(denial.Username, event.Username)
		v.Message(denial)
	}
	if event.Audit == nil {
		v.addUnauditedWrite(event)
	} else if e := v.evidenceAbout(event.Audit.Username); e != nil {
		v.addChanges(e, e.addEvent(event))
	}
}

func (v visitor) Message(message logs.Message) {
	v.logs.messages++
	e := v.evidenceAbout(message.Username)
	if e == nil {
		v.warn(fmt.Sprintf("Skipped messages of the rule %.40s that name no service account.", message.Rule))
		return
	}
	v.addChanges(e, e.addMessage(message))
}

func (v visitor) TruncatedRecord(username string) {
	if len(v.inTruncatedRecords) < maxOtherAccounts {
		v.inTruncatedRecords.Insert(username)
	}
}

func (c *Collector) countEvent(at time.Time) {
	c.logs.events++
	if c.logs.events%1000 == 0 {
		c.progress(fmt.Sprintf("read %d events", c.logs.events))
	}
	if at.IsZero() {
		return
	}
	if c.logs.first.IsZero() || at.Before(c.logs.first) {
		c.logs.first = at
	}
	if at.After(c.logs.last) {
		c.logs.last = at
	}
}

func (c *Collector) addChanges(e *evidence, changes []change) {
	for _, seen := range changes {
		if e.changes[seen] == 0 {
			if c.changes >= maxChanges {
				e.problems.add("changes beyond the number that learn can keep track of; pass a shorter log", "")
				continue
			}
			c.changes++
			seen = seen.detached()
		}
		e.changes[seen]++
	}
}

// addUnauditedWrite counts a write that no auditing policy has matched.
func (c *Collector) addUnauditedWrite(event logs.Event) {
	if !isOtherObject(event.Written) {
		return
	}
	who, isAccount := parseAccount(event.Username)
	if !isAccount {
		return
	}
	if c.unauditedWrites[who] == nil {
		if len(c.unauditedWrites) >= maxOtherAccounts {
			c.warn("The log has too many service accounts, " +
				"so some writes to objects other than Nodes are not counted.")
			return
		}
		c.unauditedWrites[who] = objectWrites{}
	}
	c.unauditedWrites[who].add(event.Written.String())
}
