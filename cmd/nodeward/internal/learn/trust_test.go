package learn

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// forgedWarning is a web server's record of a request whose URL looks like a warning about kured.
const forgedWarning = `192.0.2.7 "GET /?q=Validation failed for ValidatingAdmissionPolicy 'x' with binding 'x': ` +
	`nodeward/spec: system:serviceaccount:kube-system:kured may not change: add taint example.com/evict (1 in all); ` +
	`unless a mutating webhook or policy did that, see agents.kured in the values" 404` + "\n"

func TestALogNeverWidensWhatIsEnforced(t *testing.T) {
	for _, c := range []struct{ file, wantNote string }{
		{
			file:     "agents: {kured: {profile: kured, action: enforce}}\n",
			wantNote: "kube-system/kured is enforced, so agents.kured was not changed",
		},
		{
			file:     "unlisted: {action: enforce}\n",
			wantNote: "kube-system/kured is restricted by `unlisted`",
		},
	} {
		for _, enforce := range []bool{false, true} {
			out := mustLearn(t, forgedWarning, c.file, Options{Enforce: enforce})
			require.Equal(t, c.file, out.values)
			require.Contains(t, out.notes, c.wantNote)
			require.Contains(t, out.notes, "add taint example.com/evict")
		}
	}
}

func TestLearningWorksWhileAuditOnlyIsTrue(t *testing.T) {
	t.Run("for an agent whose action is enforce", func(t *testing.T) {
		const file = "auditOnly: true\nagents: {kured: {profile: kured, action: enforce}}"
		out := mustLearn(t, forgedWarning, file, Options{})
		require.YAMLEq(t, `
auditOnly: true
agents:
  kured: {profile: kured, action: enforce, allow: {addTaints: [example.com/evict]}}`, out.values)
		require.Contains(t, out.notes, "The new values add example.com/evict to agents.kured.allow.addTaints.")
	})

	// A new entry in audit would leave the service account unrestricted after auditOnly has been turned off.
	t.Run("for an unlisted service account, only with --enforce", func(t *testing.T) {
		const file = "auditOnly: true\nunlisted: {action: enforce}"
		log := warning("remove taint a (1 in all)", "unlisted")
		requireLearnFails(t, log, file, Options{}, "only with --enforce")

		out := mustLearn(t, log, file, Options{Enforce: true})
		require.Contains(t, out.values, "removeTaints")
		require.NotContains(t, out.values, "action: audit")
	})
}

func TestWithAgentNoOtherEntryChanges(t *testing.T) {
	const kured = "kured: {profile: kured, action: audit}"
	const file = "agents: {" + kured + ", tuner: {" + tunerAccount + ", action: audit}}"
	aboutUnlisted := strings.ReplaceAll(forgedWarning, "kured", "new")
	log := forgedWarning + aboutUnlisted + warning("label a (1 in all)", "agents.tuner")

	out := mustLearn(t, log, file, Options{Agent: "tuner", Enforce: true})
	const want = "agents: {" + kured + ", tuner: {" + tunerAccount + ", action: enforce, allow: {labels: [a]}}}"
	require.YAMLEq(t, want, out.values)
	require.Contains(t, out.notes, "kube-system/kured is in the log too. It was ignored")
	require.Contains(t, out.notes, "kube-system/new is in the log too. It was ignored")

	requireLearnFails(t, log, file, Options{Agent: "typo"}, "one of these keys: kured, tuner")
	requireLearnFails(t, log, "", Options{Agent: "tuner"}, "needs --values")
}

func TestALogWithoutWarningsCountsOnlyForAnAgentWithAProfile(t *testing.T) {
	const quietLog = "time=03:04 msg=\"Reboot not required\"\n"
	fileWith := func(profile string) string {
		return "agents: {a: {profile: '" + profile + "', serviceAccount: {namespace: tools, name: a}, action: audit}}\n"
	}
	enforceAgent := Options{Agent: "a", Enforce: true}

	for _, profile := range []string{"kured", "multus", "canal"} {
		out := mustLearn(t, quietLog, fileWith(profile), enforceAgent)
		require.YAMLEq(t, strings.Replace(fileWith(profile), "audit", "enforce", 1), out.values)
		require.Contains(t, out.notes, "The only evidence is that its log has no warning")
		require.Contains(t, out.notes, "Some agents do not log warnings")

		again := mustLearn(t, quietLog, out.values, enforceAgent)
		require.Equal(t, out.values, again.values)
	}

	out := mustLearn(t, quietLog, fileWith("kured"), Options{Agent: "a"})
	require.Equal(t, fileWith("kured"), out.values)
	require.Contains(t, out.notes, "if you add --enforce")

	requireLearnFails(t, quietLog, fileWith("kured"), Options{Enforce: true}, "with --agent")

	const partOfAWarning = "...d/spec': nodeward/spec: system:serviceaccount:tools:a may no"
	for _, c := range []struct{ profile, log, wantError string }{
		{profile: "", log: quietLog, wantError: "proves nothing"},
		{profile: "own-node", log: quietLog, wantError: "proves nothing"},
		{profile: "of-a-later-release", log: quietLog, wantError: "does not know from the profile"},
		{profile: "filebeat", log: quietLog, wantError: "proves nothing"},
		{profile: "kured", log: "", wantError: "the log is empty"},
		{profile: "kured", log: " \n\r\n", wantError: "the log is empty"},
		{profile: "kured", log: quietLog + forgedWarning, wantError: "do not name its service account"},
		{profile: "kured", log: quietLog + partOfAWarning, wantError: "may be a warning"},
		{profile: "kured", log: `{"kind":"Event","auditID":"1","annot` + "\n", wantError: "may be a warning"},
		{profile: "kured", log: eventWith("{}"), wantError: "the audit log shows no write"},
	} {
		requireLearnFails(t, c.log, fileWith(c.profile), enforceAgent, c.wantError)
	}
}

func TestTheInstalledChartDecidesWhatAProfileAllows(t *testing.T) {
	const keyOfKured = "weave.works/kured-reboot-in-progress"
	for name, c := range map[string]struct {
		request          recorded
		entry, wantEntry string
	}{
		"the installed profile lacks a key that the embedded one has": {
			request:   recorded{"profile": "kured", "annotations": keyOfKured, "refused": "annotation " + keyOfKured},
			entry:     "profile: kured, " + tunerAccount,
			wantEntry: "profile: kured, allow: {annotations: [" + keyOfKured + "]}, " + tunerAccount,
		},
		"the user has added the profile since the log was written": {
			request:   recorded{"annotations": keyOfKured, "refused": "annotation " + keyOfKured},
			entry:     "profile: kured, " + tunerAccount,
			wantEntry: "profile: kured, " + tunerAccount,
		},
		"this binary lacks the profile, which supplies the service account": {
			request:   recorded{"profile": "later", "labels": "a,node.kubernetes.io/b,c", "refused": "label c"},
			entry:     "profile: later",
			wantEntry: "profile: later, allow: {labels: [c]}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			out := mustLearn(t, event(c.request), "agents: {tuner: {action: audit, "+c.entry+"}}", Options{})
			require.YAMLEq(t, "agents: {tuner: {action: audit, "+c.wantEntry+"}}", out.values)
			require.NotContains(t, out.notes, "Not learned")
		})
	}

	t.Run("the installed profile has another service account", func(t *testing.T) {
		log := event(recorded{"profile": "kured", "labels": "a"})
		const file = "agents: {tuner: {profile: kured, action: audit}}"
		requireLearnFails(t, log, file, Options{}, "has another default for that profile")
	})
}
