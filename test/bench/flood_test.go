//go:build linux

package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// BenchmarkFlood measures how well the sidecar answers real clients while idle connections flood both of its TCP ports.
// The real clients connect from 127.0.0.1, with a new connection for each request. The flood comes from another
// loopback address in one half of the cases, and from the clients' own address in the other half.
func BenchmarkFlood(b *testing.B) {
	bed := newTestbed(b)
	for _, source := range []string{"127.0.0.2", "127.0.0.1"} {
		for _, kind := range []string{"silent", "one-byte", "handshake"} {
			b.Run(fmt.Sprintf("from=%s/%s", source, kind), func(b *testing.B) {
				hideTimePerOp(b)
				sidecar, _ := bed.startSidecar(b, nil)
				switch kind {
				case "silent":
					sidecar.Flood(b, sidecar.Endpoint, source, rig.SendNothing)
					sidecar.Flood(b, sidecar.Listen, source, rig.SendNothing)
				case "one-byte":
					sidecar.Flood(b, sidecar.Endpoint, source, rig.SendOneByte)
					sidecar.Flood(b, sidecar.Listen, source, rig.SendOneByte)
				case "handshake":
					sidecar.Flood(b, sidecar.Endpoint, source, rig.SendOneByte)
					sidecar.Flood(b, sidecar.Listen, source, sidecar.ShakeHands(b))
				}
				reportAnswers(b, "healthz", func() error {
					_, err := sidecar.Get("/healthz")
					return err
				})
				reportAnswers(b, "patch", func() error {
					return sidecar.PatchOnNewConnection(b, rig.Set(rig.Name("fluid.io/f-bench")), time.Minute)
				})
				b.ReportMetric(sidecarMiB(b, sidecar, peakResidentMemory), "peak-MiB")
			})
		}
	}
}

// reportAnswers sends ten requests, and reports how long they took and how many of them failed.
func reportAnswers(b *testing.B, name string, request func() error) {
	var times samples
	failures := 0
	for range 10 {
		times.measure(b, func() error {
			if request() != nil {
				failures++
			}
			return nil
		})
	}
	b.ReportMetric(times.median(), name+"-ms")
	b.ReportMetric(slices.Max(times), name+"-slowest-ms")
	b.ReportMetric(float64(failures), name+"-failures")
}
