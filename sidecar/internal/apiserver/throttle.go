package apiserver

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// longestThrottle limits the wait, so that one absurd Retry-After header cannot block the node's mounts forever.
const longestThrottle = 5 * time.Minute

// Throttled is the error of a request that got the status 429, or was not sent because of an earlier 429. Such a
// request has certainly had no effect.
type Throttled struct{ Until time.Time }

func (t Throttled) Error() string {
	return fmt.Sprintf("the API server is throttling nodeward (HTTP 429) until %s. "+
		"If this continues, give nodeward's service account a FlowSchema with a higher priority level",
		t.Until.UTC().Format(time.TimeOnly+" MST"))
}

// EndsWithin reports whether the wait is over before ctx's deadline.
func (t Throttled) EndsWithin(ctx context.Context) bool {
	deadline, bounded := ctx.Deadline()
	return !bounded || t.Until.Before(deadline)
}

// throttle applies a Retry-After header to later requests too. Without it, client-go would retry each request until its
// deadline and then report only a timeout.
//
// Each HTTP method has its own wait, and so does the watch. A rate limit on Events, or a watch cache that is still
// starting, therefore does not delay label changes.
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
	_ = resp.Body.Close()                                      // The Throttled error replaces the response.
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After")) // Without the header, the wait is one second.
	until = time.Now().Add(time.Duration(min(max(seconds, 1), int(longestThrottle.Seconds()))) * time.Second)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.until[kind] = until
	return nil, Throttled{until}
}

// WrappedRoundTripper lets client-go reach the connections underneath.
func (t *throttle) WrappedRoundTripper() http.RoundTripper { return t.next }
