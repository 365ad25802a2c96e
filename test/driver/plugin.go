package main

import (
	"context"
	"flag"
	"os"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/mount-utils"

	"github.com/nodeward/nodeward/csi/delegate"
)

// These are the attributes of a volume. Fluid's volumes have the first two as well.
const (
	// keyAttribute has the key of the volume's label.
	keyAttribute = "mount_pod_node_selector_key"
	// pathAttribute has the path on the node at which the volume's FUSE daemon mounts.
	pathAttribute = "fluid_path"
	// cleanPolicyAttribute stands in for the clean policy that Fluid reads from a dataset's runtime. If it is
	// OnRuntimeDeleted, unstaging the volume leaves the label on the Node.
	cleanPolicyAttribute = "clean_policy"
	// errorAttribute lets a test make staging fail with a final error. Its value is the error's message.
	errorAttribute = "stage_error"
)

// plugin implements CSI's Node service.
type plugin struct {
	csi.UnimplementedNodeServer
	node    string
	mounter mount.Interface
	// labeler is nil if the interceptor from csi/delegate has nodeward's sidecar change the labels.
	labeler *nodeLabeler
}

func runPlugin(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("plugin", flag.ContinueOnError)
	node := flags.String("nodeid", "", "the node's name")
	endpoint := flags.String("endpoint", "", "the socket to serve on")
	kubeconfig := flags.String("kubelet-kube-config", "/etc/kubernetes/kubelet.conf",
		"the kubeconfig to label the Node with")
	nodewardSocket := flags.String("nodeward-socket", "", "label through nodeward's gRPC socket instead")
	if err := flags.Parse(args); err != nil {
		return err
	}

	p := &plugin{node: *node, mounter: mount.NewWithoutSystemd("")}
	var options []grpc.ServerOption
	if *nodewardSocket != "" {
		// This interceptor is the only code that a driver needs in order to leave its labels to nodeward.
		options = append(options, grpc.ChainUnaryInterceptor(delegate.Interceptor(*nodewardSocket)))
	} else {
		labeler, err := newNodeLabeler(*node, *kubeconfig)
		if err != nil {
			return err
		}
		p.labeler = labeler
	}

	server := grpc.NewServer(options...)
	csi.RegisterNodeServer(server, p)
	csi.RegisterIdentityServer(server, identity{})
	csi.RegisterControllerServer(server, controller{})
	return serve(ctx, server, *endpoint)
}

func errMissingField() error {
	return status.Error(codes.InvalidArgument, "a required field is missing")
}

func (p *plugin) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{NodeId: p.node}, nil
}

func (*plugin) NodeGetCapabilities(
	context.Context, *csi.NodeGetCapabilitiesRequest,
) (*csi.NodeGetCapabilitiesResponse, error) {
	stagesVolumes := &csi.NodeServiceCapability{
		Type: &csi.NodeServiceCapability_Rpc{
			Rpc: &csi.NodeServiceCapability_RPC{Type: csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME},
		},
	}
	return &csi.NodeGetCapabilitiesResponse{Capabilities: []*csi.NodeServiceCapability{stagesVolumes}}, nil
}

func (p *plugin) NodeStageVolume(
	ctx context.Context, req *csi.NodeStageVolumeRequest,
) (*csi.NodeStageVolumeResponse, error) {
	attributes := req.GetVolumeContext()
	if message := attributes[errorAttribute]; message != "" {
		return nil, status.Error(codes.Internal, message)
	}
	if p.labeler != nil {
		if err := p.labeler.setLabel(ctx, attributes[keyAttribute]); err != nil {
			return nil, err
		}
	}
	return &csi.NodeStageVolumeResponse{}, nil
}

func (p *plugin) NodeUnstageVolume(
	ctx context.Context, req *csi.NodeUnstageVolumeRequest,
) (*csi.NodeUnstageVolumeResponse, error) {
	if p.labeler != nil {
		if err := p.labeler.removeLabelOf(ctx, req.GetVolumeId()); err != nil {
			return nil, err
		}
	}
	return &csi.NodeUnstageVolumeResponse{}, nil
}

func (p *plugin) NodePublishVolume(
	ctx context.Context, req *csi.NodePublishVolumeRequest,
) (*csi.NodePublishVolumeResponse, error) {
	if req.GetVolumeId() == "" || req.GetTargetPath() == "" || req.GetVolumeCapability() == nil {
		return nil, errMissingField()
	}
	source := req.GetVolumeContext()[pathAttribute]
	if err := p.awaitFUSEDaemon(ctx, source); err != nil {
		return nil, status.Errorf(codes.Unavailable, "no FUSE daemon serves %s", source)
	}
	if err := p.bindMount(source, req.GetTargetPath()); err != nil {
		return nil, err
	}
	return &csi.NodePublishVolumeResponse{}, nil
}

// awaitFUSEDaemon waits until a daemon has mounted at path. The daemon's pod starts only after staging has set the
// volume's label, so it may not be running yet when the kubelet publishes the volume.
func (p *plugin) awaitFUSEDaemon(ctx context.Context, path string) error {
	isMounted := func(context.Context) (bool, error) {
		// An error means that the path does not exist yet, or that an earlier daemon has left a broken mount.
		mounted, _ := p.mounter.IsMountPoint(path)
		return mounted, nil
	}
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 30*time.Second, true, isMounted)
}

// bindMount does nothing if target is mounted already, because the kubelet may repeat a request.
func (p *plugin) bindMount(source, target string) error {
	if err := os.MkdirAll(target, 0o750); err != nil {
		return err
	}
	mounted, err := p.mounter.IsMountPoint(target)
	if err != nil || mounted {
		return err
	}
	return p.mounter.Mount(source, target, "", []string{"bind"})
}

func (p *plugin) NodeUnpublishVolume(
	_ context.Context, req *csi.NodeUnpublishVolumeRequest,
) (*csi.NodeUnpublishVolumeResponse, error) {
	if req.GetVolumeId() == "" || req.GetTargetPath() == "" {
		return nil, errMissingField()
	}
	if err := mount.CleanupMountPoint(req.GetTargetPath(), p.mounter, true); err != nil {
		return nil, err
	}
	return &csi.NodeUnpublishVolumeResponse{}, nil
}
