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
)

// maxSidecarsAsked limits how many sidecars are asked, so that a large cluster takes no longer than a small one.
const maxSidecarsAsked = 32

// suspect is a CSI plugin that may have loaded a credential which the sidecar has since replaced.
type suspect struct {
	plugin fleet.Pod
	// sidecarPod is the pod with the sidecar on the plugin's node. In sidecar mode, it is the plugin's own pod.
	sidecarPod fleet.Pod
	// hasEvent is true if an Event says that the credential was replaced after the plugin started.
	hasEvent bool
	// answer is nil if the sidecar has not been asked.
	answer *sidecarAnswer
}

// sidecarAnswer says when a sidecar issued its credential, or why that is unknown.
type sidecarAnswer struct {
	issuedAt time.Time
	err      error
}

// isOutdated goes by the sidecar's answer if there is one, and otherwise by the Events.
func (s suspect) isOutdated() bool {
	if s.answer == nil || s.answer.err != nil {
		return s.hasEvent
	}
	return s.plugin.StartedAt.Before(s.answer.issuedAt)
}

// headStart is how long before its sidecar the plugin started. It is negative if the plugin started later.
func (s suspect) headStart() time.Duration {
	return s.sidecarPod.Sidecar.StartedAt.Sub(s.plugin.StartedAt)
}

// checkPluginAge finds plugins whose credential has been replaced. Nothing else shows this: the plugin and the sidecar
// both stay ready while every NodeStageVolume call fails.
func checkPluginAge(ctx context.Context, client cluster.Client, f facts) ([]Finding, error) {
	replacedAt, err := readReplacements(ctx, client)
	if err != nil {
		return nil, err
	}
	suspects, anyUsesCredential := findSuspects(f.fleet, replacedAt)
	if !anyUsesCredential {
		return nil, nil
	}
	var requests sync.WaitGroup
	for i := range min(len(suspects), maxSidecarsAsked) {
		requests.Go(func() {
			issuedAt, err := readIssueTime(ctx, client, suspects[i].sidecarPod)
			suspects[i].answer = &sidecarAnswer{issuedAt: issuedAt, err: err}
		})
	}
	requests.Wait()
	return judgeSuspects(suspects), nil
}

// readReplacements returns the time of the last CredentialReplaced Event, by the name of its Node.
func readReplacements(ctx context.Context, client cluster.Client) (map[string]time.Time, error) {
	replacedAt := map[string]time.Time{}
	options := metav1.ListOptions{FieldSelector: "reason=CredentialReplaced"}
	err := cluster.Each(ctx, client, "/api/v1/namespaces/default/events", options, func(e *corev1.Event) {
		if node := e.InvolvedObject.Name; e.LastTimestamp.After(replacedAt[node]) {
			replacedAt[node] = e.LastTimestamp.Time
		}
	})
	return replacedAt, err
}

// findSuspects returns the plugins whose sidecars are worth asking, with the most likely first. It also reports whether
// any running plugin uses the credential of a ready sidecar.
func findSuspects(pods fleet.Fleet, replacedAt map[string]time.Time) (suspects []suspect, anyUsesCredential bool) {
	sidecars := pods.Sidecars()
	var withEvent, withoutEvent []suspect
	for _, plugin := range pods.Pods() {
		isRunning := !plugin.StartedAt.IsZero()
		usesCredential := plugin.Source == fluid.GeneratedKubeconfig || plugin.Source == fluid.InjectedKubeconfig
		if !isRunning || !usesCredential || !sidecars[plugin.Node].HasReadySidecar() {
			continue
		}
		anyUsesCredential = true
		s := suspect{
			plugin:     plugin,
			sidecarPod: sidecars[plugin.Node],
			hasEvent:   plugin.StartedAt.Before(replacedAt[plugin.Node]),
		}
		// A sidecar issues a credential only when it starts, so a plugin that started well after the sidecar has the
		// current credential.
		startedWellAfterSidecar := s.headStart() <= -time.Minute
		if s.hasEvent {
			withEvent = append(withEvent, s)
		} else if !startedWellAfterSidecar {
			withoutEvent = append(withoutEvent, s)
		}
	}
	slices.SortStableFunc(withoutEvent, func(a, b suspect) int { return cmp.Compare(b.headStart(), a.headStart()) })
	return slices.Concat(withEvent, withoutEvent), anyUsesCredential
}

var issueTimeMetric = regexp.MustCompile(`(?m)^nodeward_credential_issued_timestamp_seconds (\S+)$`)

// readIssueTime reads from a sidecar's metrics when it issued its credential.
func readIssueTime(ctx context.Context, client cluster.Client, pod fleet.Pod) (time.Time, error) {
	metrics, err := client.Get().Namespace(pod.Account.Namespace).
		Resource("pods").Name(fmt.Sprintf("%s:%d", pod.Name, pod.Sidecar.HTTPPort)).SubResource("proxy", "metrics").
		SetHeader("Accept", "text/plain, application/json").Timeout(3 * time.Second).MaxRetries(0).DoRaw(ctx)
	if err != nil {
		return time.Time{}, err
	}
	match := issueTimeMetric.FindSubmatch(metrics)
	if match == nil {
		return time.Time{}, fmt.Errorf("pod %s does not say when its credential was issued", pod)
	}
	seconds, err := strconv.ParseFloat(string(match[1]), 64)
	return time.Unix(int64(seconds), 0), err
}

func judgeSuspects(suspects []suspect) (findings []Finding) {
	var outdated, unreachable []string
	notAsked := 0
	for _, s := range suspects {
		switch {
		case s.isOutdated():
			outdated = append(outdated, s.plugin.String())
		case s.answer == nil:
			notAsked++
		case s.answer.err != nil:
			unreachable = append(unreachable, s.plugin.Node)
		}
	}
	if len(outdated) > 0 {
		findings = append(findings, fail(
			"These CSI plugin pods are older than their credential. They still use the one that nodeward has "+
				"replaced, so they cannot mount new volumes: ",
			"Delete those pods. Volumes that are already mounted are not affected.", outdated...))
	}
	wasForbidden := func(s suspect) bool { return s.answer != nil && apierrors.IsForbidden(s.answer.err) }
	if i := slices.IndexFunc(suspects, wasForbidden); i >= 0 {
		findings = append(findings, couldNot("read the sidecars' metrics", suspects[i].answer.err))
	} else if len(unreachable) > 0 {
		findings = append(findings, warn(
			"The age of the CSI plugin's credential is unknown on these nodes, because the sidecar's metrics could "+
				"not be read through the API server: ",
			"Allow the control plane to reach the sidecar's HTTP port.", unreachable...))
	}
	if notAsked > 0 {
		return append(findings, info(
			fmt.Sprintf("This check asked %d sidecars about their credential, and relied on recent Events for %s.",
				maxSidecarsAsked, console.Count(notAsked, "more node")),
			"Nothing is needed if you use nodeward's alerts, which report a replaced credential on any node."))
	}
	return passUnlessProblems(findings, pass("No CSI plugin uses an outdated credential."))
}
