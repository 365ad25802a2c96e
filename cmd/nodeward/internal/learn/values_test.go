package learn

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFileIsPrintedWholeWithTheAdditions(t *testing.T) {
	const file = `# Ours.
unknown: {a: no} # Stays.
agents:
  # The tuner.
  tuner:
    serviceAccount: {namespace: tools, name: tuner}
    action: audit
    allow: &shared
      labels: [old, example.com/*, pool] # Reviewed.
  twin: {serviceAccount: {namespace: tools, name: twin}, action: audit, allow: *shared}
  kured: {profile: kured, action: enforce}
`
	const want = `# Ours.
unknown: {a: no} # Stays.
agents:
  # The tuner.
  tuner:
    serviceAccount: {namespace: tools, name: tuner}
    action: enforce
    allow:
      labels: # Reviewed.
        - old
        - example.com/*
        - pool
        - "no"
      cordon: true
  twin: {serviceAccount: {namespace: tools, name: twin}, action: audit, allow: {labels: [old, example.com/*, pool]}}
  kured: {profile: kured, action: enforce}
`
	log := event(recorded{"labels": "no,example.com/a,pool", "reserved": "label pool", "fields": "spec.unschedulable"})
	out := mustLearn(t, log, file, Options{Enforce: true})
	require.Equal(t, want, out.values)
	require.Contains(t, out.notes, "agents.twin stays in audit, because the log shows no write")

	again := mustLearn(t, log, out.values, Options{Enforce: true})
	require.Equal(t, out.values, again.values)
}

func TestADraftWithoutTheUsersValuesLosesNoKey(t *testing.T) {
	requireDraftAllows(t, event(recorded{"labels": "a,b", "allow": "label a"}), "{labels: [a, b]}")

	log := event(recorded{"labels": "a", "allow": "label a,label old"})
	requireLearnFails(t, log, "", Options{}, "(label old), and a new entry would lose that. Pass --values")

	requireLearnFails(t, warning("label a (1 in all)", "agents.tuner.allow"), "", Options{}, "--values")
}

func TestWarningsAreLearnedInEveryFormatOfLog(t *testing.T) {
	text := warning("label a, label pool (reserved), condition B, field spec.unschedulable (4 in all)", "agents.tuner")
	for _, log := range []string{
		"W0102 03:04:05.000000       1 warnings.go:70] " + text,
		`I0102 03:04:05.000000       1 warnings.go:110] "Warning: ` + text + `"`,
		`{"level":"info","msg":` + strings.ReplaceAll(strconv.Quote(text), "'", `\u0027`) + `}`,
		`[pod/tuner-1/agent] time="03:04" msg="` + text + `"` + "\r\n",
	} {
		draft := requireDraftAllows(t, log, "{labels: [a], conditions: [B], cordon: true}")
		require.Contains(t, draft, "label pool, which is reserved")
	}
}

// `unlisted` allows ordinary keys without a warning, so the new entry needs the profile own-node for those.
func TestAnUnlistedServiceAccountKeepsTheKeysThatCausedNoWarning(t *testing.T) {
	log := warning("remove taint a (1 in all)", "unlisted")
	out := mustLearn(t, log, "unlisted: {action: audit}", Options{Enforce: true})
	require.YAMLEq(t, `
unlisted: {action: audit}
agents:
  tools_tuner:
    profile: own-node
    serviceAccount: {namespace: tools, name: tuner}
    action: enforce
    allow: {removeTaints: [a]}`, out.values)
}

// otherAgentsEvent is the audit event of a request in which tools/other sets the label b.
func otherAgentsEvent() string { return strings.ReplaceAll(labelEvent("b"), "tuner", "other") }

func TestLearningNeitherLiftsARestrictionNorBreaksAnAgent(t *testing.T) {
	const other = "other: {serviceAccount: {namespace: tools, name: other}, action: enforce, allow: {labels: [b]}}"
	for name, c := range map[string]struct {
		log, file string
		enforce   bool
		wantNote  string
	}{
		"an agent that has changed nothing is not enforced": {
			log:      event(nil),
			file:     "agents: {" + other + ", tuner: {" + tunerAccount + ", action: audit}}",
			enforce:  true,
			wantNote: "agents.tuner stays in audit, because the log shows no write",
		},
		"an unlisted service account gets no entry in audit": {
			log:      labelEvent("a"),
			file:     "{unlisted: {action: enforce}, agents: {" + other + "}}",
			wantNote: "is restricted by `unlisted`, which is enforced",
		},
		"an enforced agent keeps the profile own-node": {
			log:     labelEvent("a"),
			file:    "agents: {" + other + ", tuner: {" + tunerAccount + ", action: enforce, profile: own-node}}",
			enforce: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			out := mustLearn(t, lines(c.log, otherAgentsEvent()), c.file, Options{Enforce: c.enforce})
			require.YAMLEq(t, c.file, out.values)
			require.Contains(t, out.notes, c.wantNote)
		})
	}
}

func TestAnExemptServiceAccountGetsNoEntry(t *testing.T) {
	log := lines(labelEvent("a"), otherAgentsEvent())
	for _, spelling := range []string{"tools/tuner", "tools:tuner", " system:serviceaccount:tools:tuner "} {
		file := "unlisted: {action: audit, except: [" + strconv.Quote(spelling) + "]}"
		out := mustLearn(t, log, file, Options{Enforce: true})
		require.Contains(t, out.notes, "tools/tuner is in unlisted.except")
		require.NotContains(t, out.values, "name: tuner")
	}
}

func TestEnforceSaysWhyAnAgentStaysInAudit(t *testing.T) {
	twoLabels := warning("label a, label bb (2 in all)", "agents.tuner")
	otherNode := strings.NewReplacer("label-key: ", "own-node: the token of ", "may not change", "is bound").
		Replace(twoLabels)
	denial := strings.NewReplacer("Validation failed for ", "forbidden: ", "'x-audit':", "'x' denied request:").
		Replace(twoLabels)
	deniedRequest := func(uri string) string {
		return `{"requestReceivedTimestamp":"2026-01-02T03:04:05Z","requestURI":"` + uri + `",` +
			`"responseStatus":{"code":403,"message":` + strconv.Quote(denial) + `}}`
	}
	const reorderFailure = `"validation.policy.admission.k8s.io/validation_failure":` +
		`"nodeward/spec: it may not reorder spec.taints"`

	// An empty wantReason means that the agent moves to enforce.
	for name, c := range map[string]struct{ log, wantReason string }{
		"a write to another Node": {log: event(recorded{"target": "m"}), wantReason: "another Node"},
		"a reserved condition":    {log: event(recorded{"conditions": "Ready"}), wantReason: "reserved"},
		"a warning that ends inside a key": {
			log:        twoLabels[:strings.Index(twoLabels, "bb")+1],
			wantReason: "that was truncated",
		},
		"a warning that leaves changes out": {
			log:        warning("label a, and 2 more (3 in all)", "agents.tuner"),
			wantReason: "that was truncated",
		},
		"a warning about another kind of object": {
			log:        strings.ReplaceAll(twoLabels, "x-audit", "x-objects-audit"),
			wantReason: "another object",
		},
		"a second warning on the same line": {
			log: "[" + warning("label a (1 in all)", "agents.tuner") + " " +
				warning("condition Ready (1 in all)", "agents.tuner") + "]",
			wantReason: "reserved",
		},
		"a warning about another Node": {log: lines(twoLabels, otherNode), wantReason: "own-node"},
		"reordered taints": {
			log:        eventWith(strings.Replace(recorded{}.json(), "{", "{"+reorderFailure+",", 1)),
			wantReason: "order of taints",
		},
		"a denial in the agent's log": {log: denial, wantReason: "has denied"},
		"a denial in the audit log":   {log: deniedRequest("/api/v1/nodes/n"), wantReason: "has denied"},
		"a truncated event": {
			log:        `{"auditID":"1","user":{"username":"system:serviceaccount:tools:tuner"},"a`,
			wantReason: "a truncated record",
		},
		"a denied dry run": {log: deniedRequest("/api/v1/nodes/n?dryRun=All")},
	} {
		t.Run(name, func(t *testing.T) {
			const file = "agents: {tuner: {" + tunerAccount + ", action: audit}}"
			out := mustLearn(t, lines(labelEvent("a"), c.log), file, Options{Enforce: true})
			require.Equal(t, c.wantReason == "", strings.Contains(out.values, "action: enforce"), out.values)
			require.Regexp(t, "(?m)^agents.tuner .*"+c.wantReason, out.notes)
			require.NotContains(t, out.values, "- b", "neither a truncated key nor a denied one may be learned")
		})
	}
}
