// Package grpcapi serves gRPC on the unix socket in the state directory.
package grpcapi

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/nodeward/nodeward/sidecar/internal/serving"
)

const (
	// maxMetadataBytes replaces gRPC's default of 16 MiB for each call.
	maxMetadataBytes = 16 << 10
	// streamWindowBytes is how much a client may send on a stream before the server reads it.
	// By default gRPC lets that grow to 16 MiB.
	streamWindowBytes = 64 << 10
)

// Server is a gRPC server that applies the limits of limits.go to every service that is registered with it.
type Server struct {
	grpc   *grpc.Server
	limits *limits
}

// NewServer returns a server with reflection. Calls that wait for the API server
// share gate with the kubeconfig's requests. The server's streams end with ctx.
func NewServer(ctx context.Context, gate *serving.Gate) *Server {
	encoder := newResponseEncoder()
	server := &Server{limits: newLimits(gate)}
	server.grpc = grpc.NewServer(
		grpc.MaxRecvMsgSize(serving.MaxRequestBytes),
		grpc.MaxHeaderListSize(maxMetadataBytes),
		grpc.StaticStreamWindowSize(streamWindowBytes),
		// This limit is above the gate's, so that an excess call is refused by the gate instead of waiting.
		grpc.MaxConcurrentStreams(2*serving.MaxWaiting),
		grpc.ConnectionTimeout(5*time.Second),
		// With gRPC's default sizes, these buffers would be most of the memory that a connection uses.
		grpc.ReadBufferSize(4<<10),
		grpc.WriteBufferSize(4<<10),
		grpc.InTapHandle(yieldToNewCalls),
		grpc.StatsHandler(connectionTracker{}),
		grpc.ForceServerCodecV2(encoder),
		grpc.ChainUnaryInterceptor(server.limits.limitLargeRequests, encoder.interceptUnary),
		grpc.ChainStreamInterceptor(endStreamsWith(ctx), encoder.interceptStream),
	)
	reflection.Register(server)
	return server
}

// RegisterService implements grpc.ServiceRegistrar.
func (s *Server) RegisterService(service *grpc.ServiceDesc, implementation any) {
	s.grpc.RegisterService(s.limits.apply(service), implementation)
}

// GetServiceInfo lists the services for reflection.
func (s *Server) GetServiceInfo() map[string]grpc.ServiceInfo {
	return s.grpc.GetServiceInfo()
}

// endStreamsWith ends all streams when the server starts to shut down. An open watch would otherwise delay the
// shutdown.
func endStreamsWith(serverCtx context.Context) grpc.StreamServerInterceptor {
	return func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		ctx, cancel := context.WithCancel(stream.Context())
		defer cancel()
		stopWatchingServer := context.AfterFunc(serverCtx, cancel)
		defer stopWatchingServer()
		err := handler(server, streamWithContext{ServerStream: stream, ctx: ctx})
		if serverCtx.Err() != nil {
			return status.Error(codes.Unavailable,
				"nodeward is stopping or restarting, so this stream has ended. Reconnect and watch again")
		}
		return err
	}
}

type streamWithContext struct {
	grpc.ServerStream
	ctx context.Context
}

func (s streamWithContext) Context() context.Context { return s.ctx }

// Serve answers on the socket until ctx ends, then lets running calls finish. If the socket's file is removed
// meanwhile, Serve continues on a new socket.
func (s *Server) Serve(ctx context.Context, socket *Socket) {
	for ctx.Err() == nil {
		listener := socket.listener
		// Serve returns when the listener is closed. If it stops for another reason, /healthz fails.
		go func() { _ = s.grpc.Serve(listener) }()
		socket.awaitReplacement(ctx)
	}
	forceStop := time.AfterFunc(serving.DrainTimeout, s.grpc.Stop)
	defer forceStop.Stop()
	s.grpc.GracefulStop()
}
