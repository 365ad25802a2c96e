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

// fakeSidecar takes the place of nodeward's sidecar, and records what reaches it.
type fakeSidecar struct {
	csi.UnimplementedNodeServer
	// calls receives "nodeward" for each call.
	calls chan string
	// requests receives the text of each request, with its metadata.
	requests chan string
	// err is the result of every call.
	err error
}

func (s *fakeSidecar) record(ctx context.Context, req proto.Message) error {
	md, _ := metadata.FromIncomingContext(ctx)
	s.calls <- "nodeward"
	s.requests <- prototext.Format(req) + fmt.Sprint(md)
	return s.err
}

func (s *fakeSidecar) NodeStageVolume(
	ctx context.Context, req *csi.NodeStageVolumeRequest,
) (*csi.NodeStageVolumeResponse, error) {
	return &csi.NodeStageVolumeResponse{}, s.record(ctx, req)
}

func (s *fakeSidecar) NodeUnstageVolume(
	ctx context.Context, req *csi.NodeUnstageVolumeRequest,
) (*csi.NodeUnstageVolumeResponse, error) {
	return &csi.NodeUnstageVolumeResponse{}, s.record(ctx, req)
}

func startFakeSidecar(t *testing.T, result error) (sidecar *fakeSidecar, socket string) {
	// The socket's name would not survive being parsed as a URL.
	socket = filepath.Join(t.TempDir(), "%s?")
	sidecar = &fakeSidecar{calls: make(chan string, 4), requests: make(chan string, 4), err: result}
	server := grpc.NewServer()
	csi.RegisterNodeServer(server, sidecar)
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return sidecar, socket
}

// intercept sends one request through the interceptor. It returns who was called, in order, and the first request that
// nodeward received.
func intercept(
	t *testing.T, req proto.Message, nodewardErr, driverErr error,
) (calls []string, forwarded string, err error) {
	sidecar, socket := startFakeSidecar(t, nodewardErr)
	ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "secret")
	driver := func(context.Context, any) (any, error) {
		sidecar.calls <- "driver"
		return req, driverErr
	}
	_, err = delegate.Interceptor(socket)(ctx, req, nil, driver)
	close(sidecar.calls)
	close(sidecar.requests)
	for call := range sidecar.calls {
		calls = append(calls, call)
	}
	return calls, <-sidecar.requests, err
}

func TestOrderAndFailures(t *testing.T) {
	refusal := status.Error(codes.ResourceExhausted, "quota")
	broken := status.Error(codes.Internal, "broken")
	stage := &csi.NodeStageVolumeRequest{}
	unstage := &csi.NodeUnstageVolumeRequest{}
	cases := map[string]struct {
		req         proto.Message
		nodewardErr error
		driverErr   error
		wantCalls   []string
		wantCode    codes.Code
	}{
		"a stage call succeeds": {
			req:       stage,
			wantCalls: []string{"nodeward", "driver"},
			wantCode:  codes.OK,
		},
		"nodeward refuses a stage call": {
			req:         stage,
			nodewardErr: refusal,
			wantCalls:   []string{"nodeward"},
			wantCode:    codes.ResourceExhausted,
		},
		"a final error of the driver removes the label": {
			req:       stage,
			driverErr: broken,
			wantCalls: []string{"nodeward", "driver", "nodeward"},
			wantCode:  codes.Internal,
		},
		"an error without a status is final": {
			req:       stage,
			driverErr: errors.New("plain"),
			wantCalls: []string{"nodeward", "driver", "nodeward"},
			wantCode:  codes.Unknown,
		},
		// After an error that is not final, the kubelet unstages the volume itself.
		"Unavailable is not final": {
			req:       stage,
			driverErr: status.Error(codes.Unavailable, "not yet"),
			wantCalls: []string{"nodeward", "driver"},
			wantCode:  codes.Unavailable,
		},
		// The gRPC server converts this error to DeadlineExceeded, after the interceptor has returned.
		"a context's error is not final": {
			req:       stage,
			driverErr: context.DeadlineExceeded,
			wantCalls: []string{"nodeward", "driver"},
			wantCode:  codes.Unknown,
		},
		"an unstage call succeeds": {
			req:       unstage,
			wantCalls: []string{"driver", "nodeward"},
			wantCode:  codes.OK,
		},
		"the driver fails an unstage call": {
			req:       unstage,
			driverErr: broken,
			wantCalls: []string{"driver"},
			wantCode:  codes.Internal,
		},
		"nodeward refuses an unstage call": {
			req:         unstage,
			nodewardErr: refusal,
			wantCalls:   []string{"driver", "nodeward"},
			wantCode:    codes.ResourceExhausted,
		},
		"another call goes only to the driver": {
			req:       &csi.NodePublishVolumeRequest{},
			wantCalls: []string{"driver"},
			wantCode:  codes.OK,
		},
	}
	// The cases are not subtests, because a subtest's name would make the path of its socket too long.
	for name, c := range cases {
		calls, _, err := intercept(t, c.req, c.nodewardErr, c.driverErr)
		require.Equal(t, c.wantCalls, calls, name)
		require.Equal(t, c.wantCode, status.Code(err), name)
	}
}

func TestARepeatedStageThatFailsKeepsTheLabel(t *testing.T) {
	sidecar, socket := startFakeSidecar(t, nil)
	interceptor := delegate.Interceptor(socket)
	for _, driverErr := range []error{nil, status.Error(codes.Internal, "broken")} {
		driver := func(context.Context, any) (any, error) { return nil, driverErr }
		_, err := interceptor(t.Context(), &csi.NodeStageVolumeRequest{}, nil, driver)
		require.Equal(t, driverErr, err)
	}
	require.Len(t, sidecar.calls, 2, "nodeward must get the two stage calls, and no unstage call")
}

func TestALabelThatCannotBeRemovedMakesTheFailureNotFinal(t *testing.T) {
	sidecar, socket := startFakeSidecar(t, nil)
	driver := func(context.Context, any) (any, error) {
		sidecar.err = status.Error(codes.Unavailable, "away")
		return nil, status.Error(codes.Internal, "broken")
	}
	_, err := delegate.Interceptor(socket)(t.Context(), &csi.NodeStageVolumeRequest{}, nil, driver)
	require.EqualError(t, err, "rpc error: code = Unavailable desc = broken. "+
		"The volume's label could not be removed afterwards: nodeward: away")
}

func TestForwardsNoSecret(t *testing.T) {
	req := &csi.NodeStageVolumeRequest{
		VolumeId:          "volume",
		StagingTargetPath: "/staging",
		Secrets:           map[string]string{"password": "secret"},
		PublishContext:    map[string]string{"key": "secret"},
		VolumeContext: map[string]string{
			"runtime_name": "imagenet",
			"csi.storage.k8s.io/serviceAccount.tokens": "secret",
		},
		VolumeCapability: &csi.VolumeCapability{
			AccessType: &csi.VolumeCapability_Mount{
				Mount: &csi.VolumeCapability_MountVolume{MountFlags: []string{"password=secret"}},
			},
		},
	}
	original := proto.Clone(req)
	_, forwarded, err := intercept(t, req, nil, nil)
	require.NoError(t, err)
	require.NotContains(t, forwarded, "secret")
	require.Contains(t, forwarded, "imagenet")
	require.Contains(t, forwarded, "volume_capability")
	require.True(t, proto.Equal(original, req), "the driver must get its request unchanged")
}

func TestTheErrorForAnAbsentSidecarMentionsNodeward(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := delegate.Interceptor("/absent/nodeward.sock")(ctx, &csi.NodeStageVolumeRequest{}, nil, nil)
	require.Equal(t, codes.DeadlineExceeded, status.Code(err))
	require.ErrorContains(t, err, "nodeward: ")
}
