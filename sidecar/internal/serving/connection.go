package serving

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"
)

// progress is how far a client has come on its connection. It never goes back.
type progress int

const (
	// connected means that the client has sent nothing yet.
	connected progress = iota
	// sending means that the client has begun its TLS handshake or its request.
	sending
	// requested means that the client has sent the whole header of a request.
	requested
	// authenticated means that a request had the right credential.
	authenticated
)

// connection is an accepted connection, with what the listener needs to know when it must close one.
type connection struct {
	net.Conn
	// address is the client's IP address.
	address  string
	accepted time.Time
	onClose  func(*connection)

	mu      sync.Mutex
	reached progress
}

func newConnection(tcp net.Conn, onClose func(*connection)) *connection {
	address, _, _ := net.SplitHostPort(tcp.RemoteAddr().String()) // A TCP address always has a port.
	return &connection{Conn: tcp, address: address, accepted: time.Now(), onClose: onClose}
}

func (c *connection) Read(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	if n > 0 {
		c.advance(sending)
	}
	return n, err
}

func (c *connection) Close() error {
	defer c.onClose(c)
	return c.Conn.Close()
}

func (c *connection) progress() progress {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.reached
}

func (c *connection) advance(to progress) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reached = max(c.reached, to)
}

type connectionKey struct{}

// withConnection lets the handlers of a connection's requests call recordProgress.
func withConnection(ctx context.Context, conn net.Conn) context.Context {
	if encrypted, ok := conn.(*tls.Conn); ok {
		conn = encrypted.NetConn()
	}
	return context.WithValue(ctx, connectionKey{}, conn)
}

func recordProgress(r *http.Request, reached progress) {
	if conn, ok := r.Context().Value(connectionKey{}).(*connection); ok {
		conn.advance(reached)
	}
}
