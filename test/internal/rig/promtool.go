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

// RequireSeries fails unless each PromQL query has a result after ten simulated minutes, with the chart's alerts
// loaded. The arguments first and second are two scrapes of /metrics. Each series starts at its value in first, and
// changes every minute by as much as it did between the two scrapes.
func RequireSeries(t *testing.T, first, second string, queries ...string) {
	t.Helper()
	RequireSeriesAfter(t, 10, first, second, queries...)
}

// RequireSeriesAfter is RequireSeries for another number of minutes.
func RequireSeriesAfter(t *testing.T, minutes int, first, second string, queries ...string) {
	t.Helper()
	const target = `app="nodeward",node="a"`
	firstValues := samples(t, first)
	var test strings.Builder
	fmt.Fprintf(&test, "rule_files: [%q]\n", Root(t, "manifests/chart/files/alerts.yaml"))
	test.WriteString("tests:\n- interval: 1m\n  input_series:\n")
	fmt.Fprintf(&test, "  - {series: 'up{%s}', values: 1+0x%d}\n", target, minutes)
	for series, secondValue := range samples(t, second) {
		start := firstValues[series]
		step := secondValue - start
		name, labels, _ := strings.Cut(strings.TrimSuffix(series, "}"), "{")
		if name == "process_start_time_seconds" {
			// promtool's clock starts at zero.
			start = 0
			step = 0
		}
		withTarget := name + "{" + target + "," + labels + "}"
		fmt.Fprintf(&test, "  - {series: %q, values: '%f%+fx%d'}\n", withTarget, start, step, minutes)
	}
	test.WriteString("  promql_expr_test:\n")
	for _, query := range queries {
		// The comparison with -Inf drops results that are NaN.
		hasResult := "count((" + query + ") > -Inf) > bool 0"
		fmt.Fprintf(&test, "  - {expr: %q, eval_time: %dm, exp_samples: [{labels: '{}', value: 1}]}\n", hasResult, minutes)
	}
	file := filepath.Join(t.TempDir(), "test.yaml")
	Replace(t, file, []byte(test.String()))
	Promtool(t, file)
}

// Firing is the query for an alert that fires.
func Firing(alert string) string {
	return fmt.Sprintf(`ALERTS{alertname=%q,alertstate="firing"}`, alert)
}

// samples parses Prometheus' text format, and returns the value of each series.
func samples(t T, metrics string) map[string]float64 {
	values := map[string]float64{}
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		lastSpace := strings.LastIndex(line, " ")
		values[line[:lastSpace]] = Must(strconv.ParseFloat(strings.TrimSpace(line[lastSpace:]), 64))(t)
	}
	return values
}

// Scrape reads /metrics.
func (s *Sidecar) Scrape(t T) string {
	return Must(s.Get("/metrics"))(t)
}
