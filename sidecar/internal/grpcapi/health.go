package grpcapi

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// Health reports readiness through grpc.health.v1.
type Health struct {
	*health.Server
	ready func() error
}

// RegisterHealth adds the service to server.
func RegisterHealth(server grpc.ServiceRegistrar, ready func() error) *Health {
	h := &Health{Server: health.NewServer(), ready: ready}
	h.update()
	healthv1.RegisterHealthServer(server, h)
	return h
}

// Check reports the current readiness, without waiting for the next periodic update.
func (h *Health) Check(ctx context.Context, req *healthv1.HealthCheckRequest) (*healthv1.HealthCheckResponse, error) {
	h.update()
	return h.Server.Check(ctx, req)
}

// Run keeps watchers up to date until ctx ends.
func (h *Health) Run(ctx context.Context) {
	wait.Until(h.update, time.Second, ctx.Done())
	h.Shutdown()
}

func (h *Health) update() {
	state := healthv1.HealthCheckResponse_SERVING
	if h.ready() != nil {
		state = healthv1.HealthCheckResponse_NOT_SERVING
	}
	h.SetServingStatus("", state)
}
