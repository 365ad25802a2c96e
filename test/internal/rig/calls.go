package rig

import (
	"context"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

// Call makes one gRPC call.
type Call func(context.Context, *grpc.ClientConn) error

// CallAtOnce opens that many connections to the sidecar's socket, and starts callsEach concurrent calls on each.
// When all calls have returned, it reports how many ended with each code. The connections stay open.
func (s *Sidecar) CallAtOnce(t T, connections, callsEach int, call Call) map[codes.Code]int {
	var mu sync.Mutex
	var callers sync.WaitGroup
	outcomes := map[codes.Code]int{}
	start := make(chan struct{})
	for range connections {
		conn := Dial(t, s.Socket())
		for range callsEach {
			callers.Go(func() {
				<-start
				err := call(t.Context(), conn)
				mu.Lock()
				defer mu.Unlock()
				outcomes[status.Code(err)]++
			})
		}
	}
	close(start)
	callers.Wait()
	return outcomes
}

// WatchHealth is a Call that opens a health watch, reads its first message, and leaves the watch open.
func WatchHealth(ctx context.Context, conn *grpc.ClientConn) error {
	watch, err := healthv1.NewHealthClient(conn).Watch(ctx, &healthv1.HealthCheckRequest{})
	if err != nil {
		return err
	}
	_, err = watch.Recv()
	return err
}
