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
	// bytesPerReader estimates the memory that each such client uses in addition to its response.
	bytesPerReader = 2 << 10
)

// UnreadResponses keeps encoded responses until their clients have read them. Most responses contain the same Node, so
// equal responses share their bytes. A client that stops reading then uses almost no memory.
type UnreadResponses struct {
	mu     sync.Mutex
	bodies []*sharedBody
	// totalBytes is the memory that the bodies and their readers use.
	totalBytes int
}

// sharedBody is an encoded response that one or more clients have yet to read.
type sharedBody struct {
	data    []byte
	readers int
}

// Response is the response for one client.
type Response struct {
	// Data is shared with other clients, and must not be changed.
	Data []byte
	// Release must be called once the client has read the response, or never will. Further calls do nothing.
	Release func()
}

// Add encodes a response and keeps it until it is released. Only one response is encoded at a time. Add returns
// Unavailable if the unread responses have reached MaxUnreadBytes.
func (u *UnreadResponses) Add(encode func() ([]byte, error)) (*Response, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.totalBytes >= MaxUnreadBytes {
		return nil, status.Errorf(codes.Unavailable, "other clients have left %d MiB of responses unread, "+
			"which is nodeward's limit. Stop the clients that are not reading, and repeat the call", MaxUnreadBytes>>20)
	}
	data, err := encode()
	if err != nil {
		return nil, err
	}
	body := u.share(data)
	body.readers++
	u.totalBytes += bytesPerReader
	return &Response{Data: body.data, Release: sync.OnceFunc(func() { u.release(body) })}, nil
}

// share returns the body that is equal to data, and adds one if there is none. The caller must have locked mu.
func (u *UnreadResponses) share(data []byte) *sharedBody {
	for _, body := range u.bodies {
		if bytes.Equal(body.data, data) {
			return body
		}
	}
	body := &sharedBody{data: data}
	u.bodies = append(u.bodies, body)
	u.totalBytes += cap(data)
	return body
}

func (u *UnreadResponses) release(body *sharedBody) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.totalBytes -= bytesPerReader
	body.readers--
	if body.readers == 0 {
		u.totalBytes -= cap(body.data)
		u.bodies = slices.DeleteFunc(u.bodies, func(other *sharedBody) bool { return other == body })
	}
}
