// Package delegate has nodeward label the Node for a CSI driver written in Go:
//
//	server := grpc.NewServer(grpc.ChainUnaryInterceptor(delegate.Interceptor(delegate.DefaultSocket)))
package delegate

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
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
// If nodeward refuses, the call fails with nodeward's code. If a stage fails with a
// code that the kubelet takes as final, no unstage will follow, so the label that it
// or an earlier try has set is removed. To keep it for the retry, fail with Unavailable.
// Secrets, tokens, mount flags, the publish context and metadata are not forwarded.
func Interceptor(socket string) grpc.UnaryServerInterceptor {
	// stages has each volume that nodeward may have labelled for, and whether the driver has staged it.
	var stages sync.Map
	return func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (resp any, err error) {
		switch req := req.(type) {
		case *csi.NodeStageVolumeRequest:
			id := req.GetVolumeId()
			if err = forward(ctx, socket, csi.NodeClient.NodeStageVolume, withoutSecrets(req)); err == nil || !isFinal(err) {
				stages.LoadOrStore(id, false)
			}
			if err == nil {
				resp, err = handler(ctx, req)
			}
			if err == nil {
				stages.Store(id, true)
			}
			// A repeated stage that fails does not undo the first.
			if staged, tried := stages.Load(id); !tried || staged.(bool) || !isFinal(err) || ctx.Err() != nil {
				return resp, err
			}
			// While the label may still be there, and not for a pod's sake, the kubelet must count on an unstage.
			if undo := unstage(ctx, socket, id, req.GetStagingTargetPath()); undo != nil && status.Code(undo) != codes.FailedPrecondition {
				return nil, status.Errorf(codes.Unavailable, "%s. The volume's label could not be removed afterwards: %s", status.Convert(err).Message(), status.Convert(undo).Message())
			}
			stages.Delete(id)
			return resp, err
		case *csi.NodeUnstageVolumeRequest:
			resp, err := handler(ctx, req)
			if err != nil {
				return resp, err
			}
			stages.Delete(req.GetVolumeId())
			if err := unstage(ctx, socket, req.GetVolumeId(), req.GetStagingTargetPath()); err != nil {
				return nil, err
			}
			return resp, nil
		default:
			return handler(ctx, req)
		}
	}
}

// isFinal reports whether the kubelet takes the error to mean that nothing is staged.
func isFinal(err error) bool {
	code := status.Code(err)
	if code == codes.Unknown {
		// As the gRPC server will send it.
		code = status.FromContextError(err).Code()
	}
	return !slices.Contains([]codes.Code{codes.Canceled, codes.DeadlineExceeded, codes.Unavailable, codes.ResourceExhausted, codes.Aborted}, code)
}

func unstage(ctx context.Context, socket, volume, path string) error {
	return forward(ctx, socket, csi.NodeClient.NodeUnstageVolume, &csi.NodeUnstageVolumeRequest{VolumeId: volume, StagingTargetPath: path})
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
	conn, err := Dial(socket)
	if err != nil {
		return status.Errorf(codes.Internal, "nodeward: cannot create a client for the socket %s: %v", socket, err)
	}
	defer conn.Close()

	ctx, cancel := context.WithTimeout(metadata.NewOutgoingContext(ctx, nil), timeout)
	defer cancel()
	if _, err := method(csi.NewNodeClient(conn), ctx, req, grpc.WaitForReady(true)); err != nil {
		return status.Errorf(status.Code(err), "nodeward: %s", status.Convert(err).Message())
	}
	return nil
}
