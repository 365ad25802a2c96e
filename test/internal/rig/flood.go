package rig

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// FloodConnections is how many connections a flood keeps open to each port.
const FloodConnections = 1100

// Opening is what a flood sends on a connection before it leaves the connection idle.
type Opening func(net.Conn) error

// SendNothing leaves the connection idle from the start.
func SendNothing(net.Conn) error { return nil }

// SendOneByte sends the first byte of a TLS handshake. An HTTP server waits for the rest of the line too.
func SendOneByte(conn net.Conn) error {
	const handshakeRecord = 0x16
	_, err := conn.Write([]byte{handshakeRecord})
	return err
}

// ShakeHands returns an opening that completes a TLS handshake with the kubeconfig's port.
func (s *Sidecar) ShakeHands(t T) Opening {
	config := Must(rest.TLSConfigFor(s.GeneratedConfig))(t)
	config.ServerName, _, _ = net.SplitHostPort(s.Listen) // The sidecar listens there, so the address is valid.
	return func(conn net.Conn) error { return tls.Client(conn, config).Handshake() }
}

// Flood keeps FloodConnections open to port, which is the sidecar's Listen or Endpoint, from the loopback address
// source. It replaces each connection that the sidecar closes, until the test ends. It returns once it has made
// that many connections.
func (s *Sidecar) Flood(t T, port, source string, opening Opening) {
	t.Helper()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(source)}}
	var made atomic.Int64
	connectAndIdle := func() {
		conn, err := dialer.DialContext(t.Context(), "tcp", port)
		if err != nil {
			return
		}
		// A reset leaves no socket in TIME_WAIT, so the flood does not use up the machine's ports.
		_ = conn.(*net.TCPConn).SetLinger(0)
		defer conn.Close()
		defer context.AfterFunc(t.Context(), func() { _ = conn.Close() })()
		made.Add(1)
		if opening(conn) == nil {
			_, _ = io.Copy(io.Discard, conn) // It ends when either side closes the connection.
		}
	}
	var clients sync.WaitGroup
	t.Cleanup(clients.Wait)
	for range FloodConnections {
		clients.Go(func() {
			for t.Context().Err() == nil {
				connectAndIdle()
			}
		})
	}
	AwaitAtLeast(t, "the number of the flood's connections", FloodConnections, made.Load)
}

// PatchOnNewConnection is Patch for a driver that has no connection to the sidecar yet.
func (s *Sidecar) PatchOnNewConnection(t T, changes Changes, timeout time.Duration) error {
	config := rest.CopyConfig(s.GeneratedConfig)
	// client-go shares connections among clients, unless they have a dialer of their own.
	config.Dial = new(net.Dialer).DialContext
	config.Timeout = timeout
	return PatchLabels(t, Client(t, config), s.Node, changes, metav1.PatchOptions{})
}
