package learn

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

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

func TestAFileIsPrintedWholeWithTheAdditions(t *testing.T) {
	log := plain(annotations("labels", "no,example.com/a,pool", "reserved", "label pool", "fields", "spec.unschedulable"))
	out, notes, err := learnedWith(t, strings.NewReader(log), file, true)
	require.NoError(t, err)
	require.Equal(t, `# Ours.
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
`, out)
	require.Contains(t, notes, "agents.twin stays in audit, because the log shows no write")

	again, _, err := learnedWith(t, strings.NewReader(log), out, true)
	require.NoError(t, err)
	require.Equal(t, out, again)
}

func TestADraftAloneLosesNoKey(t *testing.T) {
	_, err := learned(t, strings.NewReader(plain(annotations("labels", "a", "allow", "label a,label old"))))
	require.ErrorContains(t, err, "(label old), and a new entry would lose that. Pass --values")
	requireAllows(t, plain(annotations("labels", "a,b", "allow", "label a")), "{labels: [a, b]}")
	_, err = learned(t, strings.NewReader(warning("label a (1 in all)", "agents.tuner.allow")))
	require.ErrorContains(t, err, "--values")
}

func warning(list, source string) string {
	return "Validation failed for ValidatingAdmissionPolicy 'x-audit' with binding 'x-audit': nodeward/label-key: system:serviceaccount:tools:tuner may not change: " +
		list + "; unless a mutating webhook or policy did that, see " + source + " in the values"
}

func TestWarningsTeachAsTheAuditLogDoes(t *testing.T) {
	text := warning("label a, label pool (reserved), condition B, field spec.unschedulable (4 in all)", "agents.tuner")
	for _, log := range []string{
		"W0102 03:04:05.000000       1 warnings.go:70] " + text,
		`I0102 03:04:05.000000       1 warnings.go:110] "Warning: ` + text + `"`,
		`{"level":"info","msg":` + strings.ReplaceAll(strconv.Quote(text), "'", `\u0027`) + `}`,
		`[pod/tuner-1/agent] time="03:04" msg="` + text + `"` + "\r\n",
	} {
		require.Contains(t, requireAllows(t, log, "{labels: [a], conditions: [B], cordon: true}"), "label pool, which is reserved")
	}
}

func TestAnUnlistedAccountKeepsWhatDidNotWarn(t *testing.T) {
	out, _, err := learnedWith(t, strings.NewReader(warning("remove taint a (1 in all)", "unlisted")), "unlisted: {action: audit}", true)
	require.NoError(t, err)
	require.YAMLEq(t, `
unlisted: {action: audit}
agents: {tools_tuner: {profile: own-node, serviceAccount: {namespace: tools, name: tuner}, action: enforce, allow: {removeTaints: [a]}}}`, out)
}

func TestLearningLetsNoAccountGoAndBreaksNone(t *testing.T) {
	const (
		tuner = "serviceAccount: {namespace: tools, name: tuner}"
		other = "other: {serviceAccount: {namespace: tools, name: other}, action: enforce, allow: {labels: [b]}}"
	)
	othersWrite := "\n" + strings.ReplaceAll(plain(annotations("labels", "b")), "tuner", "other")
	for _, c := range []struct {
		log, file string
		enforce   bool
		says      string
	}{
		{plain(annotations()), "agents: {" + other + ", tuner: {" + tuner + ", action: audit}}", true, "agents.tuner stays in audit, because the log shows no write"},
		{plain(annotations("labels", "a")), "{unlisted: {action: enforce}, agents: {" + other + "}}", false, "is restricted by `unlisted`, which is enforced"},
		{plain(annotations("labels", "a")), "agents: {" + other + ", tuner: {" + tuner + ", action: enforce, profile: own-node}}", true, ""},
	} {
		out, notes, err := learnedWith(t, strings.NewReader(c.log+othersWrite), c.file, c.enforce)
		require.NoError(t, err)
		require.YAMLEq(t, c.file, out)
		require.Contains(t, notes, c.says)
	}
}

func TestAnExceptedAccountGetsNoEntry(t *testing.T) {
	log := plain(annotations("labels", "a")) + "\n" + strings.ReplaceAll(plain(annotations("labels", "b")), "tuner", "other")
	for _, spelling := range []string{"tools/tuner", "tools:tuner", " system:serviceaccount:tools:tuner "} {
		out, notes, err := learnedWith(t, strings.NewReader(log), "unlisted: {action: audit, except: ["+strconv.Quote(spelling)+"]}", true)
		require.NoError(t, err)
		require.Contains(t, notes, "tools/tuner is in unlisted.except")
		require.NotContains(t, out, "name: tuner")
	}
}

func TestEnforceSaysWhyAnAgentStays(t *testing.T) {
	honest := plain(annotations("labels", "a")) + "\n"
	whole := warning("label a, label bb (2 in all)", "agents.tuner")
	denial := strings.NewReplacer("Validation failed for ", "forbidden: ", "'x-audit':", "'x' denied request:").Replace(whole)
	asEvent := func(uri string) string {
		return `{"requestReceivedTimestamp":"2026-01-02T03:04:05Z","requestURI":"` + uri + `","responseStatus":{"code":403,"message":` + strconv.Quote(denial) + `}}`
	}
	for line, why := range map[string]string{
		plain(annotations("target", "m")):                         "another Node",
		plain(annotations("conditions", "Ready")):                 "reserved",
		whole[:strings.Index(whole, "bb")+1]:                      "that was truncated",
		warning("label a, and 2 more (3 in all)", "agents.tuner"): "that was truncated",
		strings.ReplaceAll(whole, "x-audit", "x-objects-audit"):   "another object",
		"[" + warning("label a (1 in all)", "agents.tuner") + " " + warning("condition Ready (1 in all)", "agents.tuner") + "]":                                                      "reserved",
		whole + "\n" + strings.Replace(whole, "label-key: system:serviceaccount:tools:tuner may not change", "own-node: the token of system:serviceaccount:tools:tuner is bound", 1): "own-node",
		plain(strings.Replace(annotations(), "{", `{"validation.policy.admission.k8s.io/validation_failure":"nodeward/spec: it may not reorder spec.taints",`, 1)):                   "order of taints",
		denial:                     "has denied",
		asEvent("/api/v1/nodes/n"): "has denied",
		`{"auditID":"1","user":{"username":"system:serviceaccount:tools:tuner"},"a`: "a truncated record",
		asEvent("/api/v1/nodes/n?dryRun=All"):                                       "",
	} {
		out, notes, err := learnedWith(t, strings.NewReader(honest+line), "agents: {tuner: {serviceAccount: {namespace: tools, name: tuner}, action: audit}}", true)
		require.NoError(t, err)
		require.Equal(t, why == "", strings.Contains(out, "action: enforce"), line)
		require.Regexp(t, "(?m)^agents.tuner .*"+why, notes)
		require.NotContains(t, out, "- b", "neither a cut key nor a denied one is learned")
	}
}
