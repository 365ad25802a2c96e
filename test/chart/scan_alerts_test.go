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
	manifests := rig.Must(template(t, "", rig.Chart(t), "--set", "monitoring.rules.enabled=true"))(t)
	require.NotContains(t, manifests, "CronJob")
	require.NotContains(t, manifests, "NodewardScan")
}

// The series have the names and labels that kube-state-metrics gives them.
func TestTheAlertsOfTheScheduledScan(t *testing.T) {
	t.Parallel()
	rendered := render(t, "--set", "monitoring.rules.enabled=true,scheduledScan.enabled=true,driver.enabled=false")
	type prometheusRule struct{ APIVersion, Kind, Metadata, Spec json.RawMessage }
	dir := t.TempDir()
	rig.Replace(t, filepath.Join(dir, "rules.json"), all[prometheusRule](t, rendered, "PrometheusRule")[0].Spec)

	const cronJob = `{namespace="ns",cronjob="r-nodeward-scan"}`
	healthy := map[string]string{
		"kube_cronjob_info" + cronJob:               "1x60",
		"kube_cronjob_spec_suspend" + cronJob:       "0x60",
		"kube_cronjob_next_schedule_time" + cronJob: "4000x60",
	}
	job := func(created int, condition string) map[string]string {
		labels := fmt.Sprintf(`namespace="ns",job_name="r-nodeward-scan-%d"`, created)
		return map[string]string{
			"kube_job_created{" + labels + "}":                            fmt.Sprint(created, "x60"),
			"kube_job_" + condition + "{" + labels + `,condition="true"}`: "1x60",
		}
	}
	var tests strings.Builder
	for _, c := range []struct {
		series []map[string]string
		fires  string
	}{
		{[]map[string]string{healthy}, ""},
		{[]map[string]string{healthy, job(1, "failed"), job(2, "complete")}, ""},
		{[]map[string]string{healthy, job(1, "failed")}, "NodewardScanFailed"},
		{[]map[string]string{healthy, job(1, "complete"), job(2, "failed")}, "NodewardScanFailed"},
		{nil, "NodewardScanNotRunning"},
		{[]map[string]string{healthy, {"kube_cronjob_spec_suspend" + cronJob: "1x60"}}, "NodewardScanNotRunning"},
		{[]map[string]string{healthy, {"kube_cronjob_next_schedule_time" + cronJob: "60x60"}}, "NodewardScanNotRunning"},
	} {
		series := map[string]string{"other": "1"}
		for _, part := range c.series {
			maps.Copy(series, part)
		}
		tests.WriteString("- interval: 1m\n  input_series:\n")
		for name, values := range series {
			fmt.Fprintf(&tests, "  - {series: %q, values: %q}\n", name, values)
		}
		var want string
		if c.fires != "" {
			want = fmt.Sprintf(`{labels: '{alertname="%s"}', value: 1}`, c.fires)
		}
		const firing = `count by (alertname) (ALERTS{alertname=~"NodewardScan.*", alertstate="firing"})`
		fmt.Fprintf(&tests, "  promql_expr_test: [{expr: %q, eval_time: 50m, exp_samples: [%s]}]\n", firing, want)
	}
	rig.Replace(t, filepath.Join(dir, "test.yaml"), []byte("rule_files: [rules.json]\ntests:\n"+tests.String()))
	rig.Promtool(t, filepath.Join(dir, "test.yaml"))
}
