package learn

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
)

func TestWhatIsNeverLearned(t *testing.T) {
	leaseUpdate := strings.Replace(eventWith("{}"), `"kind"`,
		`"verb":"update","user":{"username":"system:serviceaccount:tools:tuner"},`+
			`"objectRef":{"apiGroup":"coordination.k8s.io","resource":"leases"},"kind"`, 1)
	for name, c := range map[string]struct{ record, wantReport string }{
		"a write to another Node": {
			record:     event(recorded{"labels": "b", "target": "m"}),
			wantReport: "another Node, such as from n to m",
		},
		"a write with an unbound token": {
			record:     event(recorded{"labels": "b", "token-node": ""}),
			wantReport: "not bound to a node",
		},
		"a deletion": {
			record:     event(recorded{"labels": "b", "operation": "DELETE"}),
			wantReport: "such as DELETE",
		},
		"a taint in a reserved domain": {
			record:     event(recorded{"add-taints": "node.kubernetes.io/x"}),
			wantReport: "add taint node.kubernetes.io/x, which",
		},
		"a reserved domain in capitals": {
			record:     event(recorded{"annotations": "X.K8S.io/x"}),
			wantReport: "annotation X.K8S.io/x, which",
		},
		"a condition of Kubernetes": {
			record:     event(recorded{"conditions": "Ready"}),
			wantReport: "condition Ready, which",
		},
		"a label that selects a pool": {
			record:     event(recorded{"labels": "pool", "reserved": "label pool"}),
			wantReport: "label pool, which is reserved",
		},
		"a name that would be a prefix": {
			record:     event(recorded{"conditions": "a*"}),
			wantReport: `such as condition "a*"`,
		},
		"a name with the Kelvin sign, whose lower case is k": {
			record:     event(recorded{"conditions": "\u212aernel"}),
			wantReport: "such as condition \"\u212aernel",
		},
		"a whole field": {
			record:     event(recorded{"fields": "status.capacity", "refused": "field status.capacity"}),
			wantReport: "the field status.capacity",
		},
		"an object that has an entry": {
			record:     event(recorded{"resource": "a.example.com", "entry": "true"}),
			wantReport: "that its `objects` allows: a.example.com (1)",
		},
		"an object that no policy has audited": {
			record:     leaseUpdate,
			wantReport: "no entry of its `objects` restricts: leases.coordination.k8s.io (1).",
		},
		"a write with a truncated annotation": {
			record:     event(recorded{"labels": "pool", "reserved": strings.Repeat("label a,", 1280)}),
			wantReport: "truncated at 10 KiB",
		},
		"a dry run":        {record: event(recorded{"labels": "b", "dry-run": "true"})},
		"a failed request": {record: strings.Replace(labelEvent("c"), "200", "409", 1)},
	} {
		t.Run(name, func(t *testing.T) {
			draft := requireDraftAllows(t, lines(labelEvent("a"), c.record), "{labels: [a]}")
			require.Contains(t, draft, c.wantReport)
		})
	}
}

func TestALogThatGivesOnlyAReportIsNoError(t *testing.T) {
	for _, c := range []struct{ log, wantReport string }{
		{
			log:        event(recorded{"resource": "pods"}),
			wantReport: "no entry of its `objects` restricts: pods (1)",
		},
		{
			log:        event(recorded{"resource": "a.example.com", "entry": "true"}),
			wantReport: "a.example.com (1)",
		},
		{
			log: lines(
				event(recorded{"unlisted": "true", "labels": "a"}),
				event(recorded{"unlisted": "true", "target": "m"})),
			wantReport: "add it to unlisted.except",
		},
	} {
		draft := draftFrom(t, c.log)
		require.YAMLEq(t, "agents: {}", draft)
		require.Contains(t, draft, c.wantReport)
	}
}

func TestKeysStopAtTheChartsLimit(t *testing.T) {
	// learn leaves room for a cordon. kured's profile has two annotations, and a taint that it both adds and removes.
	for profile, wantKeys := range map[string]int{"": 599, "kured": 595} {
		var log strings.Builder
		for n := range 2 * chart.MaxKeys() {
			fmt.Fprintln(&log, event(recorded{"profile": profile, "labels": fmt.Sprint("example.com/pod-", n)}))
		}
		draft := draftFrom(t, log.String())
		require.Equal(t, wantKeys, strings.Count(draft, "  - example.com/"))
		require.Contains(t, draft, "example.com/pod-* covers")
		require.Contains(t, draft, "for which a prefix is needed")
	}
}

func TestTheProfileOwnNodeIsReplacedWhateverTheOrderOfEvents(t *testing.T) {
	older := labelEvent("a")
	newer := strings.Replace(event(recorded{"labels": "a", "profile": "own-node"}), "2026", "2027", 1)
	require.Contains(t, draftFrom(t, lines(older, newer)), `profile: ""`)
	require.Contains(t, draftFrom(t, lines(newer, older)), `profile: ""`)
}

// Text from a log must never change the structure of the values, whether it ends up in a comment, a key or a value.
func FuzzTextStaysText(f *testing.F) {
	for _, text := range []string{"no", "010", "a\nb: c", "\u2028x: y", "\"", "#", "{{ x }}", "<<", "\x85"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		draft := draftFrom(t, lines(
			event(recorded{"target": text + "x"}),
			event(recorded{"labels": "a", "conditions": text, "agent": text, "profile": text})))
		var values struct {
			Agents map[string]struct {
				Profile, Action string
				ServiceAccount  struct{ Namespace, Name string }
				Allow           struct{ Labels, Conditions []string }
			}
		}
		require.NoError(t, yaml.UnmarshalStrict([]byte(draft), &values), draft)
		require.Len(t, values.Agents, 1)
		for _, agent := range values.Agents {
			require.Equal(t, "audit", agent.Action)
			require.Subset(t, strings.Split(text, ","), agent.Allow.Conditions)
		}
	})
}
