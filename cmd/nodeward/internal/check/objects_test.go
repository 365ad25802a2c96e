package check

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
)

// withObjects lists the agent labeler, with these entries of objects.resources enforced.
func withObjects(resources chart.Resources) func(*installed.Release) {
	return func(r *installed.Release) {
		labeler := agentAccount("labeler")
		listAgent(r, "labeler", labeler, installed.Enforce)
		r.Objects[installed.Enforce] = map[string]chart.Resources{labeler.Username(): resources}
		r.ForObjects[installed.Enforce] = &installed.Policy{Name: "nodeward-objects"}
	}
}

func TestChangedObjectPolicies(t *testing.T) {
	deniesPods := withObjects(chart.Resources{"pods": {Deny: "true"}})
	changed := &installed.Policy{Name: "changed", ScopeFaults: []string{"it has been given a paramKind"}}
	runScenarios(t, func(f facts) []Finding { return changedObjectPolicies(f.release) }, map[string]scenario{
		"no such policy":   {},
		"an intact policy": {release: deniesPods},
		"a policy that the values need": {
			release: func(r *installed.Release) {
				deniesPods(r)
				r.PodDeletion = changed
			},
			want: expect(fails("Replace the release's objects")),
		},
		"a policy that was left behind": {
			release: func(r *installed.Release) { r.PodDeletion = changed },
			want:    expect(fails("Delete this policy and its binding")),
		},
	})
}

func TestPermissionsToTry(t *testing.T) {
	labeler := agentAccount("labeler")
	ownPods := chart.Limits{NodeField: "spec.nodeName"}
	for name, test := range map[string]struct {
		// key and limits are the entry of objects.resources.
		key    string
		limits chart.Limits
		// verb and resource are the agent's one permission.
		verb, resource string
		wantTried      bool
	}{
		"patching a pod":   {key: "pods", limits: ownPods, verb: "patch", resource: "pods", wantTried: true},
		"deleting a pod":   {key: "pods", limits: ownPods, verb: "delete", resource: "pods", wantTried: true},
		"a pod's status":   {key: "pods", limits: ownPods, verb: "update", resource: "pods/status", wantTried: true},
		"creating a pod":   {key: "pods", limits: ownPods, verb: "create", resource: "pods"},
		"another resource": {key: "pods", limits: ownPods, verb: "patch", resource: "services"},
		"a status that may ignore the label": {
			key: "pods", limits: chart.Limits{OnlyAnnotations: "a"}, verb: "patch", resource: "pods/status",
		},
		"requesting a token": {
			key: tokenResource, limits: chart.Limits{Deny: "true"}, verb: "create", resource: tokenResource,
			wantTried: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := scenario{
				objects: grant(labeler, test.verb, test.resource),
				release: withObjects(chart.Resources{test.key: test.limits}),
			}.build(t)
			permissions := permissionsToTry(f, objectEntry{who: labeler, key: test.key})
			require.Equal(t, test.wantTried, len(permissions) > 0)
		})
	}
}
