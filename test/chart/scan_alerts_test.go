package chart

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/test/internal/rig"
)

func TestTheScheduledScanIsOffByDefault(t *testing.T) {
	t.Parallel()
	manifests := renderText(t, "--set", "monitoring.rules.enabled=true")
	require.NotContains(t, manifests, "CronJob")
	require.NotContains(t, manifests, "NodewardScan")
}

// The series have the names and labels that kube-state-metrics gives them.
func TestTheAlertsOfTheScheduledScan(t *testing.T) {
	t.Parallel()
	rendered := render(t, "--set", "monitoring.rules.enabled=true,scheduledScan.enabled=true,driver.enabled=false")
	type prometheusRule struct{ APIVersion, Kind, Metadata, Spec json.RawMessage }
	dir := t.TempDir()
	rig.Replace(t, filepath.Join(dir, "rules.json"), ofKind[prometheusRule](t, rendered, "PrometheusRule")[0].Spec)

	const cronJob = `{namespace="ns",cronjob="r-nodeward-scan"}`
	healthy := series{
		"kube_cronjob_info" + cronJob:               "1x60",
		"kube_cronjob_spec_suspend" + cronJob:       "0x60",
		"kube_cronjob_next_schedule_time" + cronJob: "4000x60",
	}
	job := func(created int, condition string) series {
		labels := fmt.Sprintf(`namespace="ns",job_name="r-nodeward-scan-%d"`, created)
		return series{
			"kube_job_created{" + labels + "}":                            fmt.Sprint(created, "x60"),
			"kube_job_" + condition + "{" + labels + `,condition="true"}`: "1x60",
		}
	}
	suspended := series{"kube_cronjob_spec_suspend" + cronJob: "1x60"}
	overdue := series{"kube_cronjob_next_schedule_time" + cronJob: "60x60"}

	var tests strings.Builder
	for _, c := range []struct {
		// A later set of series replaces the values in an earlier one.
		input     []series
		wantAlert string
	}{
		{input: []series{healthy}},
		{input: []series{healthy, job(1, "failed"), job(2, "complete")}},
		{input: []series{healthy, job(1, "failed")}, wantAlert: "NodewardScanFailed"},
		{input: []series{healthy, job(1, "complete"), job(2, "failed")}, wantAlert: "NodewardScanFailed"},
		{input: nil, wantAlert: "NodewardScanNotRunning"},
		{input: []series{healthy, suspended}, wantAlert: "NodewardScanNotRunning"},
		{input: []series{healthy, overdue}, wantAlert: "NodewardScanNotRunning"},
	} {
		writePromtoolTest(&tests, c.input, c.wantAlert)
	}
	rig.Replace(t, filepath.Join(dir, "test.yaml"), []byte("rule_files: [rules.json]\ntests:\n"+tests.String()))
	rig.Promtool(t, filepath.Join(dir, "test.yaml"))
}

// series has the values of some time series, in promtool's notation, by their name and labels.
type series map[string]string

// writePromtoolTest writes a test in which only this alert of the scan fires, or none if wantAlert is "".
func writePromtoolTest(test *strings.Builder, input []series, wantAlert string) {
	// The unrelated series keeps the input from being empty.
	all := series{"other": "1"}
	for _, part := range input {
		maps.Copy(all, part)
	}
	test.WriteString("- interval: 1m\n  input_series:\n")
	for name, values := range all {
		fmt.Fprintf(test, "  - {series: %q, values: %q}\n", name, values)
	}
	var want string
	if wantAlert != "" {
		want = fmt.Sprintf(`{labels: '{alertname="%s"}', value: 1}`, wantAlert)
	}
	const firing = `count by (alertname) (ALERTS{alertname=~"NodewardScan.*", alertstate="firing"})`
	fmt.Fprintf(test, "  promql_expr_test: [{expr: %q, eval_time: 50m, exp_samples: [%s]}]\n", firing, want)
}
