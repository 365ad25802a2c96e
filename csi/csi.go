// Package csi holds all that nodeward knows about volumes: the csi.v1 services,
// and which labels the mounted volumes need. It is the sidecar's, and its names
// may change in any release; a driver wants package delegate.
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

// Labeler changes the Node's labels, and remembers which volume holds which.
type Labeler interface {
	// Stage sets the labels, and has the volume hold them.
	Stage(ctx context.Context, id string, keys []string) error
	// Unstage lets go of them, and removes those that no other volume needs.
	Unstage(ctx context.Context, id string, keys []string) error
	// Staged returns the labels that the volume holds, and whether any stage of it was acknowledged.
	Staged(id string) (keys []string, acknowledged bool)
}

// Register adds csi.v1's Identity and Node services to server.
func Register(server grpc.ServiceRegistrar, config Config, labeler Labeler, ready func() error) {
	spec.RegisterIdentityServer(server, &identityService{ready: ready})
	spec.RegisterNodeServer(server, &nodeService{config: config, labeler: labeler})
}
