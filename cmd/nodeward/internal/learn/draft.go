package learn

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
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
	// agent and profile are its entry in the chart's values, as of its newest write.
	agent, profile string
	newest         time.Time
	isDriver       bool
	// isUnlisted is set if it has no entry, and roams if it has also gone past its own Node.
	isUnlisted, roams bool

	allow chart.Allow
	keys  int
	// writes counts those that were learned from.
	writes int
	// reports counts what was not learned, by kind, and keeps one example of each.
	reports map[string]*report
	// Its writes of other objects, but for those that would be denied.
	withinEntries, withoutEntry objectWrites
	wroteObjects, objectsDenied bool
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
		d.agent, d.profile, d.isDriver, d.newest = e.notes["agent"], e.notes["profile"], e.notes["driver"] != "", e.time
		d.isUnlisted = e.notes["unlisted"] != ""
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
		d.learn(e, profiles.Named(e.notes["profile"]))
	}
}

func (d *draft) learn(e event, profile chart.Profile) {
	if e.notes["server-side-apply"] != "" {
		d.report("server-side apply, which the policy denies", "")
	}
	refused, reserved, changed := d.split(e, "refused"), d.split(e, "reserved"), false
	if profile.Name == chart.OwnNode {
		profile = chart.Profile{} // The draft takes its place.
	}
	for i, list := range d.allow.Lists() {
		for _, key := range d.split(e, list.Annotation) {
			change := list.Word + " " + key
			switch changed = true; {
			case !slices.Contains(refused, change) && (d.isDriver || covers(*profile.Allow.Lists()[i].Keys, key)):
			// Anything else could be read as a prefix, or be refused by the chart.
			case len(validation.IsQualifiedName(strings.ToLower(key))) > 0 || strings.ContainsFunc(key, func(r rune) bool { return r > unicode.MaxASCII }):
				d.report("a name that the chart cannot take", fmt.Sprintf("%s %q", list.Word, key))
			case slices.Contains(reserved, change) || isReserved(list, key):
				d.report(change+", which is reserved; if the agent needs it, list it by hand", "")
			case d.isDriver:
				d.report(change+", which the chart's driver values do not allow", "")
			default:
				d.insert(list.Keys, key, maxKeys-profile.Allow.Weight())
			}
		}
	}
	for _, field := range d.split(e, "fields") {
		switch changed = true; {
		case field == "spec.unschedulable" && !d.isDriver:
			d.allow.Cordon = !profile.Allow.Cordon
		case slices.Contains(refused, "field "+field) || len(e.notes["refused"]) >= maxAnnotation:
			d.report("a change of the field "+field+"; if the agent needs it, list it by hand", "")
		}
	}
	if changed {
		d.writes++
	}
}

func (d *draft) split(e event, annotation string) []string {
	entries := strings.FieldsFunc(e.notes[annotation], func(r rune) bool { return r == ',' })
	if len(e.notes[annotation]) >= maxAnnotation && len(entries) > 0 {
		d.report("the end of a list that the API server cut at 10 KiB", annotation)
		return entries[:len(entries)-1]
	}
	return entries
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

// covers only tells a profile's keys from those of `allow`. The policy has judged them.
func covers(patterns []string, key string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		return key == pattern || isPrefix && strings.HasPrefix(key, prefix)
	})
}

func isReserved(list chart.List, key string) bool {
	return settings.InReservedDomain(strings.ToLower(key)) ||
		list.Word == "condition" && slices.Contains([]string{"Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"}, key)
}
