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
	deadline, hasDeadline := ctx.Deadline()
	return !hasDeadline || t.Until.Before(deadline)
}

// throttle applies a Retry-After header to later requests too. Without it, client-go would retry each request until its
// deadline and then report only a timeout.
//
// Each HTTP method has its own wait, and so does the watch. A rate limit on Events, or a watch cache that is still
// starting, therefore does not delay label changes.
type throttle struct {
	next http.RoundTripper

	mu       sync.Mutex
	waitEnds map[requestKind]time.Time
}

// requestKind identifies the requests that share a wait.
type requestKind struct {
	method string
	// watch is the value of the query parameter "watch".
	watch string
}

func newThrottle(next http.RoundTripper) http.RoundTripper {
	return &throttle{next: next, waitEnds: map[requestKind]time.Time{}}
}

func (t *throttle) RoundTrip(req *http.Request) (*http.Response, error) {
	kind := requestKind{method: req.Method, watch: req.URL.Query().Get("watch")}
	if until := t.waitEnd(kind); time.Now().Before(until) {
		return nil, Throttled{Until: until}
	}
	resp, err := t.next.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusTooManyRequests {
		return resp, err
	}
	_ = resp.Body.Close() // The Throttled error replaces the response.
	until := time.Now().Add(retryAfter(resp))
	t.setWaitEnd(kind, until)
	return nil, Throttled{Until: until}
}

// retryAfter returns how long the response asks the client to wait. Without a valid header, the wait is one second.
func retryAfter(resp *http.Response) time.Duration {
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
	seconds = max(seconds, 1)
	seconds = min(seconds, int(longestThrottle.Seconds()))
	return time.Duration(seconds) * time.Second
}

func (t *throttle) waitEnd(kind requestKind) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.waitEnds[kind]
}

func (t *throttle) setWaitEnd(kind requestKind, until time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.waitEnds[kind] = until
}

// WrappedRoundTripper lets client-go reach the connections underneath.
func (t *throttle) WrappedRoundTripper() http.RoundTripper { return t.next }
