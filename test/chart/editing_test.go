package chart

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/nodeward/nodeward/test/internal/rig"
)

var (
	seed  = flag.Uint64("seed", 1, "the seed of the random values files")
	files = flag.Int("files", 40, "how many random values files to edit")
)

// randomValues writes values files that use the parts of YAML on which libraries disagree.
type randomValues struct{ *rand.Rand }

func (r randomValues) pick(options ...string) string { return options[r.IntN(len(options))] }

// mapping writes the entries in a random order, as a block or on one line.
func (r randomValues) mapping(indent string, entries ...string) string {
	r.Shuffle(len(entries), reflect.Swapper(entries))
	if r.IntN(2) == 0 {
		return " {" + strings.Join(entries, ", ") + "}" + r.pick("", " # A comment.")
	}
	return "\n" + indent + strings.Join(entries, "\n"+indent)
}

// values returns nodeward's values, in which the agent tuner is in audit.
func (r randomValues) values() string {
	const allow = "allow: &allow {labels: &labels [old]}"
	scalar := func() string {
		return r.pick("", "~", "null", "no", "'no'", "010", "1e3", "0x1F", "''", "1_000", "2026-01-02", `"a\tb"`)
	}
	tuner := []string{"serviceAccount: {namespace: tools, name: tuner}", "action: audit"}
	tuner = append(tuner, r.pick(
		"allow: *allow",
		"allow: {labels: *labels}",
		"allow: {<<: *allow}",
		"allow: ",
		"allow: &own {labels: }"))
	tuner = append(tuner, r.pick("<<: *first", "<<: [*second, *first]", "profile: "))
	merger := []string{"action: audit", "<<: *enforced", "serviceAccount: {namespace: tools, name: merger}"}

	return "podAnnotations:" + r.mapping("  ", "note: "+scalar(), "other: "+scalar()) + "\n" +
		"commonLabels:\n  text: " + r.pick(scalar(), ">\n    a\n      b\n    c", "|-\n    a\n\n    b") + "\n" +
		"agents:\n" +
		"  first: &first" + r.mapping("    ", "action: audit", allow) + "\n" +
		"  second: &second {allow: {labels: [second]}, action: audit}\n" +
		"  enforced: &enforced {action: enforce}\n" +
		"  tuner: &tuner" + r.mapping("    ", tuner...) + "\n" +
		"  merger:" + r.mapping("    ", merger...) + "\n" +
		"  twin: {<<: *tuner, serviceAccount: {namespace: tools, name: twin}}\n"
}

// file returns a whole file, the key of nodeward's values in it, and whether it has values in a later document.
func (r randomValues) file() (text, key string, hasLaterValues bool) {
	text = r.values()
	if r.IntN(3) == 0 {
		key = r.pick("nodeward", "alias")
		text = "other: {agents: {enabled: true}}\n" + key + ":\n  " + strings.ReplaceAll(text, "\n", "\n  ") + "\n"
	}
	text = r.pick("", "---\n", "# A comment.\n---\n") + text + r.pick("", "---\n", "---\n---\n")
	if r.IntN(8) == 0 {
		return text + "---\nlater: true\n", key, true
	}
	return text, key, false
}

// A chart that only prints its values shows how the real Helm reads a file, before and after nodeward has edited it.
func TestAnEditedFileMeansTheSameToHelm(t *testing.T) {
	t.Parallel()
	binary := rig.Nodeward(t, false)
	chart := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(chart, "templates"), 0o755))
	rig.Replace(t, filepath.Join(chart, "Chart.yaml"), []byte("{apiVersion: v2, name: echo, version: 1.0.0}"))
	// A null removes this default, and an empty string does not.
	rig.Replace(t, filepath.Join(chart, "values.yaml"), []byte("podAnnotations: {note: default}"))
	rig.Replace(t, filepath.Join(chart, "templates", "values.yaml"), []byte("{{ toJson .Values }}"))
	read := func(helm, text string) []byte {
		out := rig.Run(t, helm, "template", chart, valuesFlag(t, text))
		_, afterBrace, _ := strings.Cut(out, "{")
		return []byte("{" + afterBrace)
	}
	helms := []string{rig.Tool(t, "helm", helm3), rig.Tool(t, "helm", helm4)}

	const warning = "ValidatingAdmissionPolicy 'r-audit' with binding 'r-audit': nodeward/label-key: " +
		"system:serviceaccount:tools:tuner may not change: label new (1 in all); " +
		"unless a mutating webhook or policy did that, see agents.tuner in the values"
	log := filepath.Join(t.TempDir(), "log")
	rig.Replace(t, log, []byte(warning))

	random := randomValues{rand.New(rand.NewPCG(*seed, 0))}
	for n := range *files {
		text, key, hasLaterValues := random.file()
		about := fmt.Sprintf("file %d of seed %d:\n%s", n, *seed, text)
		learn := exec.Command(binary, "learn", "-f", log, "--agent", "tuner", "--enforce", valuesFlag(t, text))
		edited, err := rig.Output(learn)
		if hasLaterValues {
			require.ErrorContains(t, err, "how Helm 4 reads later", about)
			require.Empty(t, edited)
			continue
		}
		require.NoError(t, err, about)
		for _, helm := range helms {
			want := withExpectedEdits(t, read(helm, text), key)
			require.JSONEq(t, string(want), string(read(helm, edited)), "%s\nbecame:\n%s", about, edited)
		}
	}
}

// withExpectedEdits takes values as JSON, and makes the edits that learn must make: the agent tuner gets the label
// "new", and moves to enforce. The key is where nodeward's values are, or "" if they are at the top.
func withExpectedEdits(t *testing.T, values []byte, key string) []byte {
	own := values
	if key != "" {
		var top map[string]json.RawMessage
		require.NoError(t, json.Unmarshal(values, &top))
		own = top[key]
	}
	var before struct {
		Agents map[string]struct{ Allow struct{ Labels []string } }
	}
	require.NoError(t, json.Unmarshal(own, &before))
	labels := rig.Must(json.Marshal(append(before.Agents["tuner"].Allow.Labels, "new")))(t)
	patch := fmt.Sprintf(`{"agents":{"tuner":{"action":"enforce","allow":{"labels":%s}}}}`, labels)
	if key != "" {
		patch = fmt.Sprintf(`{%q:%s}`, key, patch)
	}
	return rig.Must(jsonpatch.MergePatch(values, []byte(patch)))(t)
}
