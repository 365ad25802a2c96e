package sidecar

import (
	"context"
	"errors"

	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/sidecar/internal/apiserver"
	"github.com/nodeward/nodeward/sidecar/internal/identity"
	"github.com/nodeward/nodeward/sidecar/internal/proof"
)

// Probe tries the proof once, and returns nil if the policy confines the token.
// Of config it reads Kubeconfig, NodeName and SettingsFile.
func Probe(ctx context.Context, config Config) error {
	live, err := settings.Open(config.SettingsFile)
	if err != nil {
		return err
	}
	_, api, err := connect(config)
	if err != nil {
		return err
	}
	if verdict, detail := proof.Interpret(api.Probe(ctx), live.Get().PolicyName); verdict != proof.Enforced {
		return errors.New(detail)
	}
	return nil
}

func connect(config Config) (*identity.Identity, *apiserver.Client, error) {
	id, restConfig, err := identity.Load(config.Kubeconfig, config.NodeName)
	if err != nil {
		return nil, nil, err
	}
	api, err := apiserver.New(restConfig, id.Claims().Node)
	return id, api, err
}
