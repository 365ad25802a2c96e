package learn

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/values"
)

// annotations are those of a write by tools/tuner to its own Node, with these names and values added.
func annotations(more ...string) string {
	all := map[string]string{"x-audit/account": "system:serviceaccount:tools:tuner", "x-audit/token-node": "n", "x-audit/target": "n", "x-audit/agent": "tuner"}
	for i := 0; i < len(more); i += 2 {
		all["x-audit/"+more[i]] = more[i+1]
	}
	text, _ := json.Marshal(all)
	return string(text)
}

func plain(annotations string) string {
	return `{"kind":"Event","requestReceivedTimestamp":"2026-01-02T03:04:05.000000Z","responseStatus":{"code":200},"annotations":` + annotations + `}`
}

func learned(t testing.TB, log io.Reader) (string, error) {
	out, _, err := learnedWith(t, log, "", false)
	return out, err
}

// learnedWith takes the text of a values file, or "", and also returns the notes.
func learnedWith(t testing.TB, log io.Reader, file string, enforce bool) (out, notes string, err error) {
	return run(t, log, file, Options{Enforce: enforce})
}

func run(t testing.TB, log io.Reader, file string, options Options) (out, notes string, err error) {
	embedded, err := chart.Load()
	require.NoError(t, err)
	options.Profiles = embedded.Profiles
	options.IsUsersFile = file != ""
	options.Values, err = values.Parse([]byte(cmp.Or(file, "{}")), values.Location{})
	require.NoError(t, err)

	collector := NewCollector(func(string) {})
	if err := errors.Join(options.Validate(), collector.Add("log", log)); err != nil {
		return "", "", err
	}
	logs := collector.Logs()
	said, err := Learn(logs, options)
	if err != nil {
		return "", "", err
	}
	text, err := options.Values.Render()
	return string(text), strings.Join(slices.Concat(logs.Warnings, said, options.Values.Changes()), "\n"), err
}

func requireAllows(t *testing.T, log, allow string) string {
	t.Helper()
	return requireValues(t, log, "agents: {tuner: {serviceAccount: {namespace: tools, name: tuner}, action: audit, allow: "+allow+"}}")
}

func requireValues(t *testing.T, log, values string) string {
	t.Helper()
	out, err := learned(t, strings.NewReader(log))
	require.NoError(t, err)
	require.YAMLEq(t, values, out)
	return out
}

func TestWhatIsNeverLearned(t *testing.T) {
	honest := plain(annotations("labels", "a")) + "\n"
	for reported, line := range map[string]string{
		"another Node, such as from n to m":            plain(annotations("labels", "b", "target", "m")),
		"not bound to a node":                          plain(annotations("labels", "b", "token-node", "")),
		"such as DELETE":                               plain(annotations("labels", "b", "operation", "DELETE")),
		"add taint node.kubernetes.io/x, which":        plain(annotations("add-taints", "node.kubernetes.io/x")),
		"annotation X.K8S.io/x, which":                 plain(annotations("annotations", "X.K8S.io/x")),
		"condition Ready, which":                       plain(annotations("conditions", "Ready")),
		"label pool, which is reserved":                plain(annotations("labels", "pool", "reserved", "label pool")),
		`such as condition "a*"`:                       plain(annotations("conditions", "a*")),
		"such as condition \"\u212aernel":              plain(annotations("conditions", "\u212aernel")),
		"the field status.capacity":                    plain(annotations("fields", "status.capacity", "refused", "field status.capacity")),
		"that its `objects` allows: a.example.com (1)": plain(annotations("resource", "a.example.com", "entry", "true")),
		"no entry of its `objects` restricts: leases.coordination.k8s.io (1).": strings.Replace(plain("{}"), `"kind"`,
			`"verb":"update","user":{"username":"system:serviceaccount:tools:tuner"},"objectRef":{"apiGroup":"coordination.k8s.io","resource":"leases"},"kind"`, 1),
		"truncated at 10 KiB": plain(annotations("labels", "pool", "reserved", strings.Repeat("label a,", 1280))),
		"":                    plain(annotations("labels", "b", "dry-run", "true")) + "\n" + strings.Replace(plain(annotations("labels", "c")), "200", "409", 1),
	} {
		require.Contains(t, requireAllows(t, honest+line, "{labels: [a]}"), reported)
	}
}

func TestAReportAloneIsNoFailure(t *testing.T) {
	for line, want := range map[string]string{
		annotations("resource", "pods"):                                                                        "no entry of its `objects` restricts: pods (1)",
		annotations("resource", "a.example.com", "entry", "true"):                                              "a.example.com (1)",
		annotations("unlisted", "true", "labels", "a") + "\n" + annotations("unlisted", "true", "target", "m"): "add it to unlisted.except",
	} {
		var log string
		for notes := range strings.Lines(line) {
			log += plain(strings.TrimSpace(notes)) + "\n"
		}
		require.Contains(t, requireValues(t, log, "agents: {}"), want)
	}
}

func TestKeysStopAtTheChartsLimit(t *testing.T) {
	// kured's profile has two annotations, and a taint that it both adds and removes.
	for profile, want := range map[string]int{"": 599, "kured": 595} {
		var log strings.Builder
		for n := range 2 * maxKeys {
			fmt.Fprintln(&log, plain(annotations("profile", profile, "labels", fmt.Sprint("example.com/pod-", n))))
		}
		out, err := learned(t, strings.NewReader(log.String()))
		require.NoError(t, err)
		require.Equal(t, want, strings.Count(out, "  - example.com/"))
		require.Contains(t, out, "example.com/pod-* covers")
		require.Contains(t, out, "for which a prefix is needed")
	}
}

func TestOwnNodeGoesWhateverTheLogsOrder(t *testing.T) {
	older, newer := plain(annotations("labels", "a")), strings.Replace(plain(annotations("labels", "a", "profile", "own-node")), "2026", "2027", 1)
	for _, log := range []string{older + "\n" + newer, newer + "\n" + older} {
		out, err := learned(t, strings.NewReader(log))
		require.NoError(t, err)
		require.Contains(t, out, `profile: ""`)
	}
}

func FuzzTextStaysText(f *testing.F) {
	for _, text := range []string{"no", "010", "a\nb: c", "\u2028x: y", "\"", "#", "{{ x }}", "<<", "\x85"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		out, err := learned(t, strings.NewReader(plain(annotations("target", text+"x"))+"\n"+plain(annotations("labels", "a", "conditions", text, "agent", text, "profile", text))))
		require.NoError(t, err)
		var values struct {
			Agents map[string]struct {
				Profile, Action string
				ServiceAccount  struct{ Namespace, Name string }
				Allow           struct{ Labels, Conditions []string }
			}
		}
		require.NoError(t, yaml.UnmarshalStrict([]byte(out), &values), out)
		require.Len(t, values.Agents, 1)
		for _, agent := range values.Agents {
			require.Equal(t, "audit", agent.Action)
			require.Subset(t, strings.Split(text, ","), agent.Allow.Conditions)
		}
	})
}
