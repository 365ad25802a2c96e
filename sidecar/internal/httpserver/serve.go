// Package httpserver serves HTTP with the bounds that a port on a node needs.
package httpserver

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	"golang.org/x/net/netutil"
	"k8s.io/klog/v2"

	"github.com/nodeward/nodeward/sidecar/internal/calls"
)

const maxConnections = 256

// Keep lets the connection stay open after this answer. Every other is closed,
// so that idle strangers cannot hold the slots.
func Keep(w http.ResponseWriter) {
	w.Header().Del("Connection")
}

// Listen opens the address that flag gave.
func Listen(ctx context.Context, flag, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%s: another program on this node listens on %s: stop it, or choose another port (the chart's ports)", flag, address)
	case err != nil:
		return nil, fmt.Errorf("%s takes HOST:PORT, with an address of this host and IPv6 in brackets: %w", flag, err)
	}
	return netutil.LimitListener(listener, maxConnections), nil
}

// Serve answers until ctx ends, then lets running requests finish.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Connection", "close")
			handler.ServeHTTP(w, r)
		}),
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       calls.Timeout + 5*time.Second,
		WriteTimeout:      calls.Timeout + 10*time.Second,
		// Longer than client-go's, so that it is the client that closes.
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 16 << 10,
		ErrorLog:       log.New(quietLog{}, "", 0),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), calls.DrainTimeout)
	defer cancel()
	if server.Shutdown(drain) != nil {
		return server.Close()
	}
	return nil
}

// quietLog keeps port scanners' failed handshakes out of the default log.
type quietLog struct{}

func (quietLog) Write(line []byte) (int, error) {
	if text := strings.TrimSpace(string(line)); strings.Contains(text, "panic") {
		klog.ErrorS(nil, "A request handler failed", "detail", text)
	} else {
		klog.V(1).InfoS("A connection failed", "detail", text)
	}
	return len(line), nil
}
