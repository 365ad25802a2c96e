// Package csi implements the sidecar's csi.v1 services. A driver forwards its NodeStageVolume and NodeUnstageVolume
// calls to them, and they set and remove the Node labels that the volume needs.
//
// Only the sidecar should import this package, and its names may change in any release. A CSI driver should use package
// delegate.
package csi

import (
	"context"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/internal/volume"
)

// Config describes the driver and its node.
type Config struct {
	Settings *settings.Live
	NodeName string
	// GetPV reads a PersistentVolume from the API server.
	GetPV func(ctx context.Context, name string) (*corev1.PersistentVolume, error)
}

func (c Config) resolver() volume.Resolver {
	return volume.Resolver{Driver: c.Settings.Get().Driver, GetPV: c.GetPV}
}

// Labeler changes the Node's labels, and records which staged volume needs which labels.
type Labeler interface {
	// Stage sets the labels, and records that the volume needs them.
	Stage(ctx context.Context, volumeID string, keys []string) error
	// Unstage records that the volume is no longer staged, and removes those of the labels that no other volume needs.
	Unstage(ctx context.Context, volumeID string, keys []string) error
	// Staged returns the labels that are recorded for the volume, and whether a driver was ever told that the volume
	// had been staged.
	Staged(volumeID string) (keys []string, acknowledged bool)
}

// Register adds csi.v1's Identity and Node services to server. The result of ready answers the Probe call.
func Register(server grpc.ServiceRegistrar, config Config, labeler Labeler, ready func() error) {
	spec.RegisterIdentityServer(server, &identityService{ready: ready})
	spec.RegisterNodeServer(server, &nodeService{config: config, labeler: labeler})
}
