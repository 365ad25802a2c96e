package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
)

// ExportStatus adds the gauges that are read off the status at each scrape.
func (m *Metrics) ExportStatus(status func(context.Context) *nodewardv1.GetStatusResponse) {
	m.registry.MustRegister(statusCollector(status))
}

type statusCollector func(context.Context) *nodewardv1.GetStatusResponse

// Describe sends nothing, since the other way to describe is to collect.
func (statusCollector) Describe(chan<- *prometheus.Desc) {}

func (status statusCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("nodeward_"+name, help, nil, labels), prometheus.GaugeValue, value)
	}
	report := status(context.Background())
	gauge("build_info", "The running version.", 1, prometheus.Labels{"version": report.GetVersion()})
	gauge("ready", "1 while /readyz passes.", indicator(report.GetReady()), nil)
	gauge("policy_enforced", "1 while recent dry runs show that the policy denies.",
		indicator(report.GetProof().GetVerdict() == nodewardv1.Proof_VERDICT_ENFORCED), nil)
	gauge("policy_proof_timestamp_seconds", "The time of the last conclusive dry run.", float64(report.GetProof().GetTime().GetSeconds()), nil)
	gauge("restrictions_unreadable", "1 while a restriction annotation cannot be read, which blocks every addition.",
		indicator(report.GetRestrictions().GetError() != ""), nil)

	counts := map[nodewardv1.Label_Usage]float64{}
	for _, label := range report.GetLabels() {
		counts[label.GetUsage()]++
	}
	for usage, name := range map[nodewardv1.Label_Usage]string{
		nodewardv1.Label_USAGE_IN_USE: "in_use", nodewardv1.Label_USAGE_IDLE: "idle", nodewardv1.Label_USAGE_UNKNOWN: "unknown",
	} {
		gauge("labels", "Owned labels on the Node, by whether a mount depends on them.", counts[usage], prometheus.Labels{"usage": name})
	}
}

func indicator(on bool) float64 {
	if on {
		return 1
	}
	return 0
}
