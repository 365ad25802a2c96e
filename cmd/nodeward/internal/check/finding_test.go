package check

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
)

func TestCouldNot(t *testing.T) {
	forbidden := apierrors.NewForbidden(corev1.Resource("nodes"), "node-a", errors.New("no permission"))
	for name, test := range map[string]struct {
		err  error
		want expectation
	}{
		"the user lacks a permission": {err: forbidden, want: warns("as a cluster administrator")},
		"a proxy removes headers":     {err: cluster.ErrNotImpersonated, want: warns("the API server directly")},
		"the cluster has no RBAC":     {err: snapshot.ErrNoRBAC, want: warns("permissions in that authorizer")},
		"the cluster has no Node":     {err: errNoNode, want: warns("once a Linux Node has joined")},
		"a webhook refuses": {
			err:  refusedByOther(forbidden),
			want: warns("with the field manager nodeward-check"),
		},
		"the user may not impersonate a group": {
			err:  fmt.Errorf("%w: %w", errCannotImpersonateGroup, forbidden),
			want: warns("impersonate the group system:masters"),
		},
		"any other error": {err: errors.New("timeout"), want: fails("what it needs from the cluster: timeout.")},
	} {
		t.Run(name, func(t *testing.T) {
			finding := couldNot("test", test.err)
			requireFindings(t, expect(test.want), []Finding{finding})
			require.Equal(t, finding.Status == Warn, finding.Skipped)
		})
	}
}

func TestAFindingKeepsItsJSONKeys(t *testing.T) {
	finding := Finding{Check: "a", Status: Warn, Message: "b", Fix: "c", Release: "d", Skipped: true}
	text, err := json.Marshal(finding)
	require.NoError(t, err)
	const want = `{"check": "a", "status": "warn", "message": "b", "cure": "c", "release": "d", "leftOut": true}`
	require.JSONEq(t, want, string(text))
}
