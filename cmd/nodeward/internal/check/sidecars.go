package check

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fleet"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
)

func (f facts) sidecars(context.Context) ([]Finding, error) {
	switch mode := f.release.Mode; {
	case mode == installed.PolicyOnlyMode || mode == installed.SidecarMode && len(f.fleet.Plugins) == 0:
		return nil, nil
	case mode == installed.DaemonSetMode && len(f.fleet.Own) == 0:
		return []Finding{fail("nodeward's DaemonSet is missing, so no node has a sidecar.", f.release.Restore())}, nil
	}
	var lacking []string
	sidecars := f.fleet.Sidecars()
	for node, pod := range sidecars {
		if pod.Sidecar == nil || !pod.Sidecar.Ready {
			lacking = append(lacking, node)
		}
	}
	const fix = "If a node has no nodeward pod, give nodeward's chart the same nodeSelector and tolerations as the " +
		"CSI plugin. To see the cause on each node, run: `nodeward nodes`"
	desired := 0
	if len(f.fleet.Own) > 0 {
		desired = int(f.fleet.Own[0].Status.DesiredNumberScheduled)
	}
	switch {
	case len(lacking) > 0:
		return []Finding{fail(
			"These nodes have no ready sidecar, so they cannot mount new volumes: ", fix, lacking...)}, nil
	case len(sidecars) == 0:
		return []Finding{fail("No node has a ready sidecar, so no new volume can be mounted.", fix)}, nil
	case desired > len(sidecars):
		return []Finding{fail(
			fmt.Sprintf("A sidecar is ready on only %d of %d nodes.", len(sidecars), desired), fix)}, nil
	}
	nodes := console.Count(len(sidecars), "node")
	return []Finding{pass("A sidecar is ready on every node that needs one (" + nodes + ").")}, nil
}

// maxAsked limits how many sidecars are asked, so that a large cluster takes no longer than a small one.
const maxAsked = 32

// suspect is a CSI plugin that may have loaded a credential which the sidecar has since replaced.
type suspect struct {
	plugin, sidecar fleet.Pod
	// replaced is true if an Event says that the credential was replaced after the plugin started.
	replaced bool
}

// pluginAge finds plugins whose credential has been replaced. Nothing else shows this: the plugin and the sidecar
// both stay ready while every NodeStageVolume call fails.
func (f facts) pluginAge(ctx context.Context) (findings []Finding, err error) {
	suspects, running, err := f.suspects(ctx)
	if running == 0 || err != nil {
		return nil, err
	}
	asked := min(len(suspects), maxAsked)
	issued := make([]time.Time, asked)
	errs := make([]error, asked)
	var group sync.WaitGroup
	for i := range asked {
		group.Go(func() { issued[i], errs[i] = f.credentialIssued(ctx, suspects[i].sidecar) })
	}
	group.Wait()

	var stale, unreachable []string
	unasked := 0
	for i, s := range suspects {
		switch answered := i < asked && errs[i] == nil; {
		case answered && s.plugin.StartedAt.Before(issued[i]), !answered && s.replaced:
			stale = append(stale, s.plugin.String())
		case i >= asked:
			unasked++
		case !answered:
			unreachable = append(unreachable, s.plugin.Node)
		}
	}
	if len(stale) > 0 {
		findings = append(findings, fail(
			"These CSI plugin pods are older than their credential. They still use the one that nodeward has "+
				"replaced, so they cannot mount new volumes: ",
			"Delete those pods. Volumes that are already mounted are not affected.", stale...))
	}
	if forbidden := slices.IndexFunc(errs, apierrors.IsForbidden); forbidden >= 0 {
		findings = append(findings, couldNot("read the sidecars' metrics", errs[forbidden]))
	} else if len(unreachable) > 0 {
		findings = append(findings, warn(
			"The age of the CSI plugin's credential is unknown on these nodes, because the sidecar's metrics could "+
				"not be read through the API server: ",
			"Allow the control plane to reach the sidecar's HTTP port.", unreachable...))
	}
	if unasked > 0 {
		return append(findings, info(
			fmt.Sprintf("This check asked %d sidecars about their credential, and relied on recent Events for %s.",
				asked, console.Count(unasked, "more node")),
			"Nothing is needed if you use nodeward's alerts, which report a replaced credential on any node.")), nil
	}
	return orPass(findings, pass("No CSI plugin uses an outdated credential.")), nil
}

// suspects returns the plugins whose sidecars are worth asking, starting with those that have an Event. A sidecar
// issues a credential only when it starts, so a plugin that started well after it has the current credential.
func (f facts) suspects(ctx context.Context) (suspects []suspect, running int, err error) {
	replaced := map[string]time.Time{}
	options := metav1.ListOptions{FieldSelector: "reason=CredentialReplaced"}
	err = cluster.Each(ctx, f.client, "/api/v1/namespaces/default/events", options, func(e *corev1.Event) {
		if node := e.InvolvedObject.Name; e.LastTimestamp.After(replaced[node]) {
			replaced[node] = e.LastTimestamp.Time
		}
	})
	sidecars := f.fleet.Sidecars()
	var others []suspect
	for _, plugin := range f.fleet.Pods() {
		s := suspect{plugin, sidecars[plugin.Node], plugin.StartedAt.Before(replaced[plugin.Node])}
		hasReadySidecar := s.sidecar.Sidecar != nil && s.sidecar.Sidecar.Ready
		usesCredential := plugin.Source == fluid.GeneratedKubeconfig || plugin.Source == fluid.InjectedKubeconfig
		if !hasReadySidecar || !usesCredential || plugin.StartedAt.IsZero() {
			continue
		}
		running++
		if s.replaced {
			suspects = append(suspects, s)
		} else if plugin.StartedAt.Before(s.sidecar.Sidecar.StartedAt.Add(time.Minute)) {
			others = append(others, s)
		}
	}
	// The earlier a plugin started before its sidecar, the more likely it is that its credential is outdated.
	lead := func(s suspect) time.Duration { return s.sidecar.Sidecar.StartedAt.Sub(s.plugin.StartedAt) }
	slices.SortStableFunc(others, func(a, b suspect) int { return cmp.Compare(lead(b), lead(a)) })
	return append(suspects, others...), running, err
}

var issuedSample = regexp.MustCompile(`(?m)^nodeward_credential_issued_timestamp_seconds (\S+)$`)

func (f facts) credentialIssued(ctx context.Context, pod fleet.Pod) (time.Time, error) {
	metrics, err := f.client.Get().Namespace(pod.Account.Namespace).
		Resource("pods").Name(fmt.Sprintf("%s:%d", pod.Name, pod.Sidecar.HTTPPort)).SubResource("proxy", "metrics").
		SetHeader("Accept", "text/plain, application/json").Timeout(3 * time.Second).MaxRetries(0).DoRaw(ctx)
	if err != nil {
		return time.Time{}, err
	}
	match := issuedSample.FindSubmatch(metrics)
	if match == nil {
		return time.Time{}, fmt.Errorf("pod %s does not say when its credential was issued", pod)
	}
	seconds, err := strconv.ParseFloat(string(match[1]), 64)
	return time.Unix(int64(seconds), 0), err
}
