//go:build linux

package faults

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// livenessTimeout is how long the chart lets the kubelet wait for /healthz.
const livenessTimeout = 5 * time.Second

func requireLive(t *testing.T, s *rig.Sidecar) {
	t.Helper()
	kubelet := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: livenessTimeout}
	response, err := kubelet.Get("http://" + s.Endpoint + "/healthz")
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusOK, response.StatusCode)
}

// The callers' address is 127.0.0.1. This test is not parallel, because the floods would slow the other tests.
func TestCallersAreAnsweredDuringAFloodOfIdleConnections(t *testing.T) {
	s := newFixture(t)
	floods := map[string]struct {
		source  string
		opening rig.Opening
	}{
		"silent, from the callers' address":   {source: "127.0.0.1", opening: rig.SendNothing},
		"silent, from another address":        {source: "127.0.0.2", opening: rig.SendNothing},
		"half-finished, from another address": {source: "127.0.0.2", opening: rig.SendOneByte},
	}
	for name, flood := range floods {
		t.Run(name+"/the kubelet", func(t *testing.T) {
			s.sidecar.Flood(t, s.sidecar.Endpoint, flood.source, flood.opening)
			requireLive(t, s.sidecar)
		})
		t.Run(name+"/the driver", func(t *testing.T) {
			s.sidecar.Flood(t, s.sidecar.Listen, flood.source, flood.opening)
			require.NoError(t, s.sidecar.PatchOnNewConnection(t, rig.Set("fluid.io/f-a"), livenessTimeout))
		})
	}

	t.Run("a driver that waits for the API server keeps its connection", func(t *testing.T) {
		arrived, release := s.proxy.HoldWrite()
		patched := make(chan error, 1)
		go func() { patched <- s.sidecar.PatchOnNewConnection(t, rig.Set("fluid.io/f-b"), time.Minute) }()
		<-arrived
		s.sidecar.Flood(t, s.sidecar.Listen, "127.0.0.1", rig.SendOneByte)
		// This request is behind the whole flood, so the sidecar has closed many connections when it answers.
		rig.Await(t, "a read through the flood", func() error {
			return s.sidecar.Generated.CoreV1().RESTClient().Get().Resource("nodes").Name(s.node).Do(t.Context()).Error()
		})
		release()
		require.NoError(t, <-patched)
	})
}
