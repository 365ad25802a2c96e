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

// A restriction takes effect without a restart. It applies to both of the sidecar's APIs, and also to a client that
// takes the sidecar's token straight to the API server.
func TestRestrictionsApplyInTheSidecarAndInThePolicy(t *testing.T) {
	t.Parallel()
	const (
		present = "fluid.io/f-web-present"
		leaving = "fluid.io/f-web-leaving"
	)
	s := defaultRelease.Serve(t, binary, nil)
	bypass := defaultRelease.Bearer(t, s.Node)
	for _, c := range []struct {
		annotation string
		// With the value forbidding, ownedLabel is refused. With the value allowing, it is admitted.
		forbidding, allowing string
		code                 codes.Code
		rule                 policy.Rule
	}{
		{
			annotation: policy.AllowedLabelsAnnotation,
			forbidding: "fluid.io/f-web-x*, fluid.io/efc-sessmgr",
			allowing:   "a,\r\n fluid.io/f-ml-* ,\n",
			code:       codes.PermissionDenied,
			rule:       policy.AllowedLabels,
		},
		{
			annotation: policy.AllowedLabelsAnnotation,
			forbidding: "",
			allowing:   ownedLabel,
			code:       codes.PermissionDenied,
			rule:       policy.AllowedLabels,
		},
		{
			annotation: policy.AllowedLabelsAnnotation,
			forbidding: "*, fluid.io/*-data",
			allowing:   "*",
			code:       codes.FailedPrecondition,
			rule:       policy.AllowedSyntax,
		},
		{
			annotation: policy.AllowedLabelsAnnotation,
			forbidding: strings.Repeat("* ", 101),
			allowing:   strings.Repeat("* ", 100),
			code:       codes.FailedPrecondition,
			rule:       policy.AllowedSyntax,
		},
		{
			annotation: policy.MaxLabelsAnnotation,
			forbidding: "1",
			allowing:   " 2\n",
			code:       codes.ResourceExhausted,
			rule:       policy.MaxLabels,
		},
		{
			annotation: policy.MaxLabelsAnnotation,
			forbidding: "0",
			allowing:   "999999,",
			code:       codes.ResourceExhausted,
			rule:       policy.MaxLabels,
		},
		{
			annotation: policy.MaxLabelsAnnotation,
			forbidding: "1000000",
			allowing:   "10",
			code:       codes.FailedPrecondition,
			rule:       policy.MaxSyntax,
		},
	} {
		t.Run(fmt.Sprintf("%s=%.40q", c.annotation, c.forbidding), func(t *testing.T) {
			cluster.Label(t, s.Node, rig.Changes{present: new("true"), leaving: new("true"), ownedLabel: nil})
			cluster.Annotate(t, s.Node, c.annotation, c.forbidding)
			s.AwaitAnnotation(t, c.annotation, c.forbidding)

			requireCode(t, rig.Stage(t.Context(), s.Conn, "volume", rig.KeyAttribute(ownedLabel)), c.code, c.annotation)
			err := s.Patch(t, rig.Set(ownedLabel))
			require.True(t, apierrors.IsForbidden(err), err)
			require.ErrorContains(t, err, c.annotation)
			require.Less(t, len(err.Error()), 200)
			requireDenied(t, rig.PatchLabels(t, bypass, s.Node, rig.Set(ownedLabel), rig.DryRun()), c.rule)
			requireLabels(t, s.Node, present, leaving)

			require.NoError(t, s.Patch(t, rig.Set(present)))
			require.NoError(t, s.Patch(t, rig.Remove(leaving)))
			cluster.Annotate(t, s.Node, c.annotation, c.allowing)
			require.NoError(t, s.Patch(t, rig.Set(ownedLabel)))
		})
	}
	require.Zero(t, s.Metric(t, `nodeward_writes_total{result="error"}`), "the sidecar must refuse first")

	cluster.Annotate(t, s.Node, policy.AllowedLabelsAnnotation, "gpu")
	requireCode(t, s.Change(t.Context(), rig.Set("gpu")), codes.PermissionDenied, "not owned")
	requireDenied(t, rig.PatchLabels(t, bypass, s.Node, rig.Set("gpu"), rig.DryRun()), policy.LabelKey)
}

func TestARaisedLimitAppliesBeforeTheWatchShowsIt(t *testing.T) {
	t.Parallel()
	s := startWithSilentWatch(t, defaultRelease)
	cluster.Annotate(t, s.Node, policy.MaxLabelsAnnotation, "0")
	rig.Must(s.API.GetNode(t.Context(), &nodewardv1.GetNodeRequest{}))(t)
	requireCode(t, s.Change(t.Context(), rig.Set(ownedLabel)), codes.ResourceExhausted, "is 0")
	cluster.Annotate(t, s.Node, policy.MaxLabelsAnnotation, "1")
	require.NoError(t, s.Change(t.Context(), rig.Set(ownedLabel)))
}

func TestExactlyTheQuotaIsAdmitted(t *testing.T) {
	t.Parallel()
	s := defaultRelease.Serve(t, binary, nil)
	bypass := defaultRelease.Bearer(t, s.Node)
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

func TestDefaultsApplyOnNodesWithoutAnnotations(t *testing.T) {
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
	requireCode(t, s.Change(t.Context(), rig.Set(ownedLabel)), codes.ResourceExhausted, "is 1")
	bypass := release.Bearer(t, s.Node)
	requireDenied(t, rig.PatchLabels(t, bypass, s.Node, rig.Set(ownedLabel), rig.DryRun()), policy.MaxLabels)
}

func TestTheLargestRequestFitsTheCostLimit(t *testing.T) {
	t.Parallel()
	s := defaultRelease.Serve(t, binary, rig.Labels(rig.Keys("example.com/k", 2000)...))
	prefix := "fluid.io/f-" + strings.Repeat("n", 50)
	// The list has the most entries that are allowed, and only the last one matches.
	patterns := strings.Join(append(rig.Keys(prefix+"-no", 99), prefix), "*,") + "*"
	cluster.Annotate(t, s.Node, policy.AllowedLabelsAnnotation, patterns)
	for _, group := range []string{"a", "b"} {
		require.NoError(t, s.Change(t.Context(), rig.Set(rig.Keys(prefix+group, 500)...)))
	}
	require.NoError(t, s.Change(t.Context(), rig.Remove(rig.Keys(prefix+"a", 500)...)))
}
