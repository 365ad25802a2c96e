// Package delegate lets a CSI driver that is written in Go leave the labelling of its Node to nodeward:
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

// DefaultSocket is where nodeward listens when it is installed by its chart. Mount the directory instead of the socket,
// because nodeward replaces the socket when it restarts.
const DefaultSocket = "/run/nodeward/nodeward.sock"

const (
	// timeout is long enough for a call to wait while nodeward restarts.
	timeout = 30 * time.Second
	// tokensKey is the key of the volume context in which the kubelet passes a pod's service account tokens.
	tokensKey = "csi.storage.k8s.io/serviceAccount.tokens"
)

// Interceptor labels the Node before the driver's NodeStageVolume, and removes
// the label after its NodeUnstageVolume has succeeded. Other calls pass through.
//
// If nodeward refuses a change, the call fails with nodeward's status code.
//
// The kubelet sends no NodeUnstageVolume after a NodeStageVolume that fails with a final code. In that case the
// interceptor removes the label that this call or an earlier attempt has set. To keep the label for the kubelet's
// retry, fail with Unavailable.
//
// Secrets, tokens, mount flags, the publish context and gRPC metadata are not forwarded to nodeward.
func Interceptor(socket string) grpc.UnaryServerInterceptor {
	// stages has an entry for each volume for which nodeward may have set a label. The value is true once the driver
	// has staged the volume.
	var stages sync.Map
	return func(
		ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler,
	) (resp any, err error) {
		switch req := req.(type) {
		case *csi.NodeStageVolumeRequest:
			id := req.GetVolumeId()
			err = forward(ctx, socket, csi.NodeClient.NodeStageVolume, withoutSecrets(req))
			if err == nil || !isFinal(err) {
				stages.LoadOrStore(id, false)
			}
			if err == nil {
				resp, err = handler(ctx, req)
			}
			if err == nil {
				stages.Store(id, true)
			}
			// If the volume is already staged, a repeated call that fails must not remove its label.
			if staged, tried := stages.Load(id); !tried || staged.(bool) || !isFinal(err) || ctx.Err() != nil {
				return resp, err
			}
			// If the label could not be removed, return a code that is not final, so that the kubelet unstages the
			// volume later. FailedPrecondition means that a pod needs the label, which should then stay.
			undo := unstage(ctx, socket, id, req.GetStagingTargetPath())
			if undo != nil && status.Code(undo) != codes.FailedPrecondition {
				return nil, status.Errorf(codes.Unavailable,
					"%s. The volume's label could not be removed afterwards: %s",
					status.Convert(err).Message(), status.Convert(undo).Message())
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

// isFinal reports whether the kubelet concludes from the error that the volume is not staged.
func isFinal(err error) bool {
	code := status.Code(err)
	if code == codes.Unknown {
		// The gRPC server converts a context's error to a status in the same way.
		code = status.FromContextError(err).Code()
	}
	notFinal := []codes.Code{
		codes.Canceled, codes.DeadlineExceeded, codes.Unavailable, codes.ResourceExhausted, codes.Aborted,
	}
	return !slices.Contains(notFinal, code)
}

func unstage(ctx context.Context, socket, volume, path string) error {
	return forward(ctx, socket, csi.NodeClient.NodeUnstageVolume, &csi.NodeUnstageVolumeRequest{
		VolumeId:          volume,
		StagingTargetPath: path,
	})
}

// withoutSecrets copies only the fields that nodeward needs, so that a field that CSI adds later is not forwarded.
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

// forward opens a new connection for each call. That is cheap on a unix socket, and the driver then has nothing to
// close.
func forward[Req, Resp any](
	ctx context.Context,
	socket string,
	method func(csi.NodeClient, context.Context, Req, ...grpc.CallOption) (Resp, error),
	req Req,
) error {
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
