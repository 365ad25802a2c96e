package serving

import (
	"context"
	"io"
	"net/http"

	"google.golang.org/grpc/status"
)

// Routes serves /healthz from alive, /readyz from ready, and /metrics. The function alive must not depend on the API
// server, or an outage would restart every sidecar in the cluster.
func Routes(alive func(context.Context) error, ready func() error, metrics http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", probe(alive))
	mux.Handle("GET /readyz", probe(func(context.Context) error { return ready() }))
	mux.Handle("GET /metrics", metrics)
	return mux
}

func probe(check func(context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := check(r.Context()); err != nil {
			http.Error(w, status.Convert(err).Message(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n") // This fails only if the client has disconnected.
	}
}
