package grpcapi

import (
	"context"

	"google.golang.org/grpc/stats"
)

// connection tells a call when its client's connection has ended, which can be long after the call itself has ended.
type connection struct {
	// ctx ends with the connection.
	ctx    context.Context
	cancel context.CancelFunc
}

type connectionKey struct{}

// connectionOf returns the connection of the call that has this context.
func connectionOf(ctx context.Context) connection {
	return ctx.Value(connectionKey{}).(connection)
}

// connectionTracker adds a connection to the context of each call. It is a stats.Handler, because that is how gRPC
// reports the start and the end of a connection.
type connectionTracker struct{}

func (connectionTracker) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context {
	var conn connection
	conn.ctx, conn.cancel = context.WithCancel(ctx)
	return context.WithValue(ctx, connectionKey{}, conn)
}

func (connectionTracker) HandleConn(ctx context.Context, event stats.ConnStats) {
	if _, ended := event.(*stats.ConnEnd); ended {
		connectionOf(ctx).cancel()
	}
}

func (connectionTracker) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context { return ctx }

func (connectionTracker) HandleRPC(context.Context, stats.RPCStats) {}
