package grpcapi

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
	"github.com/nodeward/nodeward/sidecar/internal/serving"
)

// maxStatusReports limits how many GetStatus responses can wait to be encoded. Each is a separate copy, whereas the
// responses with the Node share their data.
const maxStatusReports = 16

// responseEncoder limits the memory that large responses use. gRPC keeps a response queued after its call has ended,
// for as long as the client does not read it, so a limit on calls is not enough.
//
// The encoder has two parts. Its interceptors encode each response, and count the response until it has been sent. It
// is also the server's codec, and as such passes the bytes that are already encoded on to gRPC.
type responseEncoder struct {
	encoding.CodecV2
	unread serving.UnreadResponses
	// statusSlots contains one value for each GetStatus call that is building or encoding its response.
	statusSlots chan struct{}
}

func newResponseEncoder() *responseEncoder {
	return &responseEncoder{
		CodecV2:     encoding.GetCodecV2(protocodec.Name),
		statusSlots: make(chan struct{}, maxStatusReports),
	}
}

// Marshal implements encoding.CodecV2.
func (e *responseEncoder) Marshal(message any) (mem.BufferSlice, error) {
	if encoded, ok := message.(mem.Buffer); ok {
		return mem.BufferSlice{encoded}, nil
	}
	return e.CodecV2.Marshal(message)
}

func (e *responseEncoder) interceptUnary(
	ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler,
) (any, error) {
	if info.FullMethod == nodewardv1.Nodeward_GetStatus_FullMethodName {
		select {
		case e.statusSlots <- struct{}{}:
			defer func() { <-e.statusSlots }()
		case <-ctx.Done():
			return nil, status.FromContextError(ctx.Err()).Err()
		}
	}
	resp, err := handler(ctx, req)
	if err != nil {
		return nil, err
	}
	return e.encode(ctx, resp.(proto.Message))
}

func (e *responseEncoder) interceptStream(
	server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler,
) error {
	return handler(server, encodingStream{ServerStream: stream, encoder: e})
}

// encodingStream passes each message that it sends through the encoder.
type encodingStream struct {
	grpc.ServerStream
	encoder *responseEncoder
}

func (s encodingStream) SendMsg(message any) error {
	encoded, err := s.encoder.encode(s.Context(), message.(proto.Message))
	if err != nil {
		return err
	}
	return s.ServerStream.SendMsg(encoded)
}

func (e *responseEncoder) encode(ctx context.Context, message proto.Message) (mem.Buffer, error) {
	// Small responses are not counted, so that health checks and label changes work while large responses are left
	// unread. gRPC also does not report when it has sent a small response.
	if mem.IsBelowBufferPoolingThreshold(proto.Size(message)) {
		data, err := proto.Marshal(message)
		return mem.SliceBuffer(data), err
	}
	response, err := e.unread.Add(func() ([]byte, error) {
		// Equal messages can share their bytes only if the encoding is deterministic.
		return proto.MarshalOptions{Deterministic: true}.Marshal(message)
	})
	if err != nil {
		return nil, err
	}
	// gRPC returns a buffer to its pool once it has sent the buffer. It does not if the connection ends first, so the
	// response is released in that case too.
	stopWatchingConnection := context.AfterFunc(connectionOf(ctx).ctx, response.Release)
	pool := notifyingPool{onPut: func() {
		stopWatchingConnection()
		response.Release()
	}}
	return mem.NewBuffer(&response.Data, pool), nil
}

// notifyingPool is a buffer pool that keeps no buffers, and only reports when gRPC returns one.
type notifyingPool struct {
	mem.NopBufferPool
	onPut func()
}

func (p notifyingPool) Put(*[]byte) { p.onPut() }
