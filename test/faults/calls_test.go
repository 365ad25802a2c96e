//go:build linux

package faults

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// exceedLimit starts one call more than the limit, and sends no request on any of them, so that they stay in progress.
// It returns the error of the call that the sidecar refuses. The calls use two connections, to show that the limit
// applies to all connections together.
func exceedLimit(t *testing.T, s *rig.Sidecar, method string, limit int) error {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	conns := []*grpc.ClientConn{rig.Dial(t, s.Socket()), rig.Dial(t, s.Socket())}
	ended := make(chan error, limit+1)
	for i := range limit + 1 {
		call := rig.Must(conns[i%2].NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method))(t)
		go func() { ended <- call.RecvMsg(&emptypb.Empty{}) }()
	}
	return <-ended
}

func requireHealthy(t *testing.T, s *rig.Sidecar) {
	t.Helper()
	health := rig.Must(healthv1.NewHealthClient(s.Conn).Check(t.Context(), &healthv1.HealthCheckRequest{}))(t)
	require.Equal(t, healthv1.HealthCheckResponse_SERVING, health.GetStatus())
	probe := rig.Must(csi.NewIdentityClient(s.Conn).Probe(t.Context(), &csi.ProbeRequest{}))(t)
	require.True(t, probe.GetReady().GetValue())
	requireLive(t, s)
}

func TestEveryMethodIsBounded(t *testing.T) {
	t.Parallel()
	s := newFixture(t).sidecar

	t.Run("health watches", func(t *testing.T) {
		outcomes := s.CallAtOnce(t, 10, 1000, rig.WatchHealth)
		require.Equal(t, map[codes.Code]int{codes.OK: 64, codes.ResourceExhausted: 10_000 - 64}, outcomes)
		requireHealthy(t, s)
	})

	t.Run("other streams", func(t *testing.T) {
		for _, method := range []string{
			nodewardv1.Nodeward_WatchNode_FullMethodName,
			reflectionv1.ServerReflection_ServerReflectionInfo_FullMethodName,
		} {
			require.Equal(t, codes.ResourceExhausted, status.Code(exceedLimit(t, s, method, 64)), method)
		}
	})

	t.Run("metadata", func(t *testing.T) {
		ctx := metadata.AppendToOutgoingContext(t.Context(), "padding", strings.Repeat("x", 32<<10))
		_, err := s.API.GetStatus(ctx, &nodewardv1.GetStatusRequest{})
		require.ErrorContains(t, err, "header list size")
	})

	t.Run("calls", func(t *testing.T) {
		require.ErrorContains(t, exceedLimit(t, s, nodewardv1.Nodeward_GetStatus_FullMethodName, 512), "512 calls")
		require.NoError(t, s.Change(t.Context(), rig.Set("fluid.io/f-a")))
		require.ErrorContains(t, exceedLimit(t, s, nodewardv1.Nodeward_ChangeLabels_FullMethodName, 1024), "1024 calls")
		requireHealthy(t, s)
		require.ErrorContains(t, exceedLimit(t, s, healthv1.Health_Check_FullMethodName, 256), "256 health checks")
		requireLive(t, s)

		// The limits also cover the methods that nodeward does not implement.
		for _, service := range []grpc.ServiceDesc{
			csi.Identity_ServiceDesc, csi.Node_ServiceDesc, healthv1.Health_ServiceDesc, nodewardv1.Nodeward_ServiceDesc,
		} {
			for _, method := range service.Methods {
				name := "/" + service.ServiceName + "/" + method.MethodName
				err := s.Conn.Invoke(t.Context(), name, &emptypb.Empty{}, &emptypb.Empty{})
				require.Equal(t, codes.Unavailable, status.Code(err), name)
			}
		}
	})

	rig.Await(t, "a call to succeed, now that the other callers have left", func() error {
		_, err := s.API.GetStatus(t.Context(), &nodewardv1.GetStatusRequest{})
		return err
	})
}

// Package delegate opens a connection for each call, so waiting calls can use all of the socket's 512 connections.
func TestTheSidecarIsHealthyWhileLabelCallsWaitOnEveryConnection(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.hangAPIServer()
	var callers sync.WaitGroup
	t.Cleanup(callers.Wait)
	request := &nodewardv1.ChangeLabelsRequest{Set: rig.Labels("fluid.io/f-a")}
	for range 512 {
		client := nodewardv1.NewNodewardClient(rig.Dial(t, s.sidecar.Socket()))
		callers.Go(func() { _, _ = client.ChangeLabels(t.Context(), request) }) // Each ends by being cancelled.
	}
	// The test's own connection is the 512th.
	rig.AwaitAtLeast(t, "the number of waiting calls", 511, func() float64 {
		return s.sidecar.Metric(t, "nodeward_changes_waiting")
	})
	requireHealthy(t, s.sidecar)
}

func TestLargeRequestsAreBoundedByTheirTotalSize(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.hangAPIServer()
	attributes := rig.KeyAttribute("fluid.io/f-a")
	attributes["padding"] = strings.Repeat("x", 60<<10)
	var callers sync.WaitGroup
	t.Cleanup(callers.Wait)
	// Together these are 6 MiB.
	volumes := rig.Keys("volume-", 100)
	ended := make(chan error, len(volumes))
	for _, volume := range volumes {
		callers.Go(func() { ended <- rig.Stage(t.Context(), s.sidecar.Conn, volume, attributes) })
	}
	require.ErrorContains(t, <-ended, "4 MiB of large requests")
	requireHealthy(t, s.sidecar)
}
