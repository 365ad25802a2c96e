package learn

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
)

// objectWrites counts an account's writes of other objects than Nodes, by resource. They are
// reported and never drafted, since a log does not show what ties an object to a node.
type objectWrites map[string]int

// isOtherObject leaves out Events and reviews, which any node may write.
func isOtherObject(r chart.Resource) bool {
	return r.Name != "" && r.Name != "events" && !strings.HasSuffix(r.Name, "reviews") && (r.Name != "nodes" || r.Group != "")
}

func (w objectWrites) add(resource string) {
	if w[resource] == 0 && len(w) >= maxReports {
		resource = "others"
	}
	w[fmt.Sprintf("%.300s", resource)]++
}

func (w objectWrites) comments(what string) []string {
	if len(w) == 0 {
		return nil
	}
	var counts []string
	for _, resource := range slices.Sorted(maps.Keys(w)) {
		counts = append(counts, fmt.Sprintf("%s (%d)", resource, w[resource]))
	}
	return []string{what + ": " + strings.Join(counts, ", ") + "."}
}

// addObject takes a write that the auditing policy of other objects has seen.
func (d *draft) addObject(e event) {
	d.hasNews = true
	switch resource := e.notes["resource"]; {
	case e.deniedBy != "":
		d.report(fmt.Sprintf("a write of %.300s that the rule %s would deny", resource, e.deniedBy), strings.TrimSpace(e.notes["operation"]+" "+e.notes["target"]))
	case e.failed:
	case e.notes["entry"] != "":
		d.withinEntries.add(resource)
	default:
		d.withoutEntry.add(resource)
	}
}
