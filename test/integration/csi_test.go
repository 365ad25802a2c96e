package integration

import (
	"context"
	"maps"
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

func named(namespace, name string) map[string]string {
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
	s := stock.Serve(t, binary, nil)
	const uid = "7d1f0a0e-53a1-4b6e-8a59-2f0e6f1c9b11"
	// With its prefix and namespace, the first name makes a key of 62 characters.
	longest, tooLong := strings.Repeat("n", 48), strings.Repeat("n", 49)
	efc := named("ml", "efc")
	maps.Copy(efc, map[string]string{"efc_sessmgr_workdir": "/runtime-mnt/efc-sock"})

	for name, c := range map[string]struct {
		pv   rig.PV
		want []string
	}{
		"master":                  {rig.PV{Attributes: rig.KeyAttribute("fluid.io/f-" + uid)}, []string{"fluid.io/f-" + uid}},
		"released, short name":    {rig.PV{Attributes: named("ml", longest)}, []string{"fluid.io/f-ml-" + longest}},
		"released, long name":     {rig.PV{Attributes: named("ml", tooLong), Labels: rig.Labels("fluid.io/s-"+uid, "fluid.io/dataset-id")}, []string{"fluid.io/f-" + uid}},
		"released, no attributes": {rig.PV{Labels: rig.Labels("fluid.io/s-ml-old")}, []string{"fluid.io/f-ml-old"}},
		"EFC":                     {rig.PV{Attributes: efc}, []string{"fluid.io/f-ml-efc", "fluid.io/efc-sessmgr"}},
	} {
		t.Log(name)
		c.pv.Name = rig.Name("pv")
		cluster.CreatePV(t, c.pv)
		for _, between := range []func(){func() {}, func() { forgetStagedVolumes(t, s) }} {
			for range 2 {
				require.NoError(t, rig.Stage(t.Context(), s.Conn, c.pv.Name, c.pv.Attributes))
				requireLabels(t, s.Node, c.want...)
			}
			between()
			for range 2 {
				require.NoError(t, rig.Unstage(t.Context(), s.Conn, c.pv.Name))
				requireLabels(t, s.Node)
			}
		}
	}
}

func TestUnstageKeepsASharedLabelAcrossARestart(t *testing.T) {
	t.Parallel()
	s := stock.Serve(t, binary, nil)
	// These have no PV, so only the records can tell.
	volumes := append(rig.Keys("../volume/", 20), "last")
	for _, volume := range volumes {
		require.NoError(t, rig.Stage(t.Context(), s.Conn, volume, rig.KeyAttribute(owned)))
	}
	s.Restart(t)
	require.NoError(t, rig.Unstage(t.Context(), s.Conn, "last"))
	requireLabels(t, s.Node, owned)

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
	for late, want := range map[string][]string{"refused": {blocker}, "ok-late": {blocker, shared, "fluid.io/f-ok-late"}} {
		s, proxy := behindProxy(t, nil)
		cluster.Annotate(t, s.Node, policy.AllowedLabelsAnnotation, "fluid.io/f-ok-*,"+shared+","+blocker)
		require.NoError(t, rig.Stage(t.Context(), s.Conn, "last", efc("ok-last")))

		// The unstage has its turn while the other volume is recorded, and not yet judged.
		arrived, release := proxy.HoldWrite()
		h := &held{Sidecar: s}
		h.enqueue(t.Context(), t, rig.Set(blocker))
		<-arrived
		var unstage, stage errgroup.Group
		unstage.Go(func() error { return rig.Unstage(t.Context(), s.Conn, "last") })
		h.calls++
		h.awaitWaiting(t)
		stage.Go(func() error { return rig.Stage(t.Context(), s.Conn, late, efc(late)) })
		h.calls++
		h.awaitWaiting(t)
		release()
		require.Equal(t, late == "refused", stage.Wait() != nil)
		require.NoError(t, unstage.Wait())
		requireLabels(t, s.Node, want...)
	}
}

func TestARefusedRetryLeavesNothingOfTheFirstTry(t *testing.T) {
	t.Parallel()
	s, proxy := behindProxy(t, rig.Labels("fluid.io/efc-sessmgr"))
	attributes := map[string]string{"mount_pod_node_selector_key": owned, "efc_sessmgr_workdir": "/x"}
	proxy.Interfere(onWrites(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusBadGateway) }))
	requireCode(t, rig.Stage(t.Context(), s.Conn, "volume", attributes), codes.Unavailable, "unavailable")
	proxy.Interfere(nil)
	cluster.Annotate(t, s.Node, policy.AllowedLabelsAnnotation, "")
	requireCode(t, rig.Stage(t.Context(), s.Conn, "volume", attributes), codes.PermissionDenied, "allowed-labels")
	requireLabels(t, s.Node)
	requireNothingStaged(t, s)
}

func TestAStageThatTimesOutAndIsThenRefusedLeavesNoLabel(t *testing.T) {
	t.Parallel()
	s, proxy := behindProxy(t, nil)
	pv := rig.Name("pv")
	cluster.CreatePV(t, rig.PV{Name: pv, Attributes: rig.KeyAttribute(owned)})
	impatient, leave := context.WithCancel(t.Context())
	left := make(chan struct{})
	proxy.Interfere(onWrites(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		leave()
		<-left
		next.ServeHTTP(w, r)
	}))
	requireCode(t, rig.Stage(impatient, s.Conn, pv, nil), codes.Canceled, "")
	rig.Until(t, "the sidecar to notice", func() bool { return s.Metric(t, "nodeward_changes_waiting") == 0 })
	close(left)
	cluster.AwaitLabel(t, s.Node, owned)

	cluster.RemovePV(t, pv)
	requireCode(t, rig.Stage(t.Context(), s.Conn, pv, nil), codes.NotFound, "no PersistentVolume")
	requireLabels(t, s.Node)
	requireNothingStaged(t, s)
}

func TestARefusedRepeatOfAStageChangesNothing(t *testing.T) {
	t.Parallel()
	s := stock.Serve(t, binary, nil)
	require.NoError(t, rig.Stage(t.Context(), s.Conn, "volume", rig.KeyAttribute(owned)))
	requireCode(t, rig.Stage(t.Context(), s.Conn, "volume", nil), codes.NotFound, "no PersistentVolume")
	requireLabels(t, s.Node, owned)
	require.NoError(t, rig.Unstage(t.Context(), s.Conn, "volume"))
	requireLabels(t, s.Node)
}

func TestDelegateLeavesNothingOfAStageThatFailedForGood(t *testing.T) {
	t.Parallel()
	s := stock.Serve(t, binary, nil)
	interceptor := delegate.Interceptor(s.Socket())
	stage := func(attributes map[string]string, code codes.Code) error {
		_, err := interceptor(t.Context(), rig.StageRequest("volume", attributes), nil,
			func(context.Context, any) (any, error) { return nil, status.Error(code, "no daemon") })
		return err
	}
	// The driver's own stage times out. The retry fails in the driver, or else in nodeward.
	for final, attributes := range map[codes.Code]map[string]string{codes.Internal: rig.KeyAttribute(owned), codes.NotFound: nil} {
		requireCode(t, stage(rig.KeyAttribute(owned), codes.DeadlineExceeded), codes.DeadlineExceeded, "no daemon")
		requireLabels(t, s.Node, owned)
		requireCode(t, stage(attributes, codes.Internal), final, "")
		requireLabels(t, s.Node)
		requireNothingStaged(t, s)
	}
}

func TestUnstageOfAnUnknownVolumeChangesNothing(t *testing.T) {
	t.Parallel()
	s := stock.Serve(t, binary, rig.Labels(owned, "zone"))
	foreign, alias, bare, unowned := rig.Name("pv"), rig.Name("pv"), rig.Name("pv"), rig.Name("pv")
	cluster.CreatePV(t, rig.PV{Name: foreign, Driver: "other.example.com", Attributes: rig.KeyAttribute(owned)})
	cluster.CreatePV(t, rig.PV{Name: alias, Handle: "another", Attributes: rig.KeyAttribute(owned)})
	cluster.CreatePV(t, rig.PV{Name: bare})
	cluster.CreatePV(t, rig.PV{Name: unowned, Attributes: rig.KeyAttribute("zone")})
	for _, volume := range []string{"never-seen", "../nodes/x", "Not A Name%", foreign, alias, bare, unowned} {
		require.NoError(t, rig.Unstage(t.Context(), s.Conn, volume), volume)
	}
	requireLabels(t, s.Node, owned, "zone")
}

func TestStageAnswersWithTheSpecsCodes(t *testing.T) {
	t.Parallel()
	s := stock.NewSidecar(t, binary, cluster.NewNode(t, nil))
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
		{func(r *request) { r.VolumeId = "" }, codes.InvalidArgument, "volume_id"},
		{func(r *request) { r.StagingTargetPath = "" }, codes.InvalidArgument, "staging_target_path"},
		{func(r *request) { r.VolumeCapability = nil }, codes.InvalidArgument, "volume_capability"},
		{func(r *request) { r.VolumeContext = nil }, codes.NotFound, "no PersistentVolume"},
		{func(r *request) { r.VolumeId, r.VolumeContext = ambiguous, nil }, codes.FailedPrecondition, "cannot tell which Node label"},
		{func(r *request) { r.VolumeContext = rig.KeyAttribute(`fluid.io/f-"}`) }, codes.InvalidArgument, "not a valid label key"},
		{func(r *request) { r.VolumeContext = rig.KeyAttribute("gpu") }, codes.PermissionDenied, "not owned"},
		{func(r *request) { r.VolumeContext["pad"] = strings.Repeat("x", 1<<16) }, codes.ResourceExhausted, "larger than max"},
	} {
		req := rig.StageRequest("volume", rig.KeyAttribute(owned))
		c.change(req)
		_, err := node.NodeStageVolume(t.Context(), req)
		requireCode(t, err, c.code, c.text)
	}
	requireCode(t, rig.Unstage(t.Context(), s.Conn, ""), codes.InvalidArgument, "volume_id")
	requireLabels(t, s.Node)
	requireNothingStaged(t, s)

	arrived, release := proxy.HoldWrite()
	var first errgroup.Group
	first.Go(func() error { return rig.Stage(t.Context(), s.Conn, "volume", rig.KeyAttribute(owned)) })
	<-arrived
	requireCode(t, rig.Unstage(t.Context(), s.Conn, "volume"), codes.Aborted, "is in progress")
	release()
	require.NoError(t, first.Wait())
}

func TestCSIIdentity(t *testing.T) {
	t.Parallel()
	s := stock.Serve(t, binary, nil)
	identity, node := csi.NewIdentityClient(s.Conn), csi.NewNodeClient(s.Conn)
	require.Equal(t, "nodeward.io", rig.Must(identity.GetPluginInfo(t.Context(), &csi.GetPluginInfoRequest{}))(t).GetName())
	require.True(t, rig.Must(identity.Probe(t.Context(), &csi.ProbeRequest{}))(t).GetReady().GetValue())
	require.Equal(t, s.Node, rig.Must(node.NodeGetInfo(t.Context(), &csi.NodeGetInfoRequest{}))(t).GetNodeId())
	capabilities := rig.Must(node.NodeGetCapabilities(t.Context(), &csi.NodeGetCapabilitiesRequest{}))(t).GetCapabilities()
	require.Equal(t, csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME, capabilities[0].GetRpc().GetType())
}

func TestAnotherDriverIsServedByValuesAlone(t *testing.T) {
	t.Parallel()
	s := cluster.Install(t, `
driver:
  name: cache.example.com
  labels: {prefixes: [cache.example.com/], keys: [], values: [wanted]}
  volumes: {keyAttribute: "", keyPrefix: cache.example.com/, nameAttributes: [bucket], pvLabelPrefix: "", extraLabels: []}
`).Serve(t, binary, nil)
	require.NoError(t, rig.Stage(t.Context(), s.Conn, "volume", map[string]string{"bucket": "logs", "efc_sessmgr_workdir": "/x"}))
	require.Equal(t, map[string]string{"cache.example.com/logs": "wanted"}, cluster.Node(t, s.Node).Labels)
	requireCode(t, s.Change(t.Context(), rig.Set("fluid.io/efc-sessmgr")), codes.PermissionDenied, "not owned")
}
