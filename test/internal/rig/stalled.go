package rig

import (
	"context"
	"net"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"
)

// Stalled is a gRPC client that never reads its answers.
type Stalled struct{ *grpc.ClientConn }

// DialStalled connects to the sidecar's socket. The flow-control window has room only for the start of a large answer.
func (s *Sidecar) DialStalled(t T) Stalled {
	dial := func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", s.Socket())
	}
	conn := Must(grpc.NewClient("passthrough:///localhost",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(64<<10),
		grpc.WithContextDialer(dial),
	))(t)
	t.Cleanup(func() { _ = conn.Close() }) // The test may have done so.
	return Stalled{conn}
}

// Ask calls a method that takes an empty request, and returns once the sidecar has begun to answer.
func (s Stalled) Ask(t T, method string) {
	stream := Must(s.NewStream(t.Context(), &grpc.StreamDesc{ServerStreams: true}, method))(t)
	require.NoError(t, stream.SendMsg(&emptypb.Empty{}))
	Must(stream.Header())(t)
}
