package integration

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nodeward/nodeward/csi/delegate"
	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// runtimeAttributes returns the volume attributes with which Fluid's releases identify a dataset.
func runtimeAttributes(namespace, name string) map[string]string {
	return map[string]string{"runtime_namespace": namespace, "runtime_name": name}
}

func forgetStagedVolumes(t *testing.T, s *rig.Sidecar) {
	s.Stop(syscall.SIGKILL)
	require.NoError(t, os.Remove(filepath.Join(s.StateDir, "labels.json")))
	s.Start(t)
}

func requireNothingStaged(t *testing.T, s *rig.Sidecar) {
	require.NotContains(t, rig.Run(t, "cat", filepath.Join(s.StateDir, "labels.json")), "staged")
}

func TestStageFindsTheLabelOfEveryKindOfPV(t *testing.T) {
	t.Parallel()
	s := defaultRelease.Serve(t, binary, nil)
	const uid = "7d1f0a0e-53a1-4b6e-8a59-2f0e6f1c9b11"
	// With its prefix and namespace, the first name makes a key of 62 characters.
	longest := strings.Repeat("n", 48)
	tooLong := strings.Repeat("n", 49)
	efc := runtimeAttributes("ml", "efc")
	efc["efc_sessmgr_workdir"] = "/runtime-mnt/efc-sock"

	for name, c := range map[string]struct {
		pv   rig.PV
		want []string
	}{
		"Fluid's master branch": {
			pv:   rig.PV{Attributes: rig.KeyAttribute("fluid.io/f-" + uid)},
			want: []string{"fluid.io/f-" + uid},
		},
		"a released Fluid, short name": {
			pv:   rig.PV{Attributes: runtimeAttributes("ml", longest)},
			want: []string{"fluid.io/f-ml-" + longest},
		},
		"a released Fluid, long name": {
			pv: rig.PV{
				Attributes: runtimeAttributes("ml", tooLong),
				Labels:     rig.Labels("fluid.io/s-"+uid, "fluid.io/dataset-id"),
			},
			want: []string{"fluid.io/f-" + uid},
		},
		"a released Fluid, no attributes": {
			pv:   rig.PV{Labels: rig.Labels("fluid.io/s-ml-old")},
			want: []string{"fluid.io/f-ml-old"},
		},
		"EFC": {
			pv:   rig.PV{Attributes: efc},
			want: []string{"fluid.io/f-ml-efc", "fluid.io/efc-sessmgr"},
		},
	} {
		t.Log(name)
		c.pv.Name = rig.Name("pv")
		cluster.CreatePV(t, c.pv)
		for _, losesRecords := range []bool{false, true} {
			for range 2 {
				require.NoError(t, rig.Stage(t.Context(), s.Conn, c.pv.Name, c.pv.Attributes))
				requireLabels(t, s.Node, c.want...)
			}
			if losesRecords {
				forgetStagedVolumes(t, s)
			}
			for range 2 {
				require.NoError(t, rig.Unstage(t.Context(), s.Conn, c.pv.Name))
				requireLabels(t, s.Node)
			}
		}
	}
}

func TestUnstageKeepsASharedLabelAcrossARestart(t *testing.T) {
	t.Parallel()
	s := defaultRelease.Serve(t, binary, nil)
	// These volumes have no PV, so only the sidecar's records can tell which label they need.
	volumes := append(rig.Keys("../volume/", 20), "last")
	for _, volume := range volumes {
		require.NoError(t, rig.Stage(t.Context(), s.Conn, volume, rig.KeyAttribute(ownedLabel)))
	}
	s.Restart(t)
	require.NoError(t, rig.Unstage(t.Context(), s.Conn, "last"))
	requireLabels(t, s.Node, ownedLabel)

	var group errgroup.Group
	for _, volume := range volumes {
		group.Go(func() error { return rig.Unstage(t.Context(), s.Conn, volume) })
	}
	require.NoError(t, group.Wait())
	requireLabels(t, s.Node)
	requireNothingStaged(t, s)
}

func TestAStageUnderWayKeepsASharedLabelOnlyIfItSucceeds(t *testing.T) {
	t.Parallel()
	const shared = "fluid.io/efc-sessmgr"
	efc := func(name string) map[string]string {
		return map[string]string{"mount_pod_node_selector_key": "fluid.io/f-" + name, "efc_sessmgr_workdir": "/x"}
	}
	// The Node's annotation allows the label of the volume ok-late, but not that of the volume refused.
	for lateVolume, want := range map[string][]string{
		"refused": {blockerLabel},
		"ok-late": {blockerLabel, shared, "fluid.io/f-ok-late"},
	} {
		s, proxy := startBehindProxy(t, nil)
		cluster.Annotate(t, s.Node, policy.AllowedLabelsAnnotation, "fluid.io/f-ok-*,"+shared+","+blockerLabel)
		require.NoError(t, rig.Stage(t.Context(), s.Conn, "last", efc("ok-last")))

		// The writer handles the unstage when the late volume is already recorded, but not yet admitted or refused.
		arrived, release := proxy.HoldWrite()
		queue := &writerQueue{Sidecar: s}
		queue.enqueue(t.Context(), t, rig.Set(blockerLabel))
		<-arrived
		var unstage, stage errgroup.Group
		unstage.Go(func() error { return rig.Unstage(t.Context(), s.Conn, "last") })
		queue.awaitOneMore(t)
		stage.Go(func() error { return rig.Stage(t.Context(), s.Conn, lateVolume, efc(lateVolume)) })
		queue.awaitOneMore(t)
		release()
		require.Equal(t, lateVolume == "refused", stage.Wait() != nil)
		require.NoError(t, unstage.Wait())
		requireLabels(t, s.Node, want...)
	}
}

func TestARefusedRetryLeavesNothingOfTheFirstTry(t *testing.T) {
	t.Parallel()
	s, proxy := startBehindProxy(t, rig.Labels("fluid.io/efc-sessmgr"))
	attributes := map[string]string{"mount_pod_node_selector_key": ownedLabel, "efc_sessmgr_workdir": "/x"}
	proxy.Interfere(onWrites(badGateway))
	requireCode(t, rig.Stage(t.Context(), s.Conn, "volume", attributes), codes.Unavailable, "unavailable")
	proxy.Interfere(nil)
	cluster.Annotate(t, s.Node, policy.AllowedLabelsAnnotation, "")
	requireCode(t, rig.Stage(t.Context(), s.Conn, "volume", attributes), codes.PermissionDenied, "allowed-labels")
	requireLabels(t, s.Node)
	requireNothingStaged(t, s)
}

func TestAStageThatTimesOutAndIsThenRefusedLeavesNoLabel(t *testing.T) {
	t.Parallel()
	s, proxy := startBehindProxy(t, nil)
	pv := rig.Name("pv")
	cluster.CreatePV(t, rig.PV{Name: pv, Attributes: rig.KeyAttribute(ownedLabel)})
	impatient, leave := context.WithCancel(t.Context())
	left := make(chan struct{})
	proxy.Interfere(onWrites(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		leave()
		<-left
		next.ServeHTTP(w, r)
	}))
	requireCode(t, rig.Stage(impatient, s.Conn, pv, nil), codes.Canceled, "")
	s.AwaitMetric(t, "nodeward_changes_waiting", 0)
	close(left)
	cluster.AwaitLabel(t, s.Node, ownedLabel)

	cluster.RemovePV(t, pv)
	requireCode(t, rig.Stage(t.Context(), s.Conn, pv, nil), codes.NotFound, "no PersistentVolume")
	requireLabels(t, s.Node)
	requireNothingStaged(t, s)
}

func TestARefusedRepeatOfAStageChangesNothing(t *testing.T) {
	t.Parallel()
	s := defaultRelease.Serve(t, binary, nil)
	require.NoError(t, rig.Stage(t.Context(), s.Conn, "volume", rig.KeyAttribute(ownedLabel)))
	requireCode(t, rig.Stage(t.Context(), s.Conn, "volume", nil), codes.NotFound, "no PersistentVolume")
	requireLabels(t, s.Node, ownedLabel)
	require.NoError(t, rig.Unstage(t.Context(), s.Conn, "volume"))
	requireLabels(t, s.Node)
}

func TestDelegateLeavesNothingOfAStageThatFailedPermanently(t *testing.T) {
	t.Parallel()
	s := defaultRelease.Serve(t, binary, nil)
	interceptor := delegate.Interceptor(s.Socket())
	stage := func(attributes map[string]string, code codes.Code) error {
		_, err := interceptor(t.Context(), rig.StageRequest("volume", attributes), nil,
			func(context.Context, any) (any, error) { return nil, status.Error(code, "no daemon") })
		return err
	}
	// The first stage times out in the driver. The retry fails in the driver, or, without attributes, in nodeward.
	for finalCode, attributes := range map[codes.Code]map[string]string{
		codes.Internal: rig.KeyAttribute(ownedLabel),
		codes.NotFound: nil,
	} {
		requireCode(t, stage(rig.KeyAttribute(ownedLabel), codes.DeadlineExceeded), codes.DeadlineExceeded, "no daemon")
		requireLabels(t, s.Node, ownedLabel)
		requireCode(t, stage(attributes, codes.Internal), finalCode, "")
		requireLabels(t, s.Node)
		requireNothingStaged(t, s)
	}
}

func TestUnstageOfAnUnknownVolumeChangesNothing(t *testing.T) {
	t.Parallel()
	s := defaultRelease.Serve(t, binary, rig.Labels(ownedLabel, "zone"))
	volumes := []string{"never-seen", "../nodes/x", "Not A Name%"}
	for _, pv := range []rig.PV{
		{Name: rig.Name("other-driver"), Driver: "other.example.com", Attributes: rig.KeyAttribute(ownedLabel)},
		{Name: rig.Name("other-handle"), Handle: "another", Attributes: rig.KeyAttribute(ownedLabel)},
		{Name: rig.Name("no-attributes")},
		{Name: rig.Name("label-not-owned"), Attributes: rig.KeyAttribute("zone")},
	} {
		cluster.CreatePV(t, pv)
		volumes = append(volumes, pv.Name)
	}
	for _, volume := range volumes {
		require.NoError(t, rig.Unstage(t.Context(), s.Conn, volume), volume)
	}
	requireLabels(t, s.Node, ownedLabel, "zone")
}

func TestStageAnswersWithTheSpecsCodes(t *testing.T) {
	t.Parallel()
	s := defaultRelease.NewSidecar(t, binary, cluster.NewNode(t, nil))
	proxy := s.Interpose(t)
	node := csi.NewNodeClient(s.Start(t).Conn)
	ambiguous := rig.Name("pv")
	cluster.CreatePV(t, rig.PV{Name: ambiguous, Labels: rig.Labels("fluid.io/s-a", "fluid.io/s-b")})
	type request = csi.NodeStageVolumeRequest

	for _, c := range []struct {
		change func(*request)
		code   codes.Code
		text   string
	}{
		{
			change: func(r *request) { r.VolumeId = "" },
			code:   codes.InvalidArgument,
			text:   "volume_id",
		},
		{
			change: func(r *request) { r.StagingTargetPath = "" },
			code:   codes.InvalidArgument,
			text:   "staging_target_path",
		},
		{
			change: func(r *request) { r.VolumeCapability = nil },
			code:   codes.InvalidArgument,
			text:   "volume_capability",
		},
		{
			change: func(r *request) { r.VolumeContext = nil },
			code:   codes.NotFound,
			text:   "no PersistentVolume",
		},
		{
			change: func(r *request) {
				r.VolumeId = ambiguous
				r.VolumeContext = nil
			},
			code: codes.FailedPrecondition,
			text: "cannot tell which Node label",
		},
		{
			change: func(r *request) { r.VolumeContext = rig.KeyAttribute(`fluid.io/f-"}`) },
			code:   codes.InvalidArgument,
			text:   "not a valid label key",
		},
		{
			change: func(r *request) { r.VolumeContext = rig.KeyAttribute("gpu") },
			code:   codes.PermissionDenied,
			text:   "not owned",
		},
		{
			change: func(r *request) { r.VolumeContext["pad"] = strings.Repeat("x", 1<<16) },
			code:   codes.ResourceExhausted,
			text:   "larger than max",
		},
	} {
		req := rig.StageRequest("volume", rig.KeyAttribute(ownedLabel))
		c.change(req)
		_, err := node.NodeStageVolume(t.Context(), req)
		requireCode(t, err, c.code, c.text)
	}
	requireCode(t, rig.Unstage(t.Context(), s.Conn, ""), codes.InvalidArgument, "volume_id")
	requireLabels(t, s.Node)
	requireNothingStaged(t, s)

	arrived, release := proxy.HoldWrite()
	var first errgroup.Group
	first.Go(func() error { return rig.Stage(t.Context(), s.Conn, "volume", rig.KeyAttribute(ownedLabel)) })
	<-arrived
	requireCode(t, rig.Unstage(t.Context(), s.Conn, "volume"), codes.Aborted, "is in progress")
	release()
	require.NoError(t, first.Wait())
}

func TestCSIIdentity(t *testing.T) {
	t.Parallel()
	s := defaultRelease.Serve(t, binary, nil)
	identity := csi.NewIdentityClient(s.Conn)
	node := csi.NewNodeClient(s.Conn)
	info := rig.Must(identity.GetPluginInfo(t.Context(), &csi.GetPluginInfoRequest{}))(t)
	require.Equal(t, "nodeward.io", info.GetName())
	require.True(t, rig.Must(identity.Probe(t.Context(), &csi.ProbeRequest{}))(t).GetReady().GetValue())
	require.Equal(t, s.Node, rig.Must(node.NodeGetInfo(t.Context(), &csi.NodeGetInfoRequest{}))(t).GetNodeId())
	answer := rig.Must(node.NodeGetCapabilities(t.Context(), &csi.NodeGetCapabilitiesRequest{}))(t)
	require.Equal(t, csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME, answer.GetCapabilities()[0].GetRpc().GetType())
}

func TestAnotherDriverIsServedByValuesAlone(t *testing.T) {
	t.Parallel()
	s := cluster.Install(t, `
driver:
  name: cache.example.com
  labels: {prefixes: [cache.example.com/], keys: [], values: [wanted]}
  volumes:
    keyAttribute: ""
    keyPrefix: cache.example.com/
    nameAttributes: [bucket]
    pvLabelPrefix: ""
    extraLabels: []
`).Serve(t, binary, nil)
	attributes := map[string]string{"bucket": "logs", "efc_sessmgr_workdir": "/x"}
	require.NoError(t, rig.Stage(t.Context(), s.Conn, "volume", attributes))
	require.Equal(t, map[string]string{"cache.example.com/logs": "wanted"}, cluster.Node(t, s.Node).Labels)
	requireCode(t, s.Change(t.Context(), rig.Set("fluid.io/efc-sessmgr")), codes.PermissionDenied, "not owned")
}
