package check

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fleet"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
)

func TestFindSuspects(t *testing.T) {
	sidecarStart := time.Now()
	// pluginOn returns a pod that has the plugin and a ready sidecar. The plugin started that long after the sidecar.
	pluginOn := func(node string, delay time.Duration) fleet.Pod {
		return fleet.Pod{
			Node:      node,
			Setup:     fluid.Setup{Source: fluid.InjectedKubeconfig},
			StartedAt: sidecarStart.Add(delay),
			Sidecar:   &fleet.Sidecar{Ready: true, StartedAt: sidecarStart},
		}
	}
	fleetOf := func(pods ...fleet.Pod) fleet.Fleet { return fleet.Fleet{Plugins: []*fleet.DaemonSet{{Pods: pods}}} }

	suspects, anyUsesCredential := findSuspects(fleetOf(
		pluginOn("well-after", time.Minute),
		pluginOn("just-after", time.Second),
		pluginOn("well-before", -time.Hour),
		pluginOn("with-event", time.Hour),
	), map[string]time.Time{"with-event": sidecarStart.Add(2 * time.Hour), "well-after": sidecarStart})
	require.True(t, anyUsesCredential)
	var nodes []string
	for _, s := range suspects {
		nodes = append(nodes, s.plugin.Node)
	}
	require.Equal(t, []string{"with-event", "well-before", "just-after"}, nodes)

	for name, change := range map[string]func(*fleet.Pod){
		"the plugin does not run":    func(p *fleet.Pod) { p.StartedAt = time.Time{} },
		"the plugin uses the socket": func(p *fleet.Pod) { p.Source = fluid.Socket },
		"the sidecar is not ready":   func(p *fleet.Pod) { p.Sidecar.Ready = false },
	} {
		pod := pluginOn("a", -time.Hour)
		change(&pod)
		suspects, anyUsesCredential := findSuspects(fleetOf(pod), nil)
		require.Empty(t, suspects, name)
		require.False(t, anyUsesCredential, name)
	}
}

func TestJudgeSuspects(t *testing.T) {
	plugin := fleet.Pod{Name: "plugin-a", Node: "node-a", Account: driverAccount(), StartedAt: time.Now()}
	issuedEarlier := &sidecarAnswer{issuedAt: plugin.StartedAt.Add(-time.Second)}
	issuedLater := &sidecarAnswer{issuedAt: plugin.StartedAt.Add(time.Second)}
	timeout := &sidecarAnswer{err: context.DeadlineExceeded}
	forbidden := &sidecarAnswer{err: apierrors.NewForbidden(corev1.Resource("pods"), "a", errors.New("no permission"))}
	current := passes("No CSI plugin uses an outdated credential")
	outdated := fails("cannot mount new volumes: fluid-system/plugin-a.")

	for name, test := range map[string]struct {
		answer   *sidecarAnswer
		hasEvent bool
		want     []expectation
	}{
		"issued before the plugin started": {answer: issuedEarlier, want: expect(current)},
		"issued after the plugin started":  {answer: issuedLater, want: expect(outdated)},
		"an answer outweighs an Event":     {answer: issuedEarlier, hasEvent: true, want: expect(current)},
		"no answer":                        {answer: timeout, want: expect(warns("through the API server: node-a."))},
		"no answer, but an Event":          {answer: timeout, hasEvent: true, want: expect(outdated)},
		"the user may not ask":             {answer: forbidden, want: expect(warns("could not read the sidecars'"))},
		"not asked":                        {want: expect(informs("relied on recent Events for 1 more node"))},
		"not asked, but an Event":          {hasEvent: true, want: expect(outdated)},
	} {
		t.Run(name, func(t *testing.T) {
			s := suspect{plugin: plugin, hasEvent: test.hasEvent, answer: test.answer}
			requireFindings(t, test.want, judgeSuspects([]suspect{s}))
		})
	}
}
