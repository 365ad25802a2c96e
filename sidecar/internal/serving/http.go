package serving

import (
	"context"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"k8s.io/klog/v2"
)

const (
	// headerTimeout is how long a client may take for its TLS handshake, and again for the header of a request.
	headerTimeout = 2 * time.Second
	// bodyTimeout is how long a client with no credential may take to send its body, once it has been answered.
	bodyTimeout = 100 * time.Millisecond
)

// MarkAuthenticated keeps the request's connection open for further requests, and exempts it from being closed to
// make room for others. Every other connection is closed after one answer.
func MarkAuthenticated(w http.ResponseWriter, r *http.Request) {
	w.Header().Del("Connection")
	recordProgress(r, authenticated)
}

// Serve answers until ctx ends, then lets running requests finish. It calls
// distrusted for each client that rejects the server's certificate.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, distrusted func()) error {
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			recordProgress(r, requested)
			w.Header().Set("Connection", "close")
			handler.ServeHTTP(w, r)
			// The server reads an announced body before it closes, and one may never come.
			if w.Header().Get("Connection") != "" {
				_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) // It fails only on a closed connection.
			}
		}),
		ConnContext:       withConnection,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       Timeout + 5*time.Second,
		WriteTimeout:      Timeout + 10*time.Second,
		// Longer than client-go's, so that it is the client that closes.
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 16 << 10,
		ErrorLog:       log.New(errorLog{distrusted}, "", 0),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), DrainTimeout)
	defer cancel()
	if server.Shutdown(drain) != nil {
		return server.Close()
	}
	return nil
}

// errorLog is the only place where net/http tells of failed handshakes. It keeps
// port scanners out of the default log.
type errorLog struct{ distrusted func() }

func (l errorLog) Write(line []byte) (int, error) {
	switch text := strings.TrimSpace(string(line)); {
	case strings.Contains(text, "panic"):
		klog.ErrorS(nil, "An HTTP request handler panicked. This is a bug in nodeward, so please report it", "detail", text)
	case strings.Contains(text, "remote error: tls: ") && strings.Contains(text, "certificate"):
		l.distrusted()
		fallthrough
	default:
		klog.V(1).InfoS("A client's HTTP connection to the sidecar failed", "detail", text)
	}
	return len(line), nil
}
