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

func behindProxy(t *testing.T, labels map[string]string) (*rig.Sidecar, *rig.Proxy) {
	s := stock.NewSidecar(t, binary, cluster.NewTrackedNode(t, labels))
	proxy := s.Interpose(t)
	return s.Start(t), proxy
}

// onWrites lets every other request pass.
func onWrites(interfere rig.Interference) rig.Interference {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if rig.IsWrite(r) {
			interfere(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

// sendLate has a load balancer give up on the change's patches, and returns what delivers each of them.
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
	s, proxy := behindProxy(t, nil)
	late := sendLate(t, s, proxy, rig.Set(owned))
	require.NoError(t, s.Change(t.Context(), rig.Remove(owned)))
	s.Restart(t)
	(<-late)()
	cluster.AwaitEvent(t, s.Node, "LabelWithdrawn", "arrived late")
	requireLabels(t, s.Node)
}

func TestALatePatchNeverRemovesALabelAcknowledgedAfterIt(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(*testing.T, *rig.Sidecar){
		// Setting the label leaves the Node as it is, so that alone would not stop the patch.
		"at once":                    func(*testing.T, *rig.Sidecar) {},
		"after a restart":            func(t *testing.T, s *rig.Sidecar) { s.Restart(t) },
		"on a Node that has changed": func(t *testing.T, s *rig.Sidecar) { cluster.Annotate(t, s.Node, "any", "change") },
	} {
		t.Run(name, func(t *testing.T) {
			s, proxy := behindProxy(t, rig.Labels(owned))
			late := sendLate(t, s, proxy, rig.Remove(owned))
			meanwhile(t, s)
			require.NoError(t, s.Change(t.Context(), rig.Set(owned)))
			require.NotEmpty(t, late)
			for len(late) > 0 {
				(<-late)()
			}
			requireLabels(t, s.Node, owned)
		})
	}
}

func TestThrottlingIsAnAnswer(t *testing.T) {
	t.Parallel()
	s, proxy := behindProxy(t, rig.Labels(owned))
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
	require.NoError(t, s.Change(t.Context(), rig.Set(owned)), "a wait that fits the call is waited out")
	require.EqualValues(t, 2, writes.Load())

	throttleOnce("120")
	requireCode(t, s.Change(t.Context(), rig.Remove(owned)), codes.Unavailable, "throttling")
	require.ErrorContains(t, s.Patch(t, rig.Set(owned)), "throttling")
	require.EqualValues(t, 1, writes.Load(), "a write was sent before Retry-After had passed")

	// The removal cannot have landed, so it need not be carried out before the label is set.
	s.Restart(t)
	require.NoError(t, s.Change(t.Context(), rig.Set(owned)))
	require.Equal(t, before, cluster.Node(t, s.Node))
}

func TestAnAdditionNeverLosesToAnotherWriter(t *testing.T) {
	t.Parallel()
	const other = "fluid.io/f-other"
	s, proxy := behindProxy(t, rig.Labels(owned, other))
	// Each write waits for a turn, and the Node changes just before it arrives.
	bodies, turns := make(chan string), make(chan struct{})
	proxy.Interfere(onWrites(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		r.Body = io.NopCloser(bytes.NewReader(body))
		bodies <- string(body)
		<-turns
		assert.NoError(t, merge(t, cluster, s.Node, string(rig.MetadataPatch(t, "annotations", rig.Changes{"busy": new(rig.Name("v"))}))))
		next.ServeHTTP(w, r)
	}))
	h := &held{Sidecar: s}
	removal := h.enqueue(t.Context(), t, rig.Remove(owned, other))
	require.Contains(t, <-bodies, "resourceVersion")
	addition := h.enqueue(t.Context(), t, rig.Set(owned))
	turns <- struct{}{}

	require.JSONEq(t, `{"metadata":{"labels":{"`+owned+`":"true"}}}`, <-bodies, "the addition goes first, and on no condition")
	proxy.Interfere(nil)
	turns <- struct{}{}
	require.NoError(t, <-addition)
	require.NoError(t, <-removal)
	requireLabels(t, s.Node, owned)
}

func TestARemovalThatAlwaysLosesSaysSo(t *testing.T) {
	t.Parallel()
	s, proxy := behindProxy(t, rig.Labels(owned))
	proxy.Interfere(onWrites(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		assert.NoError(t, merge(t, cluster, s.Node, string(rig.MetadataPatch(t, "annotations", rig.Changes{"busy": new(rig.Name("v"))}))))
		next.ServeHTTP(w, r)
	}))
	requireCode(t, s.Change(t.Context(), rig.Remove(owned)), codes.Unavailable, "changes faster")
	requireLabels(t, s.Node, owned)
}
