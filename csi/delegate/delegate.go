// Package delegate has nodeward label the Node for a CSI driver written in Go:
//
//	server := grpc.NewServer(grpc.ChainUnaryInterceptor(delegate.Interceptor(delegate.DefaultSocket)))
package delegate

import (
	"context"
	"maps"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// DefaultSocket is where the chart has nodeward listen. Mount its directory,
// not the socket, which a restart of nodeward replaces.
const DefaultSocket = "/run/nodeward/nodeward.sock"

const (
	// timeout lets a call wait out a restart of nodeward.
	timeout = 30 * time.Second
	// tokensKey is where the kubelet puts a pod's service-account tokens.
	tokensKey = "csi.storage.k8s.io/serviceAccount.tokens"
)

// Interceptor labels the Node before the driver's NodeStageVolume, and removes
// the label after its NodeUnstageVolume has succeeded. Other calls pass through.
//
// If nodeward refuses, the call fails with nodeward's code. If the driver's own
// stage fails, the label stays, so that the pod it started is there for the retry.
// Secrets, tokens, mount flags, the publish context and metadata are not forwarded.
func Interceptor(socket string) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		if stage, ok := req.(*csi.NodeStageVolumeRequest); ok {
			if err := forward(ctx, socket, csi.NodeClient.NodeStageVolume, withoutSecrets(stage)); err != nil {
				return nil, err
			}
		}
		resp, err := handler(ctx, req)
		if unstage, ok := req.(*csi.NodeUnstageVolumeRequest); ok && err == nil {
			bare := &csi.NodeUnstageVolumeRequest{VolumeId: unstage.GetVolumeId(), StagingTargetPath: unstage.GetStagingTargetPath()}
			if err := forward(ctx, socket, csi.NodeClient.NodeUnstageVolume, bare); err != nil {
				return nil, err
			}
		}
		return resp, err
	}
}

// withoutSecrets names what goes along, so that a field added to CSI stays behind.
func withoutSecrets(req *csi.NodeStageVolumeRequest) *csi.NodeStageVolumeRequest {
	bare := &csi.NodeStageVolumeRequest{
		VolumeId:          req.GetVolumeId(),
		StagingTargetPath: req.GetStagingTargetPath(),
		VolumeContext:     maps.Clone(req.GetVolumeContext()),
	}
	delete(bare.VolumeContext, tokensKey)
	if capability := req.GetVolumeCapability(); capability != nil {
		bare.VolumeCapability = &csi.VolumeCapability{AccessMode: capability.GetAccessMode()}
	}
	return bare
}

// forward connects anew for each call: on a unix socket that is cheap, and it
// leaves the driver nothing to close.
func forward[Req, Resp any](ctx context.Context, socket string, method func(csi.NodeClient, context.Context, Req, ...grpc.CallOption) (Resp, error), req Req) error {
	redial := backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: time.Second}
	conn, err := grpc.NewClient("unix:"+socket,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: redial, MinConnectTimeout: timeout}))
	if err != nil {
		return status.Errorf(codes.Internal, "nodeward: socket %s: %v", socket, err)
	}
	defer conn.Close()

	ctx, cancel := context.WithTimeout(metadata.NewOutgoingContext(ctx, nil), timeout)
	defer cancel()
	if _, err := method(csi.NewNodeClient(conn), ctx, req, grpc.WaitForReady(true)); err != nil {
		return status.Errorf(status.Code(err), "nodeward: %s", status.Convert(err).Message())
	}
	return nil
}
