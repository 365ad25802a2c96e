package integration

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// startBehindProxy starts a sidecar on a new Node with these labels. Its requests pass through the proxy.
func startBehindProxy(t *testing.T, labels map[string]string) (*rig.Sidecar, *rig.Proxy) {
	s := defaultRelease.NewSidecar(t, binary, cluster.NewTrackedNode(t, labels))
	proxy := s.Interpose(t)
	return s.Start(t), proxy
}

// onWrites applies the interference to patches that are not dry runs, and forwards all other requests.
func onWrites(interfere rig.Interference) rig.Interference {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if rig.IsWrite(r) {
			interfere(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

// changeNode gives the Node a new resourceVersion, as another client's write would. Any goroutine may call it.
func changeNode(t *testing.T, node string) {
	patch := rig.MetadataPatch(t, "annotations", rig.Changes{"busy": new(rig.Name("v"))})
	assert.NoError(t, mergePatch(t, cluster, node, string(patch)))
}

// sendLate asks for the changes, and has the proxy answer each patch with an error but keep a copy, as a load balancer
// might that gives up on a slow request. Each function in the channel delivers one such patch to the API server.
func sendLate(t *testing.T, s *rig.Sidecar, proxy *rig.Proxy, changes rig.Changes) <-chan func() {
	late := make(chan func(), 16)
	proxy.Interfere(onWrites(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		copied := r.Clone(t.Context())
		copied.Body = io.NopCloser(bytes.NewReader(body))
		late <- func() { next.ServeHTTP(httptest.NewRecorder(), copied) }
		w.WriteHeader(http.StatusBadGateway)
	}))
	requireCode(t, s.Change(t.Context(), changes), codes.Unavailable, "unavailable")
	proxy.Interfere(nil)
	return late
}

func TestAnAdditionThatArrivesAfterItsRemovalIsWithdrawn(t *testing.T) {
	t.Parallel()
	s, proxy := startBehindProxy(t, nil)
	late := sendLate(t, s, proxy, rig.Set(ownedLabel))
	require.NoError(t, s.Change(t.Context(), rig.Remove(ownedLabel)))
	s.Restart(t)
	(<-late)()
	cluster.AwaitEvent(t, s.Node, "LabelWithdrawn", "arrived late")
	requireLabels(t, s.Node)
}

func TestALatePatchNeverRemovesALabelAcknowledgedAfterIt(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(*testing.T, *rig.Sidecar){
		// The label is already set, so setting it again does not change the resourceVersion that the late patch requires.
		"at once":                    func(*testing.T, *rig.Sidecar) {},
		"after a restart":            func(t *testing.T, s *rig.Sidecar) { s.Restart(t) },
		"on a Node that has changed": func(t *testing.T, s *rig.Sidecar) { cluster.Annotate(t, s.Node, "any", "change") },
	} {
		t.Run(name, func(t *testing.T) {
			s, proxy := startBehindProxy(t, rig.Labels(ownedLabel))
			late := sendLate(t, s, proxy, rig.Remove(ownedLabel))
			meanwhile(t, s)
			require.NoError(t, s.Change(t.Context(), rig.Set(ownedLabel)))
			require.NotEmpty(t, late)
			for len(late) > 0 {
				(<-late)()
			}
			requireLabels(t, s.Node, ownedLabel)
		})
	}
}

func TestTheSidecarObeysRetryAfter(t *testing.T) {
	t.Parallel()
	s, proxy := startBehindProxy(t, rig.Labels(ownedLabel))
	before := cluster.Node(t, s.Node)
	var writes atomic.Int32
	throttleOnce := func(seconds string) {
		writes.Store(0)
		proxy.Interfere(onWrites(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if writes.Add(1) > 1 {
				next.ServeHTTP(w, r)
				return
			}
			w.Header().Set("Retry-After", seconds)
			w.WriteHeader(http.StatusTooManyRequests)
		}))
	}

	throttleOnce("1")
	require.NoError(t, s.Change(t.Context(), rig.Set(ownedLabel)), "the sidecar waits if the deadline allows it")
	require.EqualValues(t, 2, writes.Load())

	throttleOnce("120")
	requireCode(t, s.Change(t.Context(), rig.Remove(ownedLabel)), codes.Unavailable, "throttling")
	require.ErrorContains(t, s.Patch(t, rig.Set(ownedLabel)), "throttling")
	require.EqualValues(t, 1, writes.Load(), "a write was sent before Retry-After had passed")

	// A throttled removal was certainly not applied, so the sidecar need not finish it before it sets the label.
	s.Restart(t)
	require.NoError(t, s.Change(t.Context(), rig.Set(ownedLabel)))
	require.Equal(t, before, cluster.Node(t, s.Node))
}

func TestAnAdditionNeverConflictsWithAnotherClient(t *testing.T) {
	t.Parallel()
	const other = "fluid.io/f-other"
	s, proxy := startBehindProxy(t, rig.Labels(ownedLabel, other))
	// Each write waits for a turn, and the Node changes just before it arrives.
	bodies := make(chan string)
	turns := make(chan struct{})
	proxy.Interfere(onWrites(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		r.Body = io.NopCloser(bytes.NewReader(body))
		bodies <- string(body)
		<-turns
		changeNode(t, s.Node)
		next.ServeHTTP(w, r)
	}))
	queue := &writerQueue{Sidecar: s}
	removal := queue.enqueue(t.Context(), t, rig.Remove(ownedLabel, other))
	require.Contains(t, <-bodies, "resourceVersion")
	addition := queue.enqueue(t.Context(), t, rig.Set(ownedLabel))
	turns <- struct{}{}

	require.JSONEq(t, `{"metadata":{"labels":{"`+ownedLabel+`":"true"}}}`, <-bodies,
		"the addition goes first, and requires no resourceVersion")
	proxy.Interfere(nil)
	turns <- struct{}{}
	require.NoError(t, <-addition)
	require.NoError(t, <-removal)
	requireLabels(t, s.Node, ownedLabel)
}

func TestARemovalThatAlwaysConflictsReportsWhy(t *testing.T) {
	t.Parallel()
	s, proxy := startBehindProxy(t, rig.Labels(ownedLabel))
	proxy.Interfere(onWrites(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		changeNode(t, s.Node)
		next.ServeHTTP(w, r)
	}))
	requireCode(t, s.Change(t.Context(), rig.Remove(ownedLabel)), codes.Unavailable, "changes faster")
	requireLabels(t, s.Node, ownedLabel)
}
