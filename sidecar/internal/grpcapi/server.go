// Package grpcapi serves gRPC on the unix socket in the state directory.
package grpcapi

import (
	"context"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
	"github.com/nodeward/nodeward/sidecar/internal/serving"
)

// NewServer returns a server with reflection, whose calls are bounded by gate
// and whose streams end with ctx.
func NewServer(ctx context.Context, gate *serving.Gate) *grpc.Server {
	answers := newAnswers()
	server := grpc.NewServer(
		grpc.MaxRecvMsgSize(serving.MaxRequestBytes),
		// Above the gate's bound, so that one call too many is refused, not parked.
		grpc.MaxConcurrentStreams(2*serving.MaxWaiting),
		grpc.ConnectionTimeout(5*time.Second),
		// A connection's own buffers would cost more than all else that it holds.
		grpc.ReadBufferSize(4<<10), grpc.WriteBufferSize(4<<10),
		grpc.StatsHandler(connections{}),
		grpc.ForceServerCodecV2(answers),
		grpc.ChainUnaryInterceptor(gated(gate), answers.unary),
		grpc.ChainStreamInterceptor(endingWith(ctx), answers.stream),
	)
	reflection.Register(server)
	return server
}

// gated leaves out the calls that do not wait for the API server, so that
// health and status answer when the gate is full.
func gated(gate *serving.Gate) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (resp any, err error) {
		switch info.FullMethod {
		case csi.Node_NodeStageVolume_FullMethodName, csi.Node_NodeUnstageVolume_FullMethodName,
			nodewardv1.Nodeward_GetNode_FullMethodName, nodewardv1.Nodeward_ChangeLabels_FullMethodName:
			err = gate.Do(ctx, "grpc", info.FullMethod, func(ctx context.Context) error {
				resp, err = handler(ctx, req)
				return err
			})
			return resp, err
		default:
			return handler(ctx, req)
		}
	}
}

// endingWith ends watches at the start of a drain, which they would otherwise hold up.
func endingWith(serving context.Context) grpc.StreamServerInterceptor {
	return func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		ctx, cancel := context.WithCancel(stream.Context())
		defer cancel()
		defer context.AfterFunc(serving, cancel)()
		err := handler(server, boundedStream{stream, ctx})
		if serving.Err() != nil {
			return status.Error(codes.Unavailable, "nodeward is restarting: watch again")
		}
		return err
	}
}

type boundedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s boundedStream) Context() context.Context { return s.ctx }

// Serve answers on the socket until ctx ends, then lets running calls finish.
func Serve(ctx context.Context, server *grpc.Server, socket *Socket) {
	for ctx.Err() == nil {
		listener := socket.listener
		go func() { _ = server.Serve(listener) }() // It ends when the listener closes; /healthz notices any other end.
		socket.awaitReplacement(ctx)
	}
	impatience := time.AfterFunc(serving.DrainTimeout, server.Stop)
	defer impatience.Stop()
	server.GracefulStop()
}
