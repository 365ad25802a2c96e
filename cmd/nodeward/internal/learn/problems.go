package learn

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
)

// maxKinds bounds how many different things are reported about one service account.
const maxKinds = 40

// problems are what keeps one service account in audit: requests that enforcing would deny and that cannot be learned,
// and gaps in the evidence, such as a truncated record. The key describes the kind of problem.
type problems map[string]occurrences

type occurrences struct {
	times   int
	example string
}

// add counts one request. Only the first example of each kind is kept.
func (p problems) add(what, example string) { p.addTimes(what, example, 1) }

func (p problems) addTimes(what, example string, times int) {
	if _, isKnown := p[what]; !isKnown && len(p) >= maxKinds {
		what = "other requests of these kinds"
		example = ""
	}
	seen, isKnown := p[what]
	if !isKnown {
		seen.example = fmt.Sprintf("%.300s", example)
	}
	seen.times += times
	p[what] = seen
}

func (p problems) kinds() []string { return slices.Sorted(maps.Keys(p)) }

func (p problems) lines() (lines []string) {
	for _, what := range p.kinds() {
		line := fmt.Sprintf("Not learned (%d in the log): %s", p[what].times, what)
		if example := p[what].example; example != "" {
			line += ", such as " + example
		}
		lines = append(lines, line+".")
	}
	return lines
}

// objectWrites counts one service account's writes to objects other than Nodes, by resource. They are only reported,
// because a log does not show which field or label says what node an object belongs to.
type objectWrites map[string]int

// isOtherObject reports whether a write of the resource is worth counting. Events and access reviews are not, because
// every kubelet may create them too.
func isOtherObject(r chart.Resource) bool {
	isNode := r.Name == "nodes" && r.Group == ""
	isHarmless := r.Name == "events" || strings.HasSuffix(r.Name, "reviews")
	return r.Name != "" && !isNode && !isHarmless
}

func (w objectWrites) add(resource string) {
	if w[resource] == 0 && len(w) >= maxKinds {
		resource = "others"
	}
	w[fmt.Sprintf("%.300s", resource)]++
}

func (w objectWrites) lines(heading string) []string {
	if len(w) == 0 {
		return nil
	}
	var counts []string
	for _, resource := range slices.Sorted(maps.Keys(w)) {
		counts = append(counts, fmt.Sprintf("%s (%d)", resource, w[resource]))
	}
	return []string{heading + ": " + strings.Join(counts, ", ") + "."}
}
