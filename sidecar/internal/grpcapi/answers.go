package grpcapi

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
	"github.com/nodeward/nodeward/sidecar/internal/serving"
)

// answers limits the memory that large responses use. gRPC keeps a response queued after its call has ended, for as
// long as the client does not read it, so a limit on calls is not enough. The interceptors of answers encode each
// response, and its codec passes the encoded bytes on.
type answers struct {
	encoding.CodecV2
	unread serving.Answers
	// reporting limits how many GetStatus responses can wait to be encoded. Each is a separate copy, whereas the
	// responses with the Node share their data.
	reporting chan struct{}
}

func newAnswers() *answers {
	return &answers{CodecV2: encoding.GetCodecV2(protocodec.Name), reporting: make(chan struct{}, 16)}
}

func (a *answers) Marshal(message any) (mem.BufferSlice, error) {
	if encoded, ok := message.(mem.Buffer); ok {
		return mem.BufferSlice{encoded}, nil
	}
	return a.CodecV2.Marshal(message)
}

func (a *answers) unary(
	ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler,
) (any, error) {
	if info.FullMethod == nodewardv1.Nodeward_GetStatus_FullMethodName {
		select {
		case a.reporting <- struct{}{}:
			defer func() { <-a.reporting }()
		case <-ctx.Done():
			return nil, status.FromContextError(ctx.Err()).Err()
		}
	}
	resp, err := handler(ctx, req)
	if err != nil {
		return nil, err
	}
	return a.encode(ctx, resp.(proto.Message))
}

func (a *answers) stream(
	server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler,
) error {
	return handler(server, encodingStream{stream, a})
}

type encodingStream struct {
	grpc.ServerStream
	answers *answers
}

func (s encodingStream) SendMsg(message any) error {
	encoded, err := s.answers.encode(s.Context(), message.(proto.Message))
	if err != nil {
		return err
	}
	return s.ServerStream.SendMsg(encoded)
}

func (a *answers) encode(ctx context.Context, message proto.Message) (mem.Buffer, error) {
	// Small responses are not counted, so that health checks and label changes work while large responses are left
	// unread. gRPC also does not report when it has sent a small response.
	if mem.IsBelowBufferPoolingThreshold(proto.Size(message)) {
		data, err := proto.Marshal(message)
		return mem.SliceBuffer(data), err
	}
	answer, err := a.unread.Hold(func() ([]byte, error) {
		return proto.MarshalOptions{Deterministic: true}.Marshal(message)
	})
	if err != nil {
		return nil, err
	}
	// gRPC returns a buffer to its pool once it has sent the buffer. It does not if the connection ends first, so the
	// response is released in that case too.
	stop := context.AfterFunc(ctx.Value(connections{}).(connection).alive, answer.Release)
	return mem.NewBuffer(&answer.Data, onPut{sent: func() { stop(); answer.Release() }}), nil
}

type onPut struct {
	mem.NopBufferPool
	sent func()
}

func (p onPut) Put(*[]byte) { p.sent() }

// connections is a stats handler that adds the connection to the context of each call. It is also the context key.
type connections struct{}

type connection struct {
	alive context.Context
	end   context.CancelFunc
}

func (connections) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context {
	alive, end := context.WithCancel(ctx)
	return context.WithValue(ctx, connections{}, connection{alive, end})
}

func (connections) HandleConn(ctx context.Context, event stats.ConnStats) {
	if _, ended := event.(*stats.ConnEnd); ended {
		ctx.Value(connections{}).(connection).end()
	}
}

func (connections) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context { return ctx }
func (connections) HandleRPC(context.Context, stats.RPCStats)                       {}
