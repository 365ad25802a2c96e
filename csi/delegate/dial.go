package delegate

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
)

// Dial returns a connection to nodeward's socket, which serves csi.v1, nodeward.v1 and the gRPC health service. The
// connection is made at the first call, and is made again soon after nodeward restarts.
func Dial(socket string) (*grpc.ClientConn, error) {
	redial := backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: time.Second}
	// gRPC parses the target as a URL, which could change the path. The dialer gets the path directly instead.
	return grpc.NewClient("passthrough:///localhost",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: redial, MinConnectTimeout: timeout}))
}
