package integration

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/internal/policy"
	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
	"github.com/nodeward/nodeward/test/internal/rig"
)

func TestRestrictionsHoldLiveOnBothAPIsAndPastThem(t *testing.T) {
	t.Parallel()
	const present, leaving = "fluid.io/f-web-present", "fluid.io/f-web-leaving"
	s := stock.Serve(t, binary, nil)
	bypass := stock.Bearer(t, s.Node)
	for _, c := range []struct {
		annotation, tight, loose string
		code                     codes.Code
		rule                     policy.Rule
	}{
		{policy.AllowedLabelsAnnotation, "fluid.io/f-web-x*, fluid.io/efc-sessmgr", "a,\r\n fluid.io/f-ml-* ,\n", codes.PermissionDenied, policy.AllowedLabels},
		{policy.AllowedLabelsAnnotation, "", owned, codes.PermissionDenied, policy.AllowedLabels},
		{policy.AllowedLabelsAnnotation, "*, fluid.io/*-data", "*", codes.FailedPrecondition, policy.AllowedSyntax},
		{policy.AllowedLabelsAnnotation, strings.Repeat("* ", 101), strings.Repeat("* ", 100), codes.FailedPrecondition, policy.AllowedSyntax},
		{policy.MaxLabelsAnnotation, "1", " 2\n", codes.ResourceExhausted, policy.MaxLabels},
		{policy.MaxLabelsAnnotation, "0", "999999,", codes.ResourceExhausted, policy.MaxLabels},
		{policy.MaxLabelsAnnotation, "1000000", "10", codes.FailedPrecondition, policy.MaxSyntax},
	} {
		t.Run(fmt.Sprintf("%s=%.40q", c.annotation, c.tight), func(t *testing.T) {
			cluster.Label(t, s.Node, rig.Changes{present: new("true"), leaving: new("true"), owned: nil})
			cluster.Annotate(t, s.Node, c.annotation, c.tight)
			s.AwaitAnnotation(t, c.annotation, c.tight)

			requireCode(t, rig.Stage(t.Context(), s.Conn, "volume", rig.KeyAttribute(owned)), c.code, c.annotation)
			err := s.Patch(t, rig.Set(owned))
			require.True(t, apierrors.IsForbidden(err), err)
			require.ErrorContains(t, err, c.annotation)
			require.Less(t, len(err.Error()), 200)
			requireDenied(t, rig.PatchLabels(t, bypass, s.Node, rig.Set(owned), rig.DryRun()), c.rule)
			requireLabels(t, s.Node, present, leaving)

			require.NoError(t, s.Patch(t, rig.Set(present)))
			require.NoError(t, s.Patch(t, rig.Remove(leaving)))
			cluster.Annotate(t, s.Node, c.annotation, c.loose)
			require.NoError(t, s.Patch(t, rig.Set(owned)))
		})
	}
	require.Zero(t, s.Metric(t, `nodeward_writes_total{result="error"}`), "the sidecar must refuse first")

	cluster.Annotate(t, s.Node, policy.AllowedLabelsAnnotation, "gpu")
	requireCode(t, s.Change(t.Context(), rig.Set("gpu")), codes.PermissionDenied, "not owned")
	requireDenied(t, rig.PatchLabels(t, bypass, s.Node, rig.Set("gpu"), rig.DryRun()), policy.LabelKey)
}

func TestALiftedLimitCountsBeforeTheWatchShowsIt(t *testing.T) {
	t.Parallel()
	s := blindSidecar(t, stock)
	cluster.Annotate(t, s.Node, policy.MaxLabelsAnnotation, "0")
	rig.Must(s.API.GetNode(t.Context(), &nodewardv1.GetNodeRequest{}))(t)
	requireCode(t, s.Change(t.Context(), rig.Set(owned)), codes.ResourceExhausted, "is 0")
	cluster.Annotate(t, s.Node, policy.MaxLabelsAnnotation, "1")
	require.NoError(t, s.Change(t.Context(), rig.Set(owned)))
}

func TestExactlyTheQuotaIsAdmitted(t *testing.T) {
	t.Parallel()
	s := stock.Serve(t, binary, nil)
	bypass := stock.Bearer(t, s.Node)
	cluster.Annotate(t, s.Node, policy.MaxLabelsAnnotation, "17")
	var admitted atomic.Int32
	var group sync.WaitGroup
	for i, key := range rig.Keys("fluid.io/f-", 100) {
		group.Go(func() {
			var err error
			switch {
			case i%20 == 0:
				err = rig.PatchLabels(t, bypass, s.Node, rig.Set(key), metav1.PatchOptions{})
			case i%2 == 0:
				err = s.Patch(t, rig.Set(key))
			default:
				err = rig.Stage(t.Context(), s.Conn, key, rig.KeyAttribute(key))
			}
			if err == nil {
				admitted.Add(1)
			} else {
				assert.ErrorContains(t, err, policy.MaxLabelsAnnotation)
			}
		})
	}
	group.Wait()
	require.EqualValues(t, 17, admitted.Load())
	require.Len(t, cluster.Node(t, s.Node).Labels, 17)
}

func TestDefaultsHoldOnNodesWithoutAnnotations(t *testing.T) {
	t.Parallel()
	release := cluster.Install(t, `
restrictions:
  maxLabels: 1
  pools: [{nodeSelector: {pool: ml}, maxLabels: 2, allowedLabels: [fluid.io/f-ml-*]}]
`)
	s := release.Serve(t, binary, map[string]string{"pool": "ml"})
	requireCode(t, s.Change(t.Context(), rig.Set("fluid.io/f-web-a")), codes.PermissionDenied, "allowed-labels")
	requireCode(t, s.Change(t.Context(), rig.Set(rig.Keys("fluid.io/f-ml-", 3)...)), codes.ResourceExhausted, "is 2")
	cluster.Annotate(t, s.Node, policy.MaxLabelsAnnotation, "3")
	require.NoError(t, s.Change(t.Context(), rig.Set(rig.Keys("fluid.io/f-ml-", 3)...)))

	cluster.Reregister(t, s.Node, nil)
	require.NoError(t, s.Change(t.Context(), rig.Set("fluid.io/f-web-a")))
	requireCode(t, s.Change(t.Context(), rig.Set(owned)), codes.ResourceExhausted, "is 1")
	requireDenied(t, rig.PatchLabels(t, release.Bearer(t, s.Node), s.Node, rig.Set(owned), rig.DryRun()), policy.MaxLabels)
}

func TestTheLargestRequestFitsTheCostLimit(t *testing.T) {
	t.Parallel()
	s := stock.Serve(t, binary, rig.Labels(rig.Keys("example.com/k", 2000)...))
	prefix := "fluid.io/f-" + strings.Repeat("n", 50)
	cluster.Annotate(t, s.Node, policy.AllowedLabelsAnnotation, strings.Join(rig.Keys(prefix+"-no", 99), "*,")+"*,"+prefix+"*")
	for _, group := range []string{"a", "b"} {
		require.NoError(t, s.Change(t.Context(), rig.Set(rig.Keys(prefix+group, 500)...)))
	}
	require.NoError(t, s.Change(t.Context(), rig.Remove(rig.Keys(prefix+"a", 500)...)))
}
