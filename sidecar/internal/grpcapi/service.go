package grpcapi

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeward/nodeward/internal/policy"
	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
	"github.com/nodeward/nodeward/sidecar/internal/apiserver"
	"github.com/nodeward/nodeward/sidecar/internal/nodeview"
	"github.com/nodeward/nodeward/sidecar/internal/writer"
)

// Service implements nodeward.v1.
type Service struct {
	nodewardv1.UnimplementedNodewardServer
	Writer *writer.Writer
	View   *nodeview.View
	Status func(context.Context) *nodewardv1.GetStatusResponse
}

// GetNode reads the Node from the API server.
func (s *Service) GetNode(ctx context.Context, _ *nodewardv1.GetNodeRequest) (*nodewardv1.GetNodeResponse, error) {
	node, err := s.View.Refresh(ctx)
	if err != nil {
		return nil, apiserver.Explain(err)
	}
	return &nodewardv1.GetNodeResponse{Node: toProto(node)}, nil
}

// WatchNode streams the changes of the Node. All streams share the sidecar's single watch of the API server.
func (s *Service) WatchNode(
	_ *nodewardv1.WatchNodeRequest, stream grpc.ServerStreamingServer[nodewardv1.WatchNodeResponse],
) error {
	var sent *nodewardv1.Node
	for {
		node, changed := s.View.Current()
		if next := toProto(node); !proto.Equal(next, sent) {
			if err := stream.Send(&nodewardv1.WatchNodeResponse{Node: next}); err != nil {
				return err
			}
			sent = next
		}
		select {
		case <-changed:
		case <-stream.Context().Done():
			return status.FromContextError(stream.Context().Err()).Err()
		}
	}
}

// ChangeLabels applies the whole request or none of it.
func (s *Service) ChangeLabels(
	ctx context.Context, req *nodewardv1.ChangeLabelsRequest,
) (*nodewardv1.ChangeLabelsResponse, error) {
	changes := make(policy.Changes, len(req.GetSet())+len(req.GetRemove()))
	for key, value := range req.GetSet() {
		changes[key] = &value
	}
	for _, key := range req.GetRemove() {
		if changes[key] != nil {
			return nil, status.Errorf(codes.InvalidArgument,
				"label %.320q is listed in both set and remove. List it in only one of them", key)
		}
		changes[key] = nil
	}
	if _, err := s.Writer.Change(ctx, changes); err != nil {
		return nil, err
	}
	return &nodewardv1.ChangeLabelsResponse{}, nil
}

// GetStatus describes the sidecar.
func (s *Service) GetStatus(
	ctx context.Context, _ *nodewardv1.GetStatusRequest,
) (*nodewardv1.GetStatusResponse, error) {
	return s.Status(ctx), nil
}

func toProto(node *corev1.Node) *nodewardv1.Node {
	if node == nil {
		return nil
	}
	return &nodewardv1.Node{Name: node.Name, Uid: string(node.UID), Labels: node.Labels, Annotations: node.Annotations}
}
