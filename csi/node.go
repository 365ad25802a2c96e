package csi

import (
	"context"
	"errors"
	"slices"
	"sync"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/internal/volume"
)

type nodeService struct {
	spec.UnimplementedNodeServer
	config  Config
	labeler Labeler
	// busy contains the IDs of the volumes for which a call is in progress.
	busy sync.Map
}

func (s *nodeService) NodeGetInfo(context.Context, *spec.NodeGetInfoRequest) (*spec.NodeGetInfoResponse, error) {
	return &spec.NodeGetInfoResponse{NodeId: s.config.NodeName}, nil
}

func (*nodeService) NodeGetCapabilities(
	context.Context, *spec.NodeGetCapabilitiesRequest,
) (*spec.NodeGetCapabilitiesResponse, error) {
	stage := &spec.NodeServiceCapability_RPC{Type: spec.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME}
	return &spec.NodeGetCapabilitiesResponse{
		Capabilities: []*spec.NodeServiceCapability{{Type: &spec.NodeServiceCapability_Rpc{Rpc: stage}}},
	}, nil
}

func (s *nodeService) NodeStageVolume(
	ctx context.Context, req *spec.NodeStageVolumeRequest,
) (*spec.NodeStageVolumeResponse, error) {
	err := s.runExclusively(req, func(id string) error {
		if req.GetVolumeCapability() == nil {
			return missingFieldError("volume_capability")
		}
		return s.stage(ctx, id, req.GetVolumeContext())
	})
	if err != nil {
		return nil, err
	}
	return &spec.NodeStageVolumeResponse{}, nil
}

func (s *nodeService) NodeUnstageVolume(
	ctx context.Context, req *spec.NodeUnstageVolumeRequest,
) (*spec.NodeUnstageVolumeResponse, error) {
	if err := s.runExclusively(req, func(id string) error { return s.unstage(ctx, id) }); err != nil {
		return nil, err
	}
	return &spec.NodeUnstageVolumeResponse{}, nil
}

type stagingRequest interface {
	GetVolumeId() string
	GetStagingTargetPath() string
}

// runExclusively checks the fields that both staging and unstaging require. It then runs work, unless another call for
// the same volume is in progress.
func (s *nodeService) runExclusively(req stagingRequest, work func(id string) error) error {
	id := req.GetVolumeId()
	if id == "" {
		return missingFieldError("volume_id")
	}
	if req.GetStagingTargetPath() == "" {
		return missingFieldError("staging_target_path")
	}
	if _, isBusy := s.busy.LoadOrStore(id, true); isBusy {
		return status.Errorf(codes.Aborted,
			"another operation on volume %.128q is in progress. Repeat the call when it has finished", id)
	}
	defer s.busy.Delete(id)
	return work(id)
}

func missingFieldError(field string) error {
	return status.Errorf(codes.InvalidArgument,
		"the request has no %s, which is required. Forward that field from the kubelet's request", field)
}

func (s *nodeService) stage(ctx context.Context, id string, attributes map[string]string) error {
	keys, err := s.config.resolver().Keys(ctx, id, attributes)
	if err == nil {
		err = s.labeler.Stage(ctx, id, keys)
	}
	if !isRefusal(err) {
		return err
	}
	// After most refusals the kubelet does not unstage the volume. An earlier attempt that timed out may have set
	// labels, so remove them now.
	if undoErr := s.undoUnacknowledgedStage(ctx, id); undoErr != nil {
		return status.Errorf(codes.Unavailable,
			"%s. The labels that an earlier attempt set could not be removed yet: %s",
			status.Convert(err).Message(), status.Convert(undoErr).Message())
	}
	return err
}

// isRefusal reports whether the error shows that staging has certainly changed nothing.
func isRefusal(err error) bool {
	_, refusedByRule := errors.AsType[policy.Refusal](err)
	refusalCodes := []codes.Code{codes.NotFound, codes.PermissionDenied, codes.FailedPrecondition}
	return refusedByRule || slices.Contains(refusalCodes, status.Code(err))
}

// undoUnacknowledgedStage removes the volume's labels, unless the driver has ever been told that the volume is staged.
func (s *nodeService) undoUnacknowledgedStage(ctx context.Context, id string) error {
	keys, acknowledged := s.labeler.Staged(id)
	if len(keys) == 0 || acknowledged {
		return nil
	}
	err := s.labeler.Unstage(ctx, id, keys)
	if refusal, ok := errors.AsType[policy.Refusal](err); ok && refusal.Rule == policy.InUse {
		// A pod has the volume mounted, so the labels should stay.
		return nil
	}
	return err
}

func (s *nodeService) unstage(ctx context.Context, id string) error {
	keys, _ := s.labeler.Staged(id)
	if len(keys) == 0 {
		var err error
		if keys, err = s.keysFromPV(ctx, id); err != nil {
			return err
		}
	}
	// Leave alone any label that the driver no longer owns, for example after a change of the settings.
	driverLabels := s.config.Settings.Get().Driver.Labels
	keys = slices.DeleteFunc(keys, func(key string) bool { return !driverLabels.Owns(key) })
	if len(keys) == 0 {
		return nil
	}
	return s.labeler.Unstage(ctx, id, keys)
}

// keysFromPV returns the volume's labels according to its PV. For an unknown volume it returns no keys and no error, so
// that unstaging succeeds.
func (s *nodeService) keysFromPV(ctx context.Context, id string) (keys []string, err error) {
	resolver := s.config.resolver()
	pv, err := resolver.PV(ctx, id)
	if err == nil && pv.Spec.CSI.VolumeHandle == id {
		keys, err = resolver.KeysOf(ctx, pv)
	}
	if volume.IsUnresolvable(err) {
		return nil, nil
	}
	return keys, err
}
