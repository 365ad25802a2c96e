package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// Promtool runs a file of Prometheus' unit tests. Without promtool it skips, except in CI.
func Promtool(t *testing.T, file string) {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("CI") == "" {
		t.Skip("this test needs Prometheus' promtool on PATH")
	}
	Run(t, "promtool", "test", "rules", file)
}

// RequireSeries shows that each PromQL query has a result ten minutes after a first
// scrape of /metrics, with the chart's alerts loaded. Each minute, every series
// moves on as it did from that scrape to the second.
func RequireSeries(t *testing.T, first, second string, queries ...string) {
	t.Helper()
	RequireSeriesAfter(t, 10, first, second, queries...)
}

// RequireSeriesAfter is RequireSeries for another number of minutes.
func RequireSeriesAfter(t *testing.T, minutes int, first, second string, queries ...string) {
	t.Helper()
	const target = `app="nodeward",node="a"`
	before := samples(t, first)
	var test strings.Builder
	fmt.Fprintf(&test, "rule_files: [%q]\ntests:\n- interval: 1m\n  input_series:\n  - {series: 'up{%s}', values: 1+0x%d}\n", Root(t, "manifests/chart/files/alerts.yaml"), target, minutes)
	for series, value := range samples(t, second) {
		from := before[series]
		name, labels, _ := strings.Cut(strings.TrimSuffix(series, "}"), "{")
		if name == "process_start_time_seconds" {
			// promtool's clock starts at zero.
			from, value = 0, 0
		}
		fmt.Fprintf(&test, "  - {series: %q, values: '%f%+fx%d'}\n", name+"{"+target+","+labels+"}", from, value-from, minutes)
	}
	test.WriteString("  promql_expr_test:\n")
	for _, query := range queries {
		// The first comparison drops NaN.
		fmt.Fprintf(&test, "  - {expr: %q, eval_time: %dm, exp_samples: [{labels: '{}', value: 1}]}\n", "count(("+query+") > -Inf) > bool 0", minutes)
	}
	file := filepath.Join(t.TempDir(), "test.yaml")
	Replace(t, file, []byte(test.String()))
	Promtool(t, file)
}

// Firing is the query for an alert that fires.
func Firing(alert string) string {
	return fmt.Sprintf(`ALERTS{alertname=%q,alertstate="firing"}`, alert)
}

func samples(t T, metrics string) map[string]float64 {
	values := map[string]float64{}
	for line := range strings.Lines(metrics) {
		if last := strings.LastIndex(line, " "); !strings.HasPrefix(line, "#") {
			values[line[:last]] = Must(strconv.ParseFloat(strings.TrimSpace(line[last:]), 64))(t)
		}
	}
	return values
}

// Scrape reads /metrics.
func (s *Sidecar) Scrape(t T) string {
	return Must(s.Get("/metrics"))(t)
}
