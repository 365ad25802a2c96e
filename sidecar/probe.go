package sidecar

import (
	"cmp"
	"context"
	"errors"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/sidecar/internal/apiserver"
	"github.com/nodeward/nodeward/sidecar/internal/identity"
	"github.com/nodeward/nodeward/sidecar/internal/selftest"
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
	// firstDetail has the detail of the first request that had each verdict.
	firstDetail := map[selftest.Verdict]string{}
	for _, trial := range policy.NewRules(live.Get()).Trials() {
		verdict, detail := selftest.Interpret(trial.Rule, api.DryRun(ctx, trial), live.Get().PolicyName)
		firstDetail[verdict] = cmp.Or(firstDetail[verdict], detail)
	}
	if detail, gotPastRule := firstDetail[selftest.NotEnforced]; gotPastRule {
		return errors.New(detail)
	}
	if _, wasDenied := firstDetail[selftest.Enforced]; !wasDenied {
		return errors.New(firstDetail[selftest.Unproven])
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
