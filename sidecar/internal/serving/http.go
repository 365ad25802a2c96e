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
// make room for others. Every other connection is closed after one response.
func MarkAuthenticated(w http.ResponseWriter, r *http.Request) {
	w.Header().Del("Connection")
	recordProgress(r, authenticated)
}

// Serve answers requests until ctx ends, and then lets running requests finish. It calls onCertificateRejected for each
// client that rejects the server's certificate.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, onCertificateRejected func()) error {
	server := &http.Server{
		Handler:           closingUnlessAuthenticated(handler),
		ConnContext:       withConnection,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       Timeout + 5*time.Second,
		WriteTimeout:      Timeout + 10*time.Second,
		// This is longer than client-go's idle timeout, so that the client closes an idle connection first.
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 16 << 10,
		ErrorLog:       log.New(errorLog{onCertificateRejected: onCertificateRejected}, "", 0),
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

// closingUnlessAuthenticated closes the connection after the response, unless handler calls MarkAuthenticated.
func closingUnlessAuthenticated(handler http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		recordProgress(r, requested)
		w.Header().Set("Connection", "close")
		handler.ServeHTTP(w, r)
		// Before the server closes a connection, it reads the body that the request announced. That body may never
		// come. Setting the deadline fails only if the connection is already closed.
		if willClose := w.Header().Get("Connection") != ""; willClose {
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout))
		}
	}
}

// errorLog receives the log of net/http, which is the only place where failed TLS handshakes are reported. It logs them
// only at a higher verbosity, so that port scanners do not fill the log.
type errorLog struct{ onCertificateRejected func() }

func (l errorLog) Write(line []byte) (int, error) {
	text := strings.TrimSpace(string(line))
	if strings.Contains(text, "panic") {
		klog.ErrorS(nil, "An HTTP request handler panicked. This is a bug in nodeward, so please report it",
			"detail", text)
		return len(line), nil
	}
	if strings.Contains(text, "remote error: tls: ") && strings.Contains(text, "certificate") {
		l.onCertificateRejected()
	}
	klog.V(1).InfoS("A client's HTTP connection to the sidecar failed", "detail", text)
	return len(line), nil
}
