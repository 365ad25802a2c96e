package integration

import (
	"context"
	"net/http"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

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
	requireCode(t, <-refused, codes.PermissionDenied, "policy "+release.Name+": the label "+owned+" is not allowed on this Node")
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

func TestARefusalCarriesItsRuleAndKey(t *testing.T) {
	t.Parallel()
	s := stock.Serve(t, binary, nil)
	info := status.Convert(s.Change(t.Context(), rig.Set("gpu"))).Details()[0].(*errdetails.ErrorInfo)
	require.Equal(t, []string{"label-key", "gpu"}, []string{info.GetReason(), info.GetMetadata()["key"]})
	cause, _ := apierrors.StatusCause(s.Patch(t, rig.Set("gpu")), "label-key")
	require.Equal(t, "gpu", cause.Field)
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
