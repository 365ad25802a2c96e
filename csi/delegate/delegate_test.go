package delegate_test

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/nodeward/nodeward/csi/delegate"
)

// listener stands in nodeward's place and notes what reaches it.
type listener struct {
	csi.UnimplementedNodeServer
	calls  chan string
	heard  chan string
	answer error
}

func (l *listener) hear(ctx context.Context, req proto.Message) error {
	md, _ := metadata.FromIncomingContext(ctx)
	l.calls <- "nodeward"
	l.heard <- prototext.Format(req) + fmt.Sprint(md)
	return l.answer
}

func (l *listener) NodeStageVolume(ctx context.Context, req *csi.NodeStageVolumeRequest) (*csi.NodeStageVolumeResponse, error) {
	return &csi.NodeStageVolumeResponse{}, l.hear(ctx, req)
}

func (l *listener) NodeUnstageVolume(ctx context.Context, req *csi.NodeUnstageVolumeRequest) (*csi.NodeUnstageVolumeResponse, error) {
	return &csi.NodeUnstageVolumeResponse{}, l.hear(ctx, req)
}

// intercept sends one request through the interceptor, and returns who was called, in order.
func intercept(t *testing.T, req proto.Message, nodewardErr, driverErr error) (calls []string, heard string, err error) {
	socket := filepath.Join(t.TempDir(), "s")
	l := &listener{calls: make(chan string, 2), heard: make(chan string, 1), answer: nodewardErr}
	server := grpc.NewServer()
	csi.RegisterNodeServer(server, l)
	unix, err := net.Listen("unix", socket)
	require.NoError(t, err)
	go func() { _ = server.Serve(unix) }()
	defer server.Stop()

	ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "secret")
	_, err = delegate.Interceptor(socket)(ctx, req, nil, func(context.Context, any) (any, error) {
		l.calls <- "driver"
		return req, driverErr
	})
	close(l.calls)
	close(l.heard)
	for call := range l.calls {
		calls = append(calls, call)
	}
	return calls, <-l.heard, err
}

func TestOrderAndFailures(t *testing.T) {
	refusal, broken := status.Error(codes.ResourceExhausted, "quota"), status.Error(codes.Internal, "broken")
	stage, unstage := &csi.NodeStageVolumeRequest{}, &csi.NodeUnstageVolumeRequest{}
	for _, c := range []struct {
		req              proto.Message
		nodeward, driver error
		calls            []string
		code             codes.Code
	}{
		{stage, nil, nil, []string{"nodeward", "driver"}, codes.OK},
		{stage, refusal, nil, []string{"nodeward"}, codes.ResourceExhausted},
		{stage, nil, broken, []string{"nodeward", "driver"}, codes.Internal},
		{unstage, nil, nil, []string{"driver", "nodeward"}, codes.OK},
		{unstage, nil, broken, []string{"driver"}, codes.Internal},
		{unstage, refusal, nil, []string{"driver", "nodeward"}, codes.ResourceExhausted},
		{&csi.NodePublishVolumeRequest{}, nil, nil, []string{"driver"}, codes.OK},
	} {
		calls, _, err := intercept(t, c.req, c.nodeward, c.driver)
		require.Equal(t, c.calls, calls)
		require.Equal(t, c.code, status.Code(err))
	}
}

func TestForwardsNoSecret(t *testing.T) {
	req := &csi.NodeStageVolumeRequest{
		VolumeId: "volume", StagingTargetPath: "/staging",
		Secrets:        map[string]string{"password": "secret"},
		PublishContext: map[string]string{"key": "secret"},
		VolumeContext:  map[string]string{"runtime_name": "imagenet", "csi.storage.k8s.io/serviceAccount.tokens": "secret"},
		VolumeCapability: &csi.VolumeCapability{
			AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{MountFlags: []string{"password=secret"}}},
		},
	}
	original := proto.Clone(req)
	_, heard, err := intercept(t, req, nil, nil)
	require.NoError(t, err)
	require.NotContains(t, heard, "secret")
	require.Contains(t, heard, "imagenet")
	require.Contains(t, heard, "volume_capability")
	require.True(t, proto.Equal(original, req), "the driver must get its request whole")
}

func TestAnAbsentSidecarIsNamed(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := delegate.Interceptor("/absent/nodeward.sock")(ctx, &csi.NodeStageVolumeRequest{}, nil, nil)
	require.Equal(t, codes.DeadlineExceeded, status.Code(err))
	require.ErrorContains(t, err, "nodeward: ")
}
