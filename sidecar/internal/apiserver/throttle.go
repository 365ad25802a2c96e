package apiserver

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// longestThrottle keeps one absurd Retry-After from stopping the node's mounts for good.
const longestThrottle = 5 * time.Minute

// Throttled is the error of a request that got a 429, or was held back because of
// one. It has surely had no effect.
type Throttled struct{ Until time.Time }

func (t Throttled) Error() string {
	return fmt.Sprintf("the API server is throttling nodeward (HTTP 429) until %s. If this continues, give nodeward's service account a FlowSchema with a higher priority level",
		t.Until.UTC().Format(time.TimeOnly+" MST"))
}

// EndsWithin reports whether the wait is over before ctx's deadline.
func (t Throttled) EndsWithin(ctx context.Context) bool {
	deadline, bounded := ctx.Deadline()
	return !bounded || t.Until.Before(deadline)
}

// throttle honours Retry-After across requests. client-go would repeat each one by
// itself until its deadline, and then report a timeout. Each method, and the watch,
// is held back apart, so that a limit on Events or a cold cache stops no label.
type throttle struct {
	next http.RoundTripper

	mu    sync.Mutex
	until map[string]time.Time
}

func newThrottle(next http.RoundTripper) http.RoundTripper {
	return &throttle{next: next, until: map[string]time.Time{}}
}

func (t *throttle) RoundTrip(req *http.Request) (*http.Response, error) {
	kind := req.Method + req.URL.Query().Get("watch")
	t.mu.Lock()
	until := t.until[kind]
	t.mu.Unlock()
	if time.Now().Before(until) {
		return nil, Throttled{until}
	}
	resp, err := t.next.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusTooManyRequests {
		return resp, err
	}
	_ = resp.Body.Close()                                      // The error stands for it.
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After")) // Without one, wait a second.
	until = time.Now().Add(time.Duration(min(max(seconds, 1), int(longestThrottle.Seconds()))) * time.Second)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.until[kind] = until
	return nil, Throttled{until}
}

// WrappedRoundTripper lets client-go reach the connections underneath.
func (t *throttle) WrappedRoundTripper() http.RoundTripper { return t.next }
