package integration

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// held is a sidecar whose writer is busy with a PATCH that has not been sent on.
type held struct {
	*rig.Sidecar
	release func()
	calls   int
}

const blocker = "fluid.io/f-blocker"

func holdWriter(t *testing.T, release *rig.Release) (*held, <-chan error) {
	h := &held{Sidecar: release.NewSidecar(t, binary, cluster.NewNode(t, nil))}
	proxy := h.Interpose(t)
	h.Start(t)
	arrived, sendOn := proxy.HoldWrite()
	h.release = sendOn
	first := h.enqueue(t.Context(), t, rig.Set(blocker))
	<-arrived
	return h, first
}

// enqueue returns once the change waits for the writer.
func (h *held) enqueue(ctx context.Context, t *testing.T, changes rig.Changes) <-chan error {
	answer := make(chan error, 1)
	go func() { answer <- h.Change(ctx, changes) }()
	h.calls++
	h.awaitWaiting(t)
	return answer
}

func (h *held) awaitWaiting(t *testing.T) {
	rig.Until(t, "the queue", func() bool { return int(h.Metric(t, "nodeward_changes_waiting")) == h.calls })
}

func TestChangesThatArriveMeanwhileShareOnePatchInOrder(t *testing.T) {
	t.Parallel()
	h, first := holdWriter(t, stock)
	answers := []<-chan error{first}
	for _, changes := range []rig.Changes{
		rig.Set("fluid.io/f-a"), rig.Remove("fluid.io/f-a"), rig.Remove("fluid.io/f-b"), rig.Set("fluid.io/f-b"), rig.Set("fluid.io/f-c"), rig.Remove(blocker),
	} {
		answers = append(answers, h.enqueue(t.Context(), t, changes))
	}
	leaving, leave := context.WithCancel(t.Context())
	cancelled := h.enqueue(leaving, t, rig.Set("fluid.io/f-cancelled"))
	leave()
	requireCode(t, <-cancelled, codes.Canceled, "")
	h.calls--
	h.awaitWaiting(t)
	requireCode(t, h.Change(t.Context(), rig.Set("gpu")), codes.PermissionDenied, "not owned")
	for _, answer := range answers {
		require.Empty(t, answer, "an answer before the commit")
	}

	h.release()
	for _, answer := range answers {
		require.NoError(t, <-answer)
	}
	requireLabels(t, h.Node, "fluid.io/f-b", "fluid.io/f-c")
	require.EqualValues(t, 2, h.Metric(t, `nodeward_writes_total{result="success"}`))
}

func TestADenialByTheServerFailsOnlyItsCaller(t *testing.T) {
	t.Parallel()
	release := cluster.Install(t, "")
	h, first := holdWriter(t, release)
	release.Upgrade(t, "restrictions: {allowedLabels: [fluid.io/f-ok-*, "+blocker+"]}")
	bearer := release.Bearer(t, h.Node)
	rig.Until(t, "the tighter policy", func() bool { return rig.PatchLabels(t, bearer, h.Node, rig.Set(owned), rig.DryRun()) != nil })

	before, refused, after := h.enqueue(t.Context(), t, rig.Set("fluid.io/f-ok-1")), h.enqueue(t.Context(), t, rig.Set(owned)), h.enqueue(t.Context(), t, rig.Set("fluid.io/f-ok-2"))
	h.release()
	require.NoError(t, <-first)
	require.NoError(t, <-before)
	requireCode(t, <-refused, codes.PermissionDenied, "policy "+release.Name+": nodeward.io/allowed-labels")
	require.NoError(t, <-after)
	requireLabels(t, h.Node, blocker, "fluid.io/f-ok-1", "fluid.io/f-ok-2")
}

func TestSIGTERMLetsWaitingCallsFinish(t *testing.T) {
	t.Parallel()
	h, first := holdWriter(t, stock)
	queued := h.enqueue(t.Context(), t, rig.Set(owned))
	require.NoError(t, h.Process.Process.Signal(syscall.SIGTERM))
	rig.Until(t, "the drain", func() bool { _, err := h.Get("/readyz"); return err != nil })
	h.release()
	require.NoError(t, <-first)
	require.NoError(t, <-queued)
	rig.Until(t, "the exit", h.Exited)
	require.Zero(t, h.ProcessState.ExitCode())
	requireLabels(t, h.Node, blocker, owned)
}

func TestNoCacheStandsInForAWrite(t *testing.T) {
	t.Parallel()
	s := blindSidecar(t, stock)
	require.NoError(t, s.Patch(t, rig.Set(owned)))
	cluster.Label(t, s.Node, rig.Remove(owned))
	require.NoError(t, s.Patch(t, rig.Set(owned)))
	requireLabels(t, s.Node, owned)
}

// blindSidecar has a watch that never delivers, so its view goes stale.
func blindSidecar(t *testing.T, release *rig.Release) *rig.Sidecar {
	s := release.NewSidecar(t, binary, cluster.NewNode(t, nil))
	s.Interpose(t).Interfere(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Query().Has("watch") {
			<-r.Context().Done()
			return
		}
		next.ServeHTTP(w, r)
	})
	return s.Start(t)
}

func TestALostPatchCannotUndoALaterChange(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		labels      map[string]string
		lost, later rig.Changes
	}{
		"set, then remove": {nil, rig.Set(owned), rig.Remove(owned)},
		"remove, then set": {rig.Labels(owned), rig.Remove(owned), rig.Set(owned)},
	} {
		t.Run(name, func(t *testing.T) {
			s := stock.NewSidecar(t, binary, cluster.NewNode(t, c.labels))
			proxy := s.Interpose(t)
			s.Start(t)
			// A load balancer gives up on these patches, and delivers them much later.
			late := make(chan func(), 16)
			proxy.Interfere(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if !rig.IsWrite(r) {
					next.ServeHTTP(w, r)
					return
				}
				body, err := io.ReadAll(r.Body)
				assert.NoError(t, err)
				copied := r.Clone(t.Context())
				copied.Body = io.NopCloser(bytes.NewReader(body))
				late <- func() { next.ServeHTTP(httptest.NewRecorder(), copied) }
				w.WriteHeader(http.StatusBadGateway)
			})
			requireCode(t, s.Change(t.Context(), c.lost), codes.Unavailable, "unavailable")
			proxy.Interfere(nil)

			// This would leave the Node as it is, so nothing would stop the lost patch.
			requireCode(t, s.Change(t.Context(), c.later), codes.Unavailable, "could undo this one")
			require.Equal(t, c.labels, cluster.Node(t, s.Node).Labels)
			cluster.Annotate(t, s.Node, "any", "change")
			require.NoError(t, s.Change(t.Context(), c.later))
			require.NotEmpty(t, late)
			for len(late) > 0 {
				(<-late)()
			}
			require.Equal(t, c.labels, cluster.Node(t, s.Node).Labels)
		})
	}
}

func TestAPatchThatWasTurnedAwayHoldsNothingUp(t *testing.T) {
	t.Parallel()
	s := stock.NewSidecar(t, binary, cluster.NewNode(t, rig.Labels(owned)))
	proxy := s.Interpose(t)
	s.Start(t)
	before := cluster.Node(t, s.Node)
	proxy.Interfere(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if rig.IsWrite(r) {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		next.ServeHTTP(w, r)
	})
	requireCode(t, s.Change(t.Context(), rig.Remove(owned)), codes.Unavailable, "unavailable")
	proxy.Interfere(nil)
	require.NoError(t, s.Change(t.Context(), rig.Set(owned)))
	require.Equal(t, before, cluster.Node(t, s.Node))
}

func TestAWriterThatAlwaysWinsCannotStarveIt(t *testing.T) {
	t.Parallel()
	s := stock.NewSidecar(t, binary, cluster.NewNode(t, nil))
	var rounds atomic.Int32
	s.Interpose(t).Interfere(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if rig.IsWrite(r) {
			rounds.Add(1)
			assert.NoError(t, merge(t, cluster, s.Node, string(rig.MetadataPatch(t, "annotations", rig.Changes{"busy": new(rig.Name("v"))}))))
		}
		next.ServeHTTP(w, r)
	})
	require.NoError(t, s.Start(t).Change(t.Context(), rig.Set(owned)))
	require.Greater(t, rounds.Load(), int32(1))
	requireLabels(t, s.Node, owned)
}

func TestMoreChangesThanOnePatchHolds(t *testing.T) {
	t.Parallel()
	s := stock.Serve(t, binary, nil)
	var group errgroup.Group
	for _, prefix := range rig.Keys("fluid.io/f-group", 4) {
		group.Go(func() error { return s.Change(t.Context(), rig.Set(rig.Keys(prefix+"-", 250)...)) })
	}
	require.NoError(t, group.Wait())
	require.Len(t, cluster.Node(t, s.Node).Labels, 1000)
	requireCode(t, s.Change(t.Context(), rig.Set(owned)), codes.ResourceExhausted, "is 1000")
}
