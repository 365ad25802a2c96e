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

// writerQueue counts the calls that a test has left waiting for the sidecar's writer.
type writerQueue struct {
	*rig.Sidecar
	waiting int
}

// enqueue asks for the changes in the background, and returns once that call waits for the writer.
func (q *writerQueue) enqueue(ctx context.Context, t *testing.T, changes rig.Changes) <-chan error {
	answer := make(chan error, 1)
	go func() { answer <- q.Change(ctx, changes) }()
	q.awaitOneMore(t)
	return answer
}

func (q *writerQueue) awaitOneMore(t *testing.T) {
	q.waiting++
	q.AwaitMetric(t, "nodeward_changes_waiting", float64(q.waiting))
}

func (q *writerQueue) awaitOneFewer(t *testing.T) {
	q.waiting--
	q.AwaitMetric(t, "nodeward_changes_waiting", float64(q.waiting))
}

// blockerLabel is the label whose patch keeps the writer busy.
const blockerLabel = "fluid.io/f-blocker"

// blockedSidecar is a sidecar whose writer is busy with a patch that a proxy has not yet forwarded.
type blockedSidecar struct {
	writerQueue
	// unblock forwards that patch.
	unblock func()
}

// startBlockedSidecar returns the sidecar, and the channel for the answer to the call that blocks its writer.
func startBlockedSidecar(t *testing.T, release *rig.Release) (*blockedSidecar, <-chan error) {
	sidecar := release.NewSidecar(t, binary, cluster.NewNode(t, nil))
	proxy := sidecar.Interpose(t)
	sidecar.Start(t)
	arrived, unblock := proxy.HoldWrite()
	s := &blockedSidecar{writerQueue: writerQueue{Sidecar: sidecar}, unblock: unblock}
	first := s.enqueue(t.Context(), t, rig.Set(blockerLabel))
	<-arrived
	return s, first
}

func TestChangesThatArriveMeanwhileShareOnePatchInOrder(t *testing.T) {
	t.Parallel()
	s, first := startBlockedSidecar(t, defaultRelease)
	answers := []<-chan error{first}
	for _, changes := range []rig.Changes{
		rig.Set("fluid.io/f-a"),
		rig.Remove("fluid.io/f-a"),
		rig.Remove("fluid.io/f-b"),
		rig.Set("fluid.io/f-b"),
		rig.Set("fluid.io/f-c"),
		rig.Remove(blockerLabel),
	} {
		answers = append(answers, s.enqueue(t.Context(), t, changes))
	}
	leaving, leave := context.WithCancel(t.Context())
	cancelled := s.enqueue(leaving, t, rig.Set("fluid.io/f-cancelled"))
	leave()
	requireCode(t, <-cancelled, codes.Canceled, "")
	s.awaitOneFewer(t)
	requireCode(t, s.Change(t.Context(), rig.Set("gpu")), codes.PermissionDenied, "not owned")
	for _, answer := range answers {
		require.Empty(t, answer, "a call was answered before its patch was sent")
	}

	s.unblock()
	for _, answer := range answers {
		require.NoError(t, <-answer)
	}
	requireLabels(t, s.Node, "fluid.io/f-b", "fluid.io/f-c")
	require.EqualValues(t, 2, s.Metric(t, `nodeward_writes_total{result="success"}`))
}

func TestADenialByTheServerFailsOnlyItsCaller(t *testing.T) {
	t.Parallel()
	release := cluster.Install(t, "")
	s, first := startBlockedSidecar(t, release)
	release.Upgrade(t, "restrictions: {allowedLabels: [fluid.io/f-ok-*, "+blockerLabel+"]}")
	bearer := release.Bearer(t, s.Node)
	rig.AwaitError(t, "a denial by the stricter policy", func() error {
		return rig.PatchLabels(t, bearer, s.Node, rig.Set(ownedLabel), rig.DryRun())
	})

	before := s.enqueue(t.Context(), t, rig.Set("fluid.io/f-ok-1"))
	refused := s.enqueue(t.Context(), t, rig.Set(ownedLabel))
	after := s.enqueue(t.Context(), t, rig.Set("fluid.io/f-ok-2"))
	s.unblock()
	require.NoError(t, <-first)
	require.NoError(t, <-before)
	requireCode(t, <-refused, codes.PermissionDenied,
		"policy "+release.Name+": the label "+ownedLabel+" is not allowed on this Node")
	require.NoError(t, <-after)
	requireLabels(t, s.Node, blockerLabel, "fluid.io/f-ok-1", "fluid.io/f-ok-2")
}

func TestSIGTERMLetsWaitingCallsFinish(t *testing.T) {
	t.Parallel()
	s, first := startBlockedSidecar(t, defaultRelease)
	queued := s.enqueue(t.Context(), t, rig.Set(ownedLabel))
	require.NoError(t, s.Process.Process.Signal(syscall.SIGTERM))
	rig.AwaitError(t, "/readyz to fail", func() error {
		_, err := s.Get("/readyz")
		return err
	})
	s.unblock()
	require.NoError(t, <-first)
	require.NoError(t, <-queued)
	require.Zero(t, s.AwaitExit(t))
	requireLabels(t, s.Node, blockerLabel, ownedLabel)
}

func TestAWriteIsSentEvenIfTheCachedNodeHasTheLabel(t *testing.T) {
	t.Parallel()
	s := startWithSilentWatch(t, defaultRelease)
	require.NoError(t, s.Patch(t, rig.Set(ownedLabel)))
	cluster.Label(t, s.Node, rig.Remove(ownedLabel))
	require.NoError(t, s.Patch(t, rig.Set(ownedLabel)))
	requireLabels(t, s.Node, ownedLabel)
}

// startWithSilentWatch starts a sidecar whose watch delivers no events, so that its copy of the Node goes stale.
func startWithSilentWatch(t *testing.T, release *rig.Release) *rig.Sidecar {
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
	s := defaultRelease.Serve(t, binary, nil)
	info := status.Convert(s.Change(t.Context(), rig.Set("gpu"))).Details()[0].(*errdetails.ErrorInfo)
	require.Equal(t, []string{"label-key", "gpu"}, []string{info.GetReason(), info.GetMetadata()["key"]})
	cause, _ := apierrors.StatusCause(s.Patch(t, rig.Set("gpu")), "label-key")
	require.Equal(t, "gpu", cause.Field)
}

func TestMoreChangesThanFitInOnePatch(t *testing.T) {
	t.Parallel()
	s := defaultRelease.Serve(t, binary, nil)
	var group errgroup.Group
	for _, prefix := range rig.Keys("fluid.io/f-group", 4) {
		group.Go(func() error { return s.Change(t.Context(), rig.Set(rig.Keys(prefix+"-", 250)...)) })
	}
	require.NoError(t, group.Wait())
	require.Len(t, cluster.Node(t, s.Node).Labels, 1000)
	requireCode(t, s.Change(t.Context(), rig.Set(ownedLabel)), codes.ResourceExhausted, "is 1000")
}
