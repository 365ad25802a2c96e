package verdict_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/accepted"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fixture"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

func TestWhatPassesUnderARelease(t *testing.T) {
	const enforced = "fluid-csi"
	acceptsSecrets := []fixture.Acceptance{{Account: "a", Permission: "get secrets"}}
	for name, c := range map[string]struct {
		// account is the DaemonSet's. It is "a" if it is empty.
		account string
		// Without any rules, the service account is bound to a role that the input lacks.
		rules    []string
		accepted []fixture.Acceptance

		passes bool
		// isTolerated is true if the scan fails by default, but passes with --fail-on cluster.
		isTolerated bool
		note        string
	}{
		"an enforced agent writes Nodes":  {account: enforced, rules: []string{"patch nodes"}, passes: true},
		"an enforced agent reads Secrets": {account: enforced, rules: []string{"get secrets"}},
		"an enforced agent deletes pods": {
			account: enforced, rules: []string{"patch nodes", "delete pods"}, isTolerated: true,
		},
		"an agent deletes pods": {rules: []string{"delete pods"}, isTolerated: true},
		"an agent writes Nodes": {rules: []string{"patch nodes"}},
		"a role is missing":     {},

		"all is accepted": {rules: []string{"get secrets"}, accepted: acceptsSecrets, passes: true},
		"deleting pods is not accepted": {
			rules: []string{"get secrets", "delete pods"}, accepted: acceptsSecrets, isTolerated: true,
		},
		"writing Nodes is not accepted":  {rules: []string{"get secrets", "patch nodes"}, accepted: acceptsSecrets},
		"a missing role is not accepted": {accepted: acceptsSecrets},
		"a missing role is accepted": {
			accepted: []fixture.Acceptance{{Account: "a", Permission: "unknown clusterroles named elsewhere"}},
			passes:   true,
		},
		"the entry cannot be read": {
			rules:    []string{"get secrets"},
			accepted: []fixture.Acceptance{{Account: "a", Permission: "not a permission"}},
		},
		"the entry is not needed": {
			rules: []string{"get pods"}, accepted: acceptsSecrets, passes: true, note: "are limited to their own node",
		},
		"the entry is for another service account": {
			rules:    []string{"get secrets"},
			accepted: []fixture.Acceptance{{Account: "typo", Permission: "get secrets"}},
			note:     "no DaemonSet runs as them",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if c.account == "" {
				c.account = "a"
			}
			grant := fixture.Bound(c.account, "elsewhere")
			if c.rules != nil {
				grant = fixture.Granted(c.account, c.rules...)
			}
			agent := fixture.DaemonSet(c.account) + fixture.InFluidNamespace(grant)
			v := judge(t, fixture.Release(t, c.accepted...)+agent)

			require.Equal(t, c.passes, passes(v, rbac.Others))
			require.Equal(t, c.passes || c.isTolerated, passes(v, rbac.Cluster))
			require.Contains(t, strings.Join(v.Notes, ""), c.note)
			require.Equal(t, c.note == "", len(v.Notes) == 0, v.Notes)
		})
	}
}

func TestAnExpiredEntryDoesNotHideAnotherReleasesValidOne(t *testing.T) {
	who := serviceaccount.Account{Namespace: "tools", Name: "a"}
	rights := []string{"get secrets"}
	valid := accepted.Entry{Account: who, Rights: rights, Reason: "valid", Expires: "2999-01-01"}
	expired := accepted.Entry{Account: who, Rights: rights, Reason: "expired", Expires: "2001-01-01"}
	for _, entries := range [][]accepted.Entry{{valid, expired}, {expired, valid}} {
		v, err := verdict.Judge(read(t, fixture.Agent("get secrets")), verdict.Gate{Accepted: entries, Now: time.Now()})
		require.NoError(t, err)
		require.Equal(t, "valid", v.Of(who).AcceptedBecause())
		require.Equal(t, "2999-01-01", v.Of(who).AcceptedUntil())
	}
}
