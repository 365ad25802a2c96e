package serving

import (
	"bytes"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// MaxUnreadBytes bounds the answers that one API's callers have yet to read.
	MaxUnreadBytes = 16 << 20
	// readerBytes is about what each of those callers costs besides.
	readerBytes = 2 << 10
)

// Answers holds encoded answers until their callers have read them. Most are the same
// Node, so equal ones share their bytes, and a caller that stalls costs next to nothing.
type Answers struct {
	mu    sync.Mutex
	held  []*shared
	bytes int
}

type shared struct {
	data    []byte
	readers int
}

// Answer is one caller's.
type Answer struct {
	// Data must not be changed.
	Data []byte
	// Release says that the caller has read it, or never will. It may be called again.
	Release func()
}

// Hold encodes an answer, one at a time. Its error is Unavailable if there is no room.
func (a *Answers) Hold(encode func() ([]byte, error)) (*Answer, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.bytes >= MaxUnreadBytes {
		return nil, status.Errorf(codes.Unavailable, "other clients have left %d MiB of responses unread, which is nodeward's limit. Stop the clients that are not reading, and repeat the call", MaxUnreadBytes>>20)
	}
	data, err := encode()
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(a.held, func(s *shared) bool { return bytes.Equal(s.data, data) })
	if i < 0 {
		i, a.held, a.bytes = len(a.held), append(a.held, &shared{data: data}), a.bytes+cap(data)
	}
	s := a.held[i]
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
		a.held = slices.DeleteFunc(a.held, func(other *shared) bool { return other == s })
	}
}
