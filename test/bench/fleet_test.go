//go:build linux

package bench

import (
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// BenchmarkFleet counts, in the audit log, what 100 idle sidecars ask of the
// API server, and what they ask when it has been restarted.
func BenchmarkFleet(b *testing.B) {
	const size, quiet = 100, time.Minute
	b.ReportMetric(0, "ns/op")
	bed := bed{rig.StartCluster(b, rig.Options{Durable: true}).Install(b, ""), rig.Nodeward(b, false)}
	for range size {
		bed.serve(b, nil)
	}
	since := func(start time.Time) []rig.AuditEvent {
		return slices.DeleteFunc(bed.Audit(b, ""), func(e rig.AuditEvent) bool { return e.RequestReceivedTimestamp.Before(start) })
	}
	count := func(events []rig.AuditEvent, verb string) (n int) {
		for _, e := range events {
			if e.Verb == verb && (verb != "watch" || e.ResponseStatus.Code == http.StatusOK) {
				n++
			}
		}
		return n
	}
	rig.Until(b, "every start's Event", func() bool { return count(since(time.Time{}), "create") == size })
	b.ReportMetric(float64(len(since(time.Time{})))/size, "start-requests/node")

	started := time.Now()
	time.Sleep(quiet) // The window that is measured.
	b.ReportMetric(float64(len(since(started))), "idle-minute-requests")

	restarted := time.Now()
	bed.StartAPIServer(b)
	rig.Until(b, "every watch", func() bool { return count(since(restarted), "watch") >= size })
	burst := since(restarted)
	slices.SortFunc(burst, func(x, y rig.AuditEvent) int { return x.RequestReceivedTimestamp.Compare(y.RequestReceivedTimestamp) })
	perSecond, first, last := map[int64]int{}, burst[0].RequestReceivedTimestamp, burst[len(burst)-1].RequestReceivedTimestamp
	for _, e := range burst {
		perSecond[e.RequestReceivedTimestamp.Unix()]++
	}
	b.ReportMetric(float64(len(burst))/size, "reconnect-requests/node")
	b.ReportMetric(last.Sub(first).Seconds(), "reconnect-spread-s")
	b.ReportMetric(float64(slices.Max(slices.Collect(maps.Values(perSecond)))), "reconnect-peak-requests/s")
}
