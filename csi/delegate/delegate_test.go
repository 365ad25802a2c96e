package delegate_test

import (
	"context"
	"errors"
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

func listen(t *testing.T, answer error) (*listener, string) {
	socket := filepath.Join(t.TempDir(), "%s?")
	l := &listener{calls: make(chan string, 4), heard: make(chan string, 4), answer: answer}
	server := grpc.NewServer()
	csi.RegisterNodeServer(server, l)
	unix, err := net.Listen("unix", socket)
	require.NoError(t, err)
	go func() { _ = server.Serve(unix) }()
	t.Cleanup(server.Stop)
	return l, socket
}

// intercept sends one request through the interceptor, and returns who was called, in order.
func intercept(t *testing.T, req proto.Message, nodewardErr, driverErr error) (calls []string, heard string, err error) {
	l, socket := listen(t, nodewardErr)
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
		{stage, nil, broken, []string{"nodeward", "driver", "nodeward"}, codes.Internal},
		{stage, nil, errors.New("plain"), []string{"nodeward", "driver", "nodeward"}, codes.Unknown},
		// After these the kubelet sends an unstage itself. The server makes a code of the last.
		{stage, nil, status.Error(codes.Unavailable, "not yet"), []string{"nodeward", "driver"}, codes.Unavailable},
		{stage, nil, context.DeadlineExceeded, []string{"nodeward", "driver"}, codes.Unknown},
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

func TestARepeatedStageThatFailsKeepsTheLabel(t *testing.T) {
	l, socket := listen(t, nil)
	interceptor := delegate.Interceptor(socket)
	for _, outcome := range []error{nil, status.Error(codes.Internal, "broken")} {
		_, err := interceptor(t.Context(), &csi.NodeStageVolumeRequest{}, nil, func(context.Context, any) (any, error) { return nil, outcome })
		require.Equal(t, outcome, err)
	}
	require.Len(t, l.calls, 2)
}

func TestALabelThatCannotBeRemovedMakesTheFailureNotFinal(t *testing.T) {
	l, socket := listen(t, nil)
	_, err := delegate.Interceptor(socket)(t.Context(), &csi.NodeStageVolumeRequest{}, nil, func(context.Context, any) (any, error) {
		l.answer = status.Error(codes.Unavailable, "away")
		return nil, status.Error(codes.Internal, "broken")
	})
	require.EqualError(t, err, "rpc error: code = Unavailable desc = broken. The volume's label could not be removed afterwards: nodeward: away")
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
