package learn

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"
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
	learner, err := New(func(string) {})
	require.NoError(t, err)
	if err := learner.Add("log", log); err != nil {
		return "", err
	}
	var out strings.Builder
	values, err := learner.Values()
	err = cmp.Or(err, values.Print(&out))
	return out.String(), err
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

func TestForms(t *testing.T) {
	a, b := annotations("labels", "a"), annotations("labels", "b")
	indent := func(text string) string {
		var out bytes.Buffer
		require.NoError(t, json.Indent(&out, []byte(text), "", "  "))
		return out.String()
	}
	for name, record := range map[string]func(annotations string) string{
		"Event":         plain,
		"CloudWatch":    func(a string) string { return `{"timestamp":1767323045000,"message":` + strconv.Quote(plain(a)) + `}` },
		"Logs Insights": func(a string) string { return `{"@message":` + strconv.Quote(plain(a)) + `}` },
		"AKS diagnostics": func(a string) string {
			return `{"category":"kube-audit","properties":{"log":` + strconv.Quote(plain(a)) + `}}`
		},
		"AzureDiagnostics": func(a string) string { return `{"log_s":` + strconv.Quote(plain(a)) + `}` },
		"AKSAudit": func(a string) string {
			return `{"RequestReceivedTime":"2026-01-02T03:04:05Z","ResponseStatus":"{\"code\":200}","Annotations":` + strconv.Quote(a) + `}`
		},
		"GKE": func(a string) string {
			return `{"timestamp":"2026-01-02T03:04:05Z","protoPayload":{"status":{}},"labels":` + a + `}`
		},
	} {
		a, b := record(a), record(b)
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(a + "\r\n" + b + "\r\n")
		require.NoError(t, err)
		for form, log := range map[string]string{
			"lines": a + "\n\n" + b + "\n", "no last newline": a + "\n" + b, "CR": a + "\r" + b, "BOM": "\ufeff" + a + "\r\n" + b, "UTF-16": utf16,
			"with prefixes": "[03:04] stream " + a + "\nEVENTS\t" + b + "\t17\n",
			"array":         "[" + a + "," + b + "]", "indented array": indent("[" + a + "," + b + "]"), "from jq": indent(a) + "\n" + indent(b),
			"list": `{"kind":"EventList","items":[` + a + "," + b + `],"x":{}}`, "indented list": indent(`{"events":[` + a + "," + b + `]}`),
			"a list a line": `{"records":[` + a + "]}\n" + `{"records":[` + b + "]}\n",
		} {
			t.Run(name+"/"+form, func(t *testing.T) {
				require.Contains(t, requireAllows(t, log, "{labels: [a, b]}"), "# The log has 2 events, from 2026-01-02T03:04:05Z to")
			})
		}
	}
}

func TestDamage(t *testing.T) {
	a, b := plain(annotations("labels", "a")), plain(annotations("labels", "b"))
	for n := 1; n < len(b); n++ {
		require.Contains(t, requireAllows(t, a+"\n"+b[:n], "{labels: [a]}"), "the last line is cut")
		require.Contains(t, requireAllows(t, "["+a+","+b[:n], "{labels: [a]}"), "the last line is cut")
	}
	require.Contains(t, requireAllows(t, b[9:]+"\n"+b[:40]+"\n"+a, "{labels: [a]}"), "2 lines are not JSON")
	for log, want := range map[string]string{
		"":                                    "holds no audit event",
		"I0102 some other log\n":              "holds no audit event",
		plain("{}"):                           "no event is a write by an account in audit",
		plain(annotations("target", "other")): "a write to another Node",
		"\x1f\x8b\x08":                        "gzip -dc",
		"[" + a + " " + b + "]":               "damaged",
		a + "\n" + strings.Repeat("x", maxRecord+1):        "over 16 MiB",
		`[{"a":"` + strings.Repeat("x", maxRecord+sniffed): "over 16 MiB",
	} {
		_, err := learned(t, strings.NewReader(log))
		require.ErrorContains(t, err, want)
	}
}

func TestWhatIsNeverLearned(t *testing.T) {
	honest := plain(annotations("labels", "a")) + "\n"
	for reported, line := range map[string]string{
		"another Node, such as from n to m":       plain(annotations("labels", "b", "target", "m")),
		"names no node":                           plain(annotations("labels", "b", "token-node", "")),
		"such as DELETE":                          plain(annotations("labels", "b", "operation", "DELETE")),
		"add taint node.kubernetes.io/x, which":   plain(annotations("add-taints", "node.kubernetes.io/x")),
		"annotation X.K8S.io/x, which":            plain(annotations("annotations", "X.K8S.io/x")),
		"condition Ready, which":                  plain(annotations("conditions", "Ready")),
		"label pool, which is reserved":           plain(annotations("labels", "pool", "reserved", "label pool")),
		`such as condition "a*"`:                  plain(annotations("conditions", "a*")),
		"such as condition \"\u212aernel":         plain(annotations("conditions", "\u212aernel")),
		"the field status.capacity":               plain(annotations("fields", "status.capacity", "refused", "field status.capacity")),
		"within its `objects`: a.example.com (1)": plain(annotations("resource", "a.example.com", "entry", "true")),
		"no entry of `objects` in audit: leases.coordination.k8s.io (1).": strings.Replace(plain("{}"), `"kind"`,
			`"verb":"update","user":{"username":"system:serviceaccount:tools:tuner"},"objectRef":{"apiGroup":"coordination.k8s.io","resource":"leases"},"kind"`, 1),
		"cut at 10 KiB": plain(annotations("labels", strings.Repeat("a,", 5119)+"bc")),
		"":              plain(annotations("labels", "b", "dry-run", "true")) + "\n" + strings.Replace(plain(annotations("labels", "c")), "200", "409", 1),
	} {
		require.Contains(t, requireAllows(t, honest+line, "{labels: [a]}"), reported)
	}
}

func TestObjectsThatWouldBeDeniedStayInAudit(t *testing.T) {
	denied := strings.Replace(annotations("resource", "a.example.com", "entry", "true", "operation", "DELETE", "target", "b"),
		"{", `{"validation.policy.admission.k8s.io/validation_failure":"[{\"message\":\"nodeward/own-node: no\"}]",`, 1)
	out := requireValues(t, plain(annotations("labels", "a"))+"\n"+plain(denied),
		"agents: {tuner: {serviceAccount: {namespace: tools, name: tuner}, action: audit, objects: {action: audit}, allow: {labels: [a]}}}")
	require.Contains(t, out, "a write of a.example.com that the rule own-node would deny, such as DELETE b")
}

func TestAReportAloneIsNoFailure(t *testing.T) {
	for line, want := range map[string]string{
		annotations("resource", "pods"):                                                                        "no entry of `objects` in audit: pods (1)",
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
