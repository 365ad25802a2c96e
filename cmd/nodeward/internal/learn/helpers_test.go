package learn

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/values"
)

// Most of the logs in these tests are about the agent tuner. This is its service account, as a field of its entry.
const tunerAccount = "serviceAccount: {namespace: tools, name: tuner}"

// recorded are the audit annotations of one request, without the policy's name in their keys.
type recorded map[string]string

// json adds the annotations to those of a write by tuner to its own Node, and returns them all as a JSON object.
func (r recorded) json() string {
	all := map[string]string{
		"x-audit/account":    "system:serviceaccount:tools:tuner",
		"x-audit/token-node": "n",
		"x-audit/target":     "n",
		"x-audit/agent":      "tuner",
	}
	for key, value := range r {
		all["x-audit/"+key] = value
	}
	text, _ := json.Marshal(all) // Strings always marshal.
	return string(text)
}

// eventWith returns the audit event of a successful request. The annotations are a JSON object.
func eventWith(annotations string) string {
	return `{"kind":"Event","requestReceivedTimestamp":"2026-01-02T03:04:05.000000Z",` +
		`"responseStatus":{"code":200},"annotations":` + annotations + `}`
}

// event returns the audit event of a successful request by tuner.
func event(annotations recorded) string { return eventWith(annotations.json()) }

// labelEvent returns the audit event of a request in which tuner sets one label on its own Node.
func labelEvent(key string) string { return event(recorded{"labels": key}) }

// warning returns the policy's warning about changes by tuner. The source is the value that restricts tuner.
func warning(changes, source string) string {
	return "Validation failed for ValidatingAdmissionPolicy 'x-audit' with binding 'x-audit': nodeward/label-key: " +
		"system:serviceaccount:tools:tuner may not change: " + changes +
		"; unless a mutating webhook or policy did that, see " + source + " in the values"
}

func lines(records ...string) string { return strings.Join(records, "\n") }

// embeddedChart is loaded only once, because loading it takes longer than most of the tests.
var embeddedChart = sync.OnceValues(chart.Load)

// output is what `nodeward learn` prints.
type output struct{ values, notes string }

// learnFromReader does what the command does. The file is the text of the user's values, or "" if there are none.
func learnFromReader(t testing.TB, log io.Reader, file string, options Options) (output, error) {
	embedded, err := embeddedChart()
	require.NoError(t, err)
	options.Profiles = embedded.Profiles
	options.IsUsersFile = file != ""
	options.Values, err = values.Parse([]byte(cmp.Or(file, "{}")), values.Location{})
	require.NoError(t, err)

	collector := NewCollector(func(string) {})
	if err := errors.Join(options.Validate(), collector.Add("log", log)); err != nil {
		return output{}, err
	}
	logs := collector.Logs()
	notes, err := Learn(logs, options)
	if err != nil {
		return output{}, err
	}
	text, err := options.Values.Render()
	notes = slices.Concat(logs.Warnings, notes, options.Values.Changes())
	return output{values: string(text), notes: lines(notes...)}, err
}

func mustLearn(t *testing.T, log, file string, options Options) output {
	t.Helper()
	out, err := learnFromReader(t, strings.NewReader(log), file, options)
	require.NoError(t, err)
	return out
}

func requireLearnFails(t *testing.T, log, file string, options Options, wantError string) {
	t.Helper()
	_, err := learnFromReader(t, strings.NewReader(log), file, options)
	require.ErrorContains(t, err, wantError)
}

// draftFrom returns the values that learn prints without a values file. Their comments report on the log.
func draftFrom(t *testing.T, log string) string {
	t.Helper()
	return mustLearn(t, log, "", Options{}).values
}

// requireDraftAllows checks that the draft has only an entry for tuner, with this `allow`. It returns the draft.
func requireDraftAllows(t *testing.T, log, allow string) string {
	t.Helper()
	draft := draftFrom(t, log)
	require.YAMLEq(t, "agents: {tuner: {"+tunerAccount+", action: audit, allow: "+allow+"}}", draft)
	return draft
}
