package grpcapi

import (
	"context"
	"runtime"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
	"google.golang.org/protobuf/proto"

	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
	"github.com/nodeward/nodeward/sidecar/internal/serving"
)

// These limits apply to the whole server, however many connections the calls arrive on.
// A call past its limit is refused at once, because a call that waited would use as much memory as one that runs.
const (
	maxHealthChecks = 256
	// maxOtherCalls is shared by all unary methods that limiterFor does not list.
	maxOtherCalls       = 512
	maxStreamsPerMethod = 64

	// maxLargeRequestBytes bounds the total size of the requests that are over smallRequestBytes.
	// The limits on calls alone would allow 1,792 requests of 64 KiB, which are larger still once decoded.
	maxLargeRequestBytes = 4 << 20
	smallRequestBytes    = 1 << 10
)

// limits restricts the calls and streams of every service that is registered with the server.
type limits struct {
	gate              *serving.Gate
	healthChecks      limiter
	otherCalls        limiter
	largeRequestBytes *semaphore.Weighted
}

// limiter runs call if there is room for it, and otherwise returns a gRPC status.
type limiter func(ctx context.Context, call func(context.Context) error) error

func newLimits(gate *serving.Gate) *limits {
	return &limits{
		gate: gate,
		healthChecks: atMost(maxHealthChecks, status.Errorf(codes.Unavailable,
			"%d health checks are already in progress, which is nodeward's limit. Repeat the health check later",
			maxHealthChecks)),
		otherCalls: atMost(maxOtherCalls, status.Errorf(codes.Unavailable,
			"%d calls are already in progress, which is nodeward's limit. Repeat the call later", maxOtherCalls)),
		largeRequestBytes: semaphore.NewWeighted(maxLargeRequestBytes),
	}
}

// atMost returns a limiter that runs up to limit calls at once, and refuses further calls with refusal.
func atMost(limit int64, refusal error) limiter {
	slots := semaphore.NewWeighted(limit)
	return func(ctx context.Context, call func(context.Context) error) error {
		if !slots.TryAcquire(1) {
			return refusal
		}
		defer slots.Release(1)
		return call(ctx)
	}
}

// limiterFor returns the limiter of a unary method. Calls that wait for the API server and
// health checks each have their own, so that no other kind of call can crowd them out.
func (l *limits) limiterFor(method string) limiter {
	switch method {
	case csi.Node_NodeStageVolume_FullMethodName,
		csi.Node_NodeUnstageVolume_FullMethodName,
		nodewardv1.Nodeward_GetNode_FullMethodName,
		nodewardv1.Nodeward_ChangeLabels_FullMethodName:
		return func(ctx context.Context, call func(context.Context) error) error {
			return l.gate.Do(ctx, "grpc", method, call)
		}
	case healthv1.Health_Check_FullMethodName, csi.Identity_Probe_FullMethodName:
		return l.healthChecks
	default:
		return l.otherCalls
	}
}

// apply returns a copy of the service in which every method is limited.
//
// An interceptor cannot apply these limits, because gRPC calls it only after it has waited for a unary call's request.
// A tap handle cannot either, because gRPC keeps the timer of each call that it refuses until the call's deadline.
func (l *limits) apply(service *grpc.ServiceDesc) *grpc.ServiceDesc {
	limited := *service
	limited.Methods = nil
	limited.Streams = nil
	for _, method := range service.Methods {
		fullName := "/" + service.ServiceName + "/" + method.MethodName
		method.Handler = limitCalls(method.Handler, l.limiterFor(fullName))
		limited.Methods = append(limited.Methods, method)
	}
	for _, stream := range service.Streams {
		refusal := status.Errorf(codes.ResourceExhausted,
			"%d %s streams are already open, which is nodeward's limit. Close a stream before you open another",
			maxStreamsPerMethod, stream.StreamName)
		stream.Handler = limitStreams(stream.Handler, atMost(maxStreamsPerMethod, refusal))
		limited.Streams = append(limited.Streams, stream)
	}
	return &limited
}

func limitCalls(handler grpc.MethodHandler, limit limiter) grpc.MethodHandler {
	return func(
		service any, ctx context.Context, decode func(any) error, next grpc.UnaryServerInterceptor,
	) (any, error) {
		var response any
		err := limit(ctx, func(ctx context.Context) (err error) {
			response, err = handler(service, ctx, decode, next)
			return err
		})
		return response, err
	}
}

func limitStreams(handler grpc.StreamHandler, limit limiter) grpc.StreamHandler {
	return func(service any, stream grpc.ServerStream) error {
		return limit(stream.Context(), func(context.Context) error { return handler(service, stream) })
	}
}

// limitLargeRequests is an interceptor, because the size of a request is known only once it has been read.
func (l *limits) limitLargeRequests(
	ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler,
) (any, error) {
	size := int64(proto.Size(request.(proto.Message)))
	if size <= smallRequestBytes {
		return handler(ctx, request)
	}
	if !l.largeRequestBytes.TryAcquire(size) {
		return nil, status.Errorf(codes.Unavailable,
			"%d MiB of large requests are already in progress, which is nodeward's limit. Repeat the call later",
			maxLargeRequestBytes>>20)
	}
	defer l.largeRequestBytes.Release(size)
	return handler(ctx, request)
}

// yieldToNewCalls runs in a connection's reader before gRPC starts a goroutine for a call. Without it the readers can
// start tens of thousands of goroutines, each with its stack, before the first of them has run and been refused.
func yieldToNewCalls(ctx context.Context, _ *tap.Info) (context.Context, error) {
	runtime.Gosched()
	return ctx, nil
}
