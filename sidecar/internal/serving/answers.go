package serving

import (
	"bytes"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// MaxUnreadBytes limits the total size of the responses that the clients of one API have not read yet.
	MaxUnreadBytes = 16 << 20
	// readerBytes estimates the memory that each such client uses in addition to its response.
	readerBytes = 2 << 10
)

// Answers keeps encoded responses until their clients have read them. Most responses contain the same Node, so equal
// responses share their bytes. A client that stops reading then uses almost no memory.
type Answers struct {
	mu     sync.Mutex
	unread []*shared
	bytes  int
}

type shared struct {
	data    []byte
	readers int
}

// Answer is the response for one client.
type Answer struct {
	// Data is shared with other clients, and must not be changed.
	Data []byte
	// Release must be called once the client has read the response, or never will. Further calls do nothing.
	Release func()
}

// Hold encodes a response and keeps it until it is released. Only one response is encoded at a time. Hold returns
// Unavailable if the unread responses have reached MaxUnreadBytes.
func (a *Answers) Hold(encode func() ([]byte, error)) (*Answer, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.bytes >= MaxUnreadBytes {
		return nil, status.Errorf(codes.Unavailable, "other clients have left %d MiB of responses unread, "+
			"which is nodeward's limit. Stop the clients that are not reading, and repeat the call", MaxUnreadBytes>>20)
	}
	data, err := encode()
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(a.unread, func(s *shared) bool { return bytes.Equal(s.data, data) })
	if i < 0 {
		i = len(a.unread)
		a.unread = append(a.unread, &shared{data: data})
		a.bytes += cap(data)
	}
	s := a.unread[i]
	s.readers++
	a.bytes += readerBytes
	return &Answer{s.data, sync.OnceFunc(func() { a.release(s) })}, nil
}

func (a *Answers) release(s *shared) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.bytes -= readerBytes
	if s.readers--; s.readers == 0 {
		a.bytes -= cap(s.data)
		a.unread = slices.DeleteFunc(a.unread, func(other *shared) bool { return other == s })
	}
}
