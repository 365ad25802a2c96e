package sidecar

import (
	"cmp"
	"context"
	"errors"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/sidecar/internal/apiserver"
	"github.com/nodeward/nodeward/sidecar/internal/identity"
	"github.com/nodeward/nodeward/sidecar/internal/proof"
)

// Probe runs the policy self-test once, for the rules that do not depend on the Node's restrictions. It returns nil if
// no forbidden dry-run request got past its rule, and the policy denied at least one. Probe reads only the fields
// Kubeconfig, NodeName and SettingsFile of config.
func Probe(ctx context.Context, config Config) error {
	live, err := settings.Open(config.SettingsFile)
	if err != nil {
		return err
	}
	_, api, err := connect(config)
	if err != nil {
		return err
	}
	findings := map[proof.Verdict]string{}
	for _, trial := range policy.NewRules(live.Get()).Trials() {
		verdict, detail := proof.Interpret(trial.Rule, api.Try(ctx, trial), live.Get().PolicyName)
		findings[verdict] = cmp.Or(findings[verdict], detail)
	}
	if findings[proof.NotEnforced] != "" || findings[proof.Enforced] == "" {
		return errors.New(cmp.Or(findings[proof.NotEnforced], findings[proof.Unproven]))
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
