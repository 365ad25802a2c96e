package integration

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
	"github.com/nodeward/nodeward/test/internal/rig"
)

func TestGetAndWatchTheNode(t *testing.T) {
	t.Parallel()
	s := defaultRelease.Serve(t, binary, rig.Labels("zone"))
	first := rig.Must(s.API.GetNode(t.Context(), &nodewardv1.GetNodeRequest{}))(t).GetNode()
	require.Equal(t, string(cluster.Node(t, s.Node).UID), first.GetUid())

	watch := rig.Must(s.API.WatchNode(t.Context(), &nodewardv1.WatchNodeRequest{}))(t)
	next := func() *nodewardv1.Node { return rig.Must(watch.Recv())(t).GetNode() }
	require.Equal(t, rig.Labels("zone"), next().GetLabels())
	// The watch sends nothing for a change to a field that its message does not have.
	cluster.PatchNode(t, s.Node, `{"spec":{"unschedulable":true}}`)
	require.NoError(t, s.Change(t.Context(), rig.Set(ownedLabel)))
	require.Equal(t, rig.Labels("zone", ownedLabel), next().GetLabels())

	require.NoError(t, cluster.CoreV1().Nodes().Delete(t.Context(), s.Node, metav1.DeleteOptions{}))
	require.Nil(t, next())
	requireCode(t, s.Change(t.Context(), rig.Set(ownedLabel)), codes.Unavailable, "not registered")
	cluster.CreateNode(t, s.Node, nil)
	require.NotEqual(t, first.GetUid(), next().GetUid())
	require.NoError(t, s.Change(t.Context(), rig.Set(ownedLabel)))
	next()

	require.Zero(t, s.Stop(syscall.SIGTERM))
	_, err := watch.Recv()
	requireCode(t, err, codes.Unavailable, "watch again")
}

func TestADeletionWhileTheWatchIsDownIsNoticed(t *testing.T) {
	t.Parallel()
	s := defaultRelease.NewSidecar(t, binary, cluster.NewNode(t, nil))
	proxy := s.Interpose(t)
	watch := rig.Must(s.Start(t).API.WatchNode(t.Context(), &nodewardv1.WatchNodeRequest{}))(t)
	require.NotNil(t, rig.Must(watch.Recv())(t).GetNode())
	proxy.Interfere(badGateway)
	proxy.CloseClientConnections()
	require.NoError(t, cluster.CoreV1().Nodes().Delete(t.Context(), s.Node, metav1.DeleteOptions{}))
	proxy.Interfere(nil)
	require.Nil(t, rig.Must(watch.Recv())(t).GetNode())
}

func TestChangeLabelsIsAllOrNothing(t *testing.T) {
	t.Parallel()
	s := defaultRelease.Serve(t, binary, nil)
	contradictory := &nodewardv1.ChangeLabelsRequest{Set: rig.Labels(ownedLabel), Remove: []string{ownedLabel}}
	_, err := s.API.ChangeLabels(t.Context(), contradictory)
	requireCode(t, err, codes.InvalidArgument, "both set and remove")
	requireCode(t, s.Change(t.Context(), nil), codes.InvalidArgument, "no label")
	requireCode(t, s.Change(t.Context(), rig.Set(ownedLabel, "zone")), codes.PermissionDenied, "zone is not owned")
	requireLabels(t, s.Node)
}

func TestReflectionListsTheServices(t *testing.T) {
	t.Parallel()
	s := defaultRelease.Serve(t, binary, nil)
	stream := rig.Must(reflectionv1.NewServerReflectionClient(s.Conn).ServerReflectionInfo(t.Context()))(t)
	require.NoError(t, stream.Send(&reflectionv1.ServerReflectionRequest{
		MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{},
	}))
	var names []string
	for _, service := range rig.Must(stream.Recv())(t).GetListServicesResponse().GetService() {
		names = append(names, service.GetName())
	}
	require.Subset(t, names, []string{"csi.v1.Identity", "csi.v1.Node", "nodeward.v1.Nodeward", "grpc.health.v1.Health"})
}

func TestStatusAndMetrics(t *testing.T) {
	t.Parallel()
	s := defaultRelease.Serve(t, binary, rig.Labels("zone"))
	require.NoError(t, s.Patch(t, rig.Set(ownedLabel)))
	require.Error(t, s.Change(t.Context(), rig.Set("ml-secret-project")))

	text := rig.Run(t, binary, "status", "--state-dir", s.StateDir)
	for _, want := range []string{
		s.Node,
		defaultRelease.Account.Namespace + "/" + defaultRelease.Account.Name,
		"enforced, as of",
		"1 of at most 1000",
		ownedLabel + "=true  unknown",
	} {
		require.Contains(t, text, want)
	}
	var parsed struct{ Ready bool }
	asJSON := rig.Run(t, binary, "status", "--state-dir", s.StateDir, "-o", "json")
	require.NoError(t, json.Unmarshal([]byte(asJSON), &parsed))
	require.True(t, parsed.Ready)
	_, err := rig.Output(exec.Command(binary, "status", "--state-dir", rig.TempDir(t)))
	require.ErrorContains(t, err, "no sidecar answers")

	metrics := rig.Must(s.Get("/metrics"))(t)
	require.NotContains(t, metrics, "ml-")
	for series, want := range map[string]int{
		`nodeward_policy_enforced`:                                   1,
		`nodeward_ready`:                                             1,
		`nodeward_writes_total{result="success"}`:                    1,
		`nodeward_labels{usage="unknown"}`:                           1,
		`nodeward_labels{usage="idle"}`:                              0,
		`nodeward_calls_total{code="OK",front="kubeconfig"}`:         1,
		`nodeward_calls_total{code="PermissionDenied",front="grpc"}`: 1,
	} {
		require.EqualValues(t, want, rig.Sample(t, metrics, series), series)
	}
}

func TestNoSecretIsLogged(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"text", "json"} {
		s := defaultRelease.NewSidecar(t, binary, cluster.NewNode(t, nil))
		// At level 8, client-go logs headers and bodies. At higher levels, its own tracing has a data race.
		s.Flags = []string{"-v=8", "--logging-format", format}
		s.Start(t)
		for _, key := range []string{ownedLabel, "gpu"} {
			req := rig.StageRequest("volume", rig.KeyAttribute(key))
			req.Secrets = map[string]string{"password": "hunter2"}
			_, err := csi.NewNodeClient(s.Conn).NodeStageVolume(t.Context(), req)
			require.Equal(t, key == ownedLabel, err == nil, err)
		}
		require.NoError(t, s.Patch(t, rig.Remove(ownedLabel)))
		require.Zero(t, s.Stop(syscall.SIGTERM))

		log := s.Log()
		token := string(rig.Must(os.ReadFile(s.TokenFile))(t))
		signature := token[strings.LastIndex(token, ".")+1:]
		require.Contains(t, log, "A call to the sidecar succeeded")
		for _, secret := range []string{"hunter2", s.GeneratedConfig.BearerToken, signature} {
			require.NotContains(t, log, secret)
		}
		if format == "json" {
			for line := range strings.Lines(log) {
				require.True(t, json.Valid([]byte(line)), line)
			}
		}
	}
}

func TestSettingsAreFollowedWithoutARestart(t *testing.T) {
	t.Parallel()
	release := cluster.Install(t, "")
	s := release.Serve(t, binary, nil)
	rig.Replace(t, s.SettingsFile, []byte("restrictions: {maxLables: 3}"))
	rig.AwaitText(t, "the sidecar's log", "maxLables", s.Log)
	require.NoError(t, s.Patch(t, rig.Set(ownedLabel)))

	release.Upgrade(t, "driver: {labels: {keys: [example.com/new]}}")
	requireCode(t, s.Change(t.Context(), rig.Set("example.com/new")), codes.PermissionDenied, "not owned")
	rig.Replace(t, s.SettingsFile, release.Settings(t))
	s.AwaitUp(t, "the new settings", func() error { return s.Patch(t, rig.Set("example.com/new")) })
	requireLabels(t, s.Node, ownedLabel, "example.com/new")
}
