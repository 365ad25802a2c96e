//go:build linux

package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// The callers' address is 127.0.0.1, and each of their requests opens a new connection.
func BenchmarkFlood(b *testing.B) {
	bed := newBed(b)
	for _, source := range []string{"127.0.0.2", "127.0.0.1"} {
		for _, kind := range []string{"silent", "one-byte", "handshake"} {
			b.Run(fmt.Sprintf("from=%s/%s", source, kind), func(b *testing.B) {
				b.ReportMetric(0, "ns/op")
				s, _ := bed.serve(b, nil)
				switch kind {
				case "silent":
					s.Flood(b, s.Endpoint, source, rig.SendNothing)
					s.Flood(b, s.Listen, source, rig.SendNothing)
				case "one-byte":
					s.Flood(b, s.Endpoint, source, rig.SendOneByte)
					s.Flood(b, s.Listen, source, rig.SendOneByte)
				case "handshake":
					s.Flood(b, s.Endpoint, source, rig.SendOneByte)
					s.Flood(b, s.Listen, source, s.ShakeHands(b))
				}
				reportAnswers(b, "healthz", func() error { _, err := s.Get("/healthz"); return err })
				reportAnswers(b, "patch", func() error {
					return s.PatchOnNewConnection(b, rig.Set(rig.Name("fluid.io/f-bench")), time.Minute)
				})
				b.ReportMetric(memory(b, s, "VmHWM"), "peak-MiB")
			})
		}
	}
}

// reportAnswers sends ten requests, and reports how long they took and how many of them failed.
func reportAnswers(b *testing.B, name string, request func() error) {
	var times samples
	failures := 0
	for range 10 {
		times.time(b, func() error {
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
