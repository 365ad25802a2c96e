// Package metrics reports the sidecar's state, at /metrics and to `nodeward status`. No metric includes the key of a
// Node label, because those keys contain the names of datasets and the endpoint is open to the network.
package metrics

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/sidecar/internal/credential"
	"github.com/nodeward/nodeward/sidecar/internal/selftest"
	"github.com/nodeward/nodeward/sidecar/internal/writer"
)

// Metrics contains the Prometheus metrics of one sidecar.
type Metrics struct {
	// StaleCredentials counts the clients whose kubeconfig is not the current one.
	StaleCredentials prometheus.Counter
	// StartupTaint is 1 while the Node has the startup taint.
	StartupTaint prometheus.Gauge

	registry    *prometheus.Registry
	calls       *prometheus.CounterVec
	callSeconds *prometheus.HistogramVec
	writes      *prometheus.CounterVec
}

// New registers the metrics.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	m := &Metrics{
		registry: registry,
		StaleCredentials: factory.NewCounter(prometheus.CounterOpts{
			Name: "nodeward_stale_credentials_total",
			Help: "Number of times that a client of the generated kubeconfig rejected the sidecar's certificate or " +
				"sent a wrong token. A CSI plugin with an outdated kubeconfig does this until it is restarted.",
		}),
		StartupTaint: factory.NewGauge(prometheus.GaugeOpts{
			Name: "nodeward_startup_taint_present",
			Help: "1 while the Node has the startup taint that the sidecar removes once the CSI driver has " +
				"registered, otherwise 0.",
		}),
		calls: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "nodeward_calls_total",
			Help: "Number of calls to the sidecar that read or change the Node, " +
				"by gRPC status code (code) and by the API that received them (front: grpc or kubeconfig).",
		}, []string{"front", "code"}),
		callSeconds: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "nodeward_call_duration_seconds",
			Help: "Duration of the calls to the sidecar that read or change the Node, " +
				"by the API that received them (front: grpc or kubeconfig).",
			Buckets: prometheus.ExponentialBuckets(0.005, 4, 7),
		}, []string{"front"}),
		writes: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "nodeward_writes_total",
			Help: "Number of label patches that the sidecar sent to the API server, by result (success, " +
				"conflict or error).",
		}, []string{"result"}),
	}
	// Create these series at zero, so that an alert on their increase sees the first failure.
	for _, result := range []string{"success", "conflict", "error"} {
		m.writes.WithLabelValues(result)
	}
	for _, api := range []string{"grpc", "kubeconfig"} {
		for _, code := range []codes.Code{codes.OK, codes.Unavailable, codes.DeadlineExceeded, codes.Internal} {
			m.calls.WithLabelValues(api, code.String())
		}
	}
	return m
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	// Compression is off, because its buffers would use more memory than the few kilobytes that it saves.
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: 4})
}

// ObserveCall records a call to the gRPC API or the kubeconfig API.
func (m *Metrics) ObserveCall(api string, code codes.Code, took time.Duration) {
	m.calls.WithLabelValues(api, code.String()).Inc()
	m.callSeconds.WithLabelValues(api).Observe(took.Seconds())
}

// ExportWriter adds the metrics about queued changes and about lost and restored labels.
func (m *Metrics) ExportWriter(w *writer.Writer) {
	factory := promauto.With(m.registry)
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "nodeward_changes_waiting",
		Help: "Number of label changes that are queued in the sidecar or waiting for the API server's response.",
	}, func() float64 { return float64(w.Counts().Waiting) })
	factory.NewCounterFunc(prometheus.CounterOpts{
		Name: "nodeward_labels_lost_total",
		Help: "Number of times that another client removed a label from the Node while a mounted volume needed it.",
	}, func() float64 { return float64(w.Counts().Lost) })
	factory.NewCounterFunc(prometheus.CounterOpts{
		Name: "nodeward_labels_restored_total",
		Help: "Number of times that the sidecar restored a label that another client had removed.",
	}, func() float64 { return float64(w.Counts().Restored) })
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "nodeward_labels_missing",
		Help: "Number of labels that are missing from the Node now, although a mounted volume needs them or may " +
			"need them.",
	}, func() float64 { return float64(w.Counts().Missing) })
}

// ExportSelfTest adds the number of denials that the policy self-test has caused. An alert subtracts them from the API
// server's count of denials.
func (m *Metrics) ExportSelfTest(selfTest *selftest.Tester) {
	promauto.With(m.registry).NewCounterFunc(prometheus.CounterOpts{
		Name: "nodeward_policy_proof_denials_total",
		Help: "Number of dry-run requests of the policy self-test that the admission policy denied. " +
			"These denials are expected.",
	}, func() float64 { return float64(selfTest.Denials()) })
}

// ExportCredential adds the gauges of the generated kubeconfig.
func (m *Metrics) ExportCredential(keeper *credential.Keeper) {
	factory := promauto.With(m.registry)
	factory.NewGauge(prometheus.GaugeOpts{
		Name: "nodeward_credential_issued_timestamp_seconds",
		Help: "Unix time at which the sidecar generated the current kubeconfig. " +
			"A CSI plugin that started earlier must be restarted.",
	}).Set(float64(keeper.Issued.Unix()))
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "nodeward_credential_replaced",
		Help: "1 if the sidecar has replaced the generated kubeconfig and no CSI driver has called it since, " +
			"otherwise 0.",
	}, func() float64 { return oneIf(keeper.Replaced()) })
}

// CountWrites returns a function that calls patch, and counts each call by its result.
func (m *Metrics) CountWrites(patch writer.Patch) writer.Patch {
	return func(ctx context.Context, changes policy.Changes, resourceVersion string) (*corev1.Node, error) {
		node, err := patch(ctx, changes, resourceVersion)
		result := "success"
		if apierrors.IsConflict(err) {
			result = "conflict"
		} else if err != nil {
			result = "error"
		}
		m.writes.WithLabelValues(result).Inc()
		return node, err
	}
}
