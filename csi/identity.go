package csi

import (
	"context"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/nodeward/nodeward/internal/version"
)

type identityService struct {
	spec.UnimplementedIdentityServer
	ready func() error
}

func (*identityService) GetPluginInfo(
	context.Context, *spec.GetPluginInfoRequest,
) (*spec.GetPluginInfoResponse, error) {
	return &spec.GetPluginInfoResponse{Name: "nodeward.io", VendorVersion: version.String()}, nil
}

func (*identityService) GetPluginCapabilities(
	context.Context, *spec.GetPluginCapabilitiesRequest,
) (*spec.GetPluginCapabilitiesResponse, error) {
	return &spec.GetPluginCapabilitiesResponse{}, nil
}

func (s *identityService) Probe(context.Context, *spec.ProbeRequest) (*spec.ProbeResponse, error) {
	return &spec.ProbeResponse{Ready: wrapperspb.Bool(s.ready() == nil)}, nil
}
