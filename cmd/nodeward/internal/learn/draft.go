package learn

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/internal/settings"
)

const (
	// maxKeys is what the chart takes for one account, less one for a cordon.
	maxKeys = 599
	// maxReports bounds the different things that are reported of one account.
	maxReports = 40
	// The API server cuts an annotation at this length.
	maxAnnotation = 10 << 10
)

// draft is what one account has been seen to do.
type draft struct {
	// entry is the account's in the user's file, or nil.
	entry *chart.Agent
	// key is that of its entry in the printed values, once they have one.
	key string
	// agent and profile are its entry in the values in force, and allowed that entry's `allow`, as of its newest write.
	agent, profile string
	allowed        []string
	newest         time.Time
	isDriver       bool
	// isUnlisted is set if it has no entry, and roams if it has also gone past its own Node.
	isUnlisted, roams bool
	// warned are the changes that warnings have listed. They count only if none has shown a write to be astray, since each rule warns by itself.
	warned sets.Set[string]
	astray bool

	allow chart.Allow
	keys  int
	// writes counts those that were learned from. logged is set if the audit log has shown any, which unlike a warning has every key.
	writes int
	logged bool
	// reports counts what was not learned, by kind, and keeps one example of each.
	reports map[string]*report
	// Its writes of other objects, but for those that would be denied.
	withinEntries, withoutEntry objectWrites
	// hasNews is set if it has done something that is worth printing without any key.
	hasNews bool
}

type report struct {
	times   int
	example string
}

func (d *draft) report(what, example string) {
	if d.reports[what] == nil && len(d.reports) >= maxReports {
		what, example = "more of such things", ""
	}
	if d.reports[what] == nil {
		d.reports[what] = &report{example: fmt.Sprintf("%.300s", example)}
	}
	d.reports[what].times++
}

func (d *draft) comments() (lines []string) {
	for _, what := range slices.Sorted(maps.Keys(d.reports)) {
		line := fmt.Sprintf("Not learned (%d in the log): %s", d.reports[what].times, what)
		if example := d.reports[what].example; example != "" {
			line += ", such as " + example
		}
		lines = append(lines, line+".")
	}
	return slices.Concat(lines, d.withinEntries.comments("Wrote within its `objects`"), d.withoutEntry.comments("Wrote with no entry of `objects` in audit"))
}

func (d *draft) add(e event, profiles chart.Profiles) {
	// Clouds export the newest first.
	if !e.time.Before(d.newest) {
		d.agent, d.profile, d.allowed, d.newest = e.notes["agent"], e.notes["profile"], split(e.notes["allow"]), e.time
		d.isDriver, d.isUnlisted = e.notes["driver"] != "", e.notes["unlisted"] != ""
	}
	switch operation, node, target := e.notes["operation"], e.notes["token-node"], e.notes["target"]; {
	case operation != "" && operation != "UPDATE" && operation != "UPDATE status":
		d.report("a request that is no update of a Node or its status", operation)
		d.roams = true
	case node == "":
		d.report("a write by a token that names no node", "to "+target)
	case node != target:
		d.report("a write to another Node", fmt.Sprintf("from %s to %s", node, target))
		d.roams = true
	case !e.failed:
		d.addWrite(e, profiles)
	}
}

func split(annotation string) []string {
	return strings.FieldsFunc(annotation, func(r rune) bool { return r == ',' })
}

// addWrite takes one of its own Node.
func (d *draft) addWrite(e event, profiles chart.Profiles) {
	for name, list := range e.notes {
		// A cut list of reserved keys would let others pass for ordinary ones.
		if len(list) >= maxAnnotation && name != "allow" {
			d.report("a write with a list that the API server cut at 10 KiB", "")
			return
		}
	}
	switch e.deniedBy {
	case "", "spec", "annotations", "metadata", "label-key", "status":
	default:
		d.report("a write that the rule "+e.deniedBy+" would deny", "")
	}
	if e.notes["server-side-apply"] != "" {
		d.report("server-side apply, which the policy denies", "")
	}
	var changes []string
	for _, list := range d.allow.Lists() {
		for _, key := range split(e.notes[list.Annotation]) {
			changes = append(changes, list.Word+" "+key)
		}
	}
	refused, reserved := split(e.notes["refused"]), split(e.notes["reserved"])
	for _, field := range split(e.notes["fields"]) {
		// Only the policy can tell a field that has just been dropped.
		if change := "field " + field; field == "spec.unschedulable" || slices.Contains(refused, change) {
			changes = append(changes, change)
		}
	}
	known := d.known(profiles, e.notes["profile"], true)
	for _, change := range changes {
		if !d.isDriver || slices.Contains(refused, change) {
			d.learn(change, slices.Contains(reserved, change), known)
		}
	}
	if len(changes) > 0 || e.notes["fields"] != "" {
		d.writes, d.logged = d.writes+1, true
	}
}

// addMessage learns from a warning. A denial is only reported: it may be the policy stopping a thief.
func (d *draft) addMessage(m message) {
	if key, isAgent := strings.CutPrefix(m.source, "agents."); isAgent && d.newest.IsZero() {
		var hasAllow bool
		if d.agent, hasAllow = strings.CutSuffix(key, ".allow"); hasAllow {
			d.allowed = []string{"keys that a warning does not show"}
		}
	}
	d.isDriver, d.isUnlisted = d.isDriver || m.source == "driver.labels", d.isUnlisted || m.source == "unlisted"
	switch changes := strings.Join(m.changes, ", "); {
	case m.denied:
		d.hasNews = true
		d.report("a write that the rule "+m.rule+" has denied", changes)
	case m.ofObjects:
		d.hasNews = true
		d.report("a write of another object that the rule "+m.rule+" would deny", changes)
	case m.changes == nil && !m.cut:
		d.hasNews, d.roams, d.astray = true, d.roams || m.rule == "own-node", d.astray || m.rule == "own-node" || m.rule == "node-claim"
		d.report("a write that the rule "+m.rule+" would deny", "")
	default:
		if m.cut || len(d.warned) > 10*maxKeys {
			d.hasNews = true
			d.report("the rest of a warning's list, which was cut: apply what was learned and have it write again, or use the audit log", "")
		}
		if len(d.warned) <= 10*maxKeys {
			d.warned.Insert(m.changes...)
		}
	}
}

// learnWarned is for when all logs have been read.
func (d *draft) learnWarned(profiles chart.Profiles) {
	if len(d.warned) == 0 || d.astray {
		return
	}
	// Under `unlisted`, its ordinary keys have passed without a warning.
	if d.isUnlisted && !d.logged {
		d.profile = chart.OwnNode
	}
	known := d.known(profiles, d.profile, false)
	for _, change := range sets.List(d.warned) {
		change, reserved := strings.CutSuffix(change, " (reserved)")
		d.learn(change, reserved, known)
	}
	d.writes++
}

// known returns what the printed values allow without this draft. From the audit log, the draft takes the place of own-node.
func (d *draft) known(profiles chart.Profiles, profile string, logged bool) (known chart.Allow) {
	if d.entry != nil {
		profile = d.entry.Profile
		known.Add(d.entry.Allow)
	}
	if profile != chart.OwnNode || !logged || d.isEnforced() {
		known.Add(profiles.Named(profile).Allow)
	}
	return known
}

func (d *draft) isEnforced() bool { return d.entry != nil && d.entry.Action == installed.Enforce }

// learn takes a change in the policy's words. A reserved one is a label of the driver's or of a pool.
func (d *draft) learn(change string, reserved bool, known chart.Allow) {
	if d.isDriver {
		d.report(fmt.Sprintf("%.400s, which the chart's driver values do not allow", change), "")
		return
	}
	for i, list := range d.allow.Lists() {
		key, isOfList := strings.CutPrefix(change, list.Word+" ")
		switch {
		case !isOfList:
			continue
		case covers(*known.Lists()[i].Keys, list, key, reserved):
		// Anything else could be read as a prefix, or be refused by the chart.
		case len(validation.IsQualifiedName(strings.ToLower(key))) > 0 || strings.ContainsFunc(key, func(r rune) bool { return r > unicode.MaxASCII }):
			d.report("a name that the chart cannot take", fmt.Sprintf("%s %q", list.Word, key))
		case reserved || isReserved(list, key):
			d.report(change+", which is reserved; if the agent needs it, list it by hand", "")
		default:
			d.insert(list.Keys, key, maxKeys-known.Weight())
		}
		return
	}
	if field := strings.TrimPrefix(change, "field "); field == "spec.unschedulable" {
		d.allow.Cordon = d.allow.Cordon || !known.Cordon
	} else if !slices.Contains(known.Fields, field) {
		d.report(fmt.Sprintf("a change of the field %.100s; if the agent needs it, list it by hand", field), "")
	}
}

func (d *draft) insert(sorted *[]string, key string, room int) {
	switch i, known := slices.BinarySearch(*sorted, key); {
	case known:
	case d.keys >= room:
		d.report("keys past the chart's limit, for which a prefix is needed", key)
	default:
		// A copy, since the key is part of a long annotation.
		*sorted, d.keys = slices.Insert(*sorted, i, strings.Clone(key)), d.keys+1
	}
}

// covers says of a key what the policy's variable `refused` would.
func covers(patterns []string, list chart.List, key string, reserved bool) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		return key == pattern || isPrefix && strings.HasPrefix(key, prefix) && !reserved && (!isReserved(list, key) || strings.Contains(prefix, "/"))
	})
}

func isReserved(list chart.List, key string) bool {
	return settings.InReservedDomain(strings.ToLower(key)) ||
		list.Word == "condition" && slices.Contains([]string{"Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"}, key)
}
