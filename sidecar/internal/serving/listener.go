package serving

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	// maxConnections bounds the memory that the connections to one port can use.
	maxConnections = 256
	// gracePeriod is how long a new connection stays open even if others are waiting for its place.
	// A longer period gives a client more time to authenticate, but slows down the listener during a flood of
	// connections. At 256 connections every 100 ms, the listener empties the kernel's default queue of 4,096 in 1.6 s.
	gracePeriod = 100 * time.Millisecond
)

// Listen opens a TCP address. flag is the name of the flag that set the address, for use in errors.
func Listen(ctx context.Context, flag, address string) (net.Listener, error) {
	tcp, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("cannot open the port for %s, because another program on this node listens on %s. "+
			"Stop that program, or choose another port under `ports` in the chart's values", flag, address)
	case err != nil:
		return nil, fmt.Errorf("%s takes HOST:PORT, where HOST is an address of this node, with IPv6 in brackets: %w",
			flag, err)
	}
	return newListener(tcp), nil
}

// listener keeps at most maxConnections open. At that limit it makes room for each new connection by closing one
// that has not authenticated. If it only waited for room, any client could block the kubelet's probes and the
// driver by opening connections and leaving them idle.
type listener struct {
	net.Listener

	mu sync.Mutex
	// open has the connections in the order in which they were accepted.
	open   []*connection
	closed bool
	// changed wakes Accept when a connection or the listener has been closed.
	changed chan struct{}
}

func newListener(tcp net.Listener) *listener {
	return &listener{Listener: tcp, changed: make(chan struct{}, 1)}
}

// Accept must be called by one goroutine at a time, as http.Server does.
func (l *listener) Accept() (net.Conn, error) {
	tcp, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	if err := l.makeRoom(); err != nil {
		return nil, errors.Join(err, tcp.Close())
	}
	conn := newConnection(tcp, l.forget)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open = append(l.open, conn)
	return conn, nil
}

func (l *listener) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.wake()
	return l.Listener.Close()
}

// makeRoom returns once fewer than maxConnections are open.
func (l *listener) makeRoom() error {
	for {
		open, closed := l.snapshot()
		if closed {
			return net.ErrClosed
		}
		if len(open) < maxConnections {
			return nil
		}
		candidate := nextToClose(open)
		if candidate == nil {
			<-l.changed
			continue
		}
		remainingGrace := gracePeriod - time.Since(candidate.accepted)
		if remainingGrace <= 0 {
			_ = candidate.Close() // It fails only if the server has just closed the connection too.
			continue
		}
		// The connection may authenticate in the meantime, so the next pass chooses again.
		select {
		case <-time.After(remainingGrace):
		case <-l.changed:
		}
	}
}

// nextToClose returns nil if every connection has authenticated. Otherwise it groups the others by their client's
// address and their progress, and returns the oldest connection of the largest group. A flood therefore displaces its
// own connections, and not a caller that has another address or has come further with its request.
func nextToClose(oldestFirst []*connection) *connection {
	type group struct {
		address  string
		progress progress
	}
	sizes := map[group]int{}
	largest := 0
	var chosen *connection
	// Counting from the newest connection leaves the oldest as the one that completes the largest group.
	for _, conn := range slices.Backward(oldestFirst) {
		g := group{address: conn.address, progress: conn.progress()}
		if g.progress == authenticated {
			continue
		}
		sizes[g]++
		if sizes[g] >= largest {
			largest = sizes[g]
			chosen = conn
		}
	}
	return chosen
}

func (l *listener) snapshot() (open []*connection, closed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.open), l.closed
}

func (l *listener) forget(conn *connection) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open = slices.DeleteFunc(l.open, func(other *connection) bool { return other == conn })
	l.wake()
}

func (l *listener) wake() {
	select {
	case l.changed <- struct{}{}:
	default:
	}
}
