package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
)

// ExportStatus adds the gauges that are computed from the sidecar's status at each scrape.
func (m *Metrics) ExportStatus(status func(context.Context) *nodewardv1.GetStatusResponse) {
	m.registry.MustRegister(statusCollector(status))
}

type statusCollector func(context.Context) *nodewardv1.GetStatusResponse

// Describe sends nothing, which makes this an unchecked collector. Describing by collecting would compute a status
// before the sidecar has started.
func (statusCollector) Describe(chan<- *prometheus.Desc) {}

func (status statusCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("nodeward_"+name, help, nil, labels),
			prometheus.GaugeValue, value)
	}
	report := status(context.Background())
	gauge("build_info", "Always 1. The version label is the version of the running sidecar.",
		1, prometheus.Labels{"version": report.GetVersion()})
	gauge("ready", "1 while the sidecar is ready, as /readyz reports, otherwise 0.", oneIf(report.GetReady()), nil)
	gauge("policy_enforced",
		"1 while the policy self-test shows that the admission policy denies forbidden requests, otherwise 0.",
		oneIf(report.GetProof().GetVerdict() == nodewardv1.Proof_VERDICT_ENFORCED), nil)
	gauge("policy_proof_timestamp_seconds",
		"Unix time at which the policy self-test last showed whether the admission policy is enforced.",
		float64(report.GetProof().GetTime().GetSeconds()), nil)
	gauge("restrictions_unreadable", "1 while the Node's nodeward.io/allowed-labels or nodeward.io/max-labels "+
		"annotation is invalid, otherwise 0. No label can be added to the Node meanwhile.",
		oneIf(report.GetRestrictions().GetError() != ""), nil)

	counts := map[nodewardv1.Label_Usage]float64{}
	for _, label := range report.GetLabels() {
		counts[label.GetUsage()]++
	}
	usageNames := map[nodewardv1.Label_Usage]string{
		nodewardv1.Label_USAGE_IN_USE:  "in_use",
		nodewardv1.Label_USAGE_IDLE:    "idle",
		nodewardv1.Label_USAGE_UNKNOWN: "unknown",
	}
	for usage, name := range usageNames {
		gauge("labels", "Number of the CSI driver's labels on the Node, "+
			"by whether a mounted volume needs them (usage: in_use, idle or unknown).",
			counts[usage], prometheus.Labels{"usage": name})
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
