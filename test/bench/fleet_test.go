//go:build linux

package bench

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/nodeward/nodeward/test/internal/rig"
)

const fleetSize = 100

// BenchmarkFleet uses the audit log to count the requests that 100 sidecars send to the API server: when they start,
// while they are idle, and after the API server has restarted.
func BenchmarkFleet(b *testing.B) {
	hideTimePerOp(b)
	cluster := rig.StartCluster(b, rig.Options{Durable: true})
	bed := testbed{Release: cluster.Install(b, ""), binary: rig.Nodeward(b, false)}
	bed.measureFleetStart(b)
	bed.measureIdleFleet(b)
	bed.measureFleetReconnect(b)
}

func (bed testbed) measureFleetStart(b *testing.B) {
	for range fleetSize {
		bed.startSidecar(b, nil)
	}
	// Each sidecar creates one Event when it starts, and nothing else.
	isCreate := func(request rig.AuditEvent) bool { return request.Verb == "create" }
	rig.Await(b, "every sidecar to create its Event", func() error {
		if events := countRequests(bed.Audit(b, ""), isCreate); events != fleetSize {
			return fmt.Errorf("%d sidecars have sent %d create requests", fleetSize, events)
		}
		return nil
	})
	b.ReportMetric(float64(len(bed.Audit(b, "")))/fleetSize, "start-requests/node")
}

func (bed testbed) measureIdleFleet(b *testing.B) {
	started := time.Now()
	time.Sleep(time.Minute) // This minute is the period that is measured.
	b.ReportMetric(float64(len(bed.requestsSince(b, started))), "idle-minute-requests")
}

func (bed testbed) measureFleetReconnect(b *testing.B) {
	restarted := time.Now()
	bed.StartAPIServer(b)
	isAcceptedWatch := func(request rig.AuditEvent) bool {
		return request.Verb == "watch" && request.ResponseStatus.Code == http.StatusOK
	}
	rig.Await(b, "every sidecar to watch its Node again", func() error {
		if watches := countRequests(bed.requestsSince(b, restarted), isAcceptedWatch); watches < fleetSize {
			return fmt.Errorf("%d sidecars have started %d watches", fleetSize, watches)
		}
		return nil
	})

	var arrivals []time.Time
	requestsBySecond := map[int64]int{}
	for _, request := range bed.requestsSince(b, restarted) {
		arrivals = append(arrivals, request.RequestReceivedTimestamp)
		requestsBySecond[request.RequestReceivedTimestamp.Unix()]++
	}
	first := slices.MinFunc(arrivals, time.Time.Compare)
	last := slices.MaxFunc(arrivals, time.Time.Compare)
	inBusiestSecond := slices.Max(slices.Collect(maps.Values(requestsBySecond)))
	b.ReportMetric(float64(len(arrivals))/fleetSize, "reconnect-requests/node")
	b.ReportMetric(last.Sub(first).Seconds(), "reconnect-spread-s")
	b.ReportMetric(float64(inBusiestSecond), "reconnect-peak-requests/s")
}

// requestsSince returns the requests that the API server has received from any sidecar since that time.
func (bed testbed) requestsSince(b *testing.B, start time.Time) []rig.AuditEvent {
	isEarlier := func(request rig.AuditEvent) bool { return request.RequestReceivedTimestamp.Before(start) }
	return slices.DeleteFunc(bed.Audit(b, ""), isEarlier)
}

func countRequests(requests []rig.AuditEvent, matches func(rig.AuditEvent) bool) int {
	count := 0
	for _, request := range requests {
		if matches(request) {
			count++
		}
	}
	return count
}
