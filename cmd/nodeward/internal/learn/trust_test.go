package learn

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// accessLog is a web server's record of a request whose URL looks like a warning about kured.
const accessLog = `192.0.2.7 "GET /?q=Validation failed for ValidatingAdmissionPolicy 'x' with binding 'x': nodeward/spec: ` +
	`system:serviceaccount:kube-system:kured may not change: add taint example.com/evict (1 in all); ` +
	`unless a mutating webhook or policy did that, see agents.kured in the values" 404` + "\n"

func TestALogNeverWidensWhatIsEnforced(t *testing.T) {
	for file, says := range map[string]string{
		"agents: {kured: {profile: kured, action: enforce}}\n": "kube-system/kured is enforced, so agents.kured was not changed",
		"unlisted: {action: enforce}\n":                        "kube-system/kured is restricted by `unlisted`",
	} {
		for _, enforce := range []bool{false, true} {
			out, notes, err := learnedWith(t, strings.NewReader(accessLog), file, enforce)
			require.NoError(t, err)
			require.Equal(t, file, out)
			require.Contains(t, notes, says)
			require.Contains(t, notes, "add taint example.com/evict")
		}
	}
}

func TestLearningWorksDuringAnIncident(t *testing.T) {
	const file = "auditOnly: true\nagents: {kured: {profile: kured, action: enforce}}"
	out, notes, err := learnedWith(t, strings.NewReader(accessLog), file, false)
	require.NoError(t, err)
	require.YAMLEq(t, "auditOnly: true\nagents: {kured: {profile: kured, action: enforce, allow: {addTaints: [example.com/evict]}}}", out)
	require.Contains(t, notes, "The new values add example.com/evict to agents.kured.allow.addTaints.")

	// An entry in audit would outlast the incident.
	const unlisted = "auditOnly: true\nunlisted: {action: enforce}"
	log := warning("remove taint a (1 in all)", "unlisted")
	out, _, err = learnedWith(t, strings.NewReader(log), unlisted, false)
	require.ErrorContains(t, err, "only with --enforce", out)
	out, _, err = learnedWith(t, strings.NewReader(log), unlisted, true)
	require.NoError(t, err)
	require.Contains(t, out, "removeTaints")
	require.NotContains(t, out, "action: audit")
}

func TestWithAgentNoOtherEntryChanges(t *testing.T) {
	const (
		kured = "kured: {profile: kured, action: audit}"
		tuner = "serviceAccount: {namespace: tools, name: tuner}"
	)
	newcomer := strings.ReplaceAll(accessLog, "kured", "new")
	log := accessLog + newcomer + warning("label a (1 in all)", "agents.tuner")
	file := "agents: {" + kured + ", tuner: {" + tuner + ", action: audit}}"

	out, notes, err := run(t, strings.NewReader(log), file, Options{Agent: "tuner", Enforce: true})
	require.NoError(t, err)
	require.YAMLEq(t, "agents: {"+kured+", tuner: {"+tuner+", action: enforce, allow: {labels: [a]}}}", out)
	require.Contains(t, notes, "kube-system/kured is in the log too. It was ignored")
	require.Contains(t, notes, "kube-system/new is in the log too. It was ignored")

	_, _, err = run(t, strings.NewReader(log), file, Options{Agent: "typo"})
	require.ErrorContains(t, err, "one of these keys: kured, tuner")
	_, _, err = run(t, strings.NewReader(log), "", Options{Agent: "tuner"})
	require.ErrorContains(t, err, "needs --values")
}

func TestSilenceIsEvidenceOnlyBesideTheAgentsOwnProfile(t *testing.T) {
	const quiet = "time=03:04 msg=\"Reboot not required\"\n"
	fileWith := func(profile string) string {
		return "agents: {a: {profile: '" + profile + "', serviceAccount: {namespace: tools, name: a}, action: audit}}\n"
	}
	enforceA := Options{Agent: "a", Enforce: true}

	for _, profile := range []string{"kured", "multus", "canal"} {
		out, notes, err := run(t, strings.NewReader(quiet), fileWith(profile), enforceA)
		require.NoError(t, err)
		require.YAMLEq(t, strings.Replace(fileWith(profile), "audit", "enforce", 1), out)
		require.Contains(t, notes, "The only evidence is that its log has no warning")
		require.Contains(t, notes, "Some agents do not log warnings")

		again, _, err := run(t, strings.NewReader(quiet), out, enforceA)
		require.NoError(t, err)
		require.Equal(t, out, again)
	}

	out, notes, err := run(t, strings.NewReader(quiet), fileWith("kured"), Options{Agent: "a"})
	require.NoError(t, err)
	require.Equal(t, fileWith("kured"), out)
	require.Contains(t, notes, "if you add --enforce")

	_, _, err = run(t, strings.NewReader(quiet), fileWith("kured"), Options{Enforce: true})
	require.ErrorContains(t, err, "with --agent")

	for _, c := range []struct{ profile, log, why string }{
		{"", quiet, "proves nothing"},
		{"own-node", quiet, "proves nothing"},
		{"of-a-later-release", quiet, "does not know from the profile"},
		{"filebeat", quiet, "proves nothing"},
		{"kured", "", "the log is empty"},
		{"kured", " \n\r\n", "the log is empty"},
		{"kured", quiet + accessLog, "do not name its service account"},
		{"kured", quiet + "...d/spec': nodeward/spec: system:serviceaccount:tools:a may no", "may be a warning"},
		{"kured", plain("{}"), "the audit log shows no write"},
	} {
		_, _, err := run(t, strings.NewReader(c.log), fileWith(c.profile), enforceA)
		require.ErrorContains(t, err, c.why)
	}
}

func TestTheInstalledChartDecidesWhatAProfileAllows(t *testing.T) {
	const (
		annotation = "weave.works/kured-reboot-in-progress"
		tuner      = "serviceAccount: {namespace: tools, name: tuner}, action: audit"
	)
	for name, c := range map[string]struct{ log, before, after string }{
		"the installed profile lacks a key that the embedded one has": {
			plain(annotations("profile", "kured", "annotations", annotation, "refused", "annotation "+annotation)),
			"profile: kured, " + tuner, "profile: kured, allow: {annotations: [" + annotation + "]}, " + tuner,
		},
		"the file has gained the profile since": {
			plain(annotations("annotations", annotation, "refused", "annotation "+annotation)),
			"profile: kured, " + tuner, "profile: kured, " + tuner,
		},
		"this binary lacks the profile, which supplies the service account": {
			plain(annotations("profile", "later", "labels", "a,node.kubernetes.io/b,c", "refused", "label c")),
			"profile: later, action: audit", "profile: later, action: audit, allow: {labels: [c]}",
		},
	} {
		out, notes, err := learnedWith(t, strings.NewReader(c.log), "agents: {tuner: {"+c.before+"}}", false)
		require.NoError(t, err, name)
		require.YAMLEq(t, "agents: {tuner: {"+c.after+"}}", out, name)
		require.NotContains(t, notes, "Not learned", name)
	}

	log := strings.NewReader(plain(annotations("profile", "kured", "labels", "a")))
	_, _, err := learnedWith(t, log, "agents: {tuner: {profile: kured, action: audit}}", false)
	require.ErrorContains(t, err, "has another default for that profile")
}
