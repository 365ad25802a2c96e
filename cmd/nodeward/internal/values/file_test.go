package values

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

// allowLabel returns the file with the label "new" allowed for the agent b.
func allowLabel(text string, location Location) (string, error) {
	file, err := Parse([]byte(text), location)
	if err != nil {
		return "", err
	}
	file.Append([]string{"new"}, nil, "agents", "b", "allow", "labels")
	out, err := file.Render()
	return string(out), err
}

func TestAnEditChangesNothingElse(t *testing.T) {
	const added = "agents:\n  b:\n    allow:\n      labels:\n        - new\n"
	const (
		ambiguousWords = "proof: {strict: no, a: 010, b: 'no'}\n"
		sharedLabels   = "commonLabels: &l {a: b}\npodAnnotations: *l\n"
		mergesLater    = "agents:\n  a: &x {action: enforce}\n  b:\n    action: audit\n    <<: *x\n"
		anchoredList   = "agents:\n  a: &x {action: audit, allow: {labels: [a]}}\n"
	)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("mode: sidecar\r\n")
	require.NoError(t, err)

	for name, c := range map[string]struct{ before, after string }{
		"a null in a one-line map":     {"podAnnotations: {note: }\n", "podAnnotations: {note: null}\n" + added},
		"a release with no values":     {"USER-SUPPLIED VALUES:\nnull\n", added},
		"empty documents":              {"---\nmode: sidecar\n---\n---\n", "mode: sidecar\n" + added},
		"UTF-16":                       {utf16, "mode: sidecar\n" + added},
		"words that are not strings":   {ambiguousWords, ambiguousWords + added},
		"an anchor that is not edited": {sharedLabels, sharedLabels + added},
		"an edit of an alias": {
			"agents:\n  a: &x {action: enforce}\n  b: *x\n",
			"agents:\n  a: &x {action: enforce}\n  b:\n    action: enforce\n    allow:\n      labels:\n        - new\n",
		},
		"an edit of an anchor": {
			"agents:\n  b: &x {action: enforce}\n  c: *x\n",
			"agents:\n  b:\n    action: enforce\n    allow:\n      labels:\n        - new\n  c: {action: enforce}\n",
		},
		"a merge key that overrides the key above it": {
			mergesLater,
			mergesLater + "    allow:\n      labels:\n        - new\n",
		},
		"an edit of a merged list": {
			anchoredList + "  b:\n    allow: {labels: [unused]}\n    <<: *x\n",
			anchoredList + "  b:\n    <<: *x\n    allow:\n      labels:\n        - a\n        - new\n",
		},
	} {
		out, err := allowLabel(c.before, Location{})
		require.NoError(t, err, name)
		require.Equal(t, c.after, out, name)
	}
}

func TestAnEditThatWouldChangeMoreIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"driver: {enabled: false}\n---\n---\nauditOnly: true\n":    "would also change how Helm 4 reads auditOnly.",
		"driver: {enabled: false}\n---\ndriver: {enabled: true}\n": "would also change how Helm 4 reads driver.enabled.",
		// The tag ! makes this a string. The library that writes the file drops the tag.
		"proof: {interval: ! 10}\n": "would also change how Helm 3 reads proof.interval.",
	} {
		out, err := allowLabel(text, Location{})
		require.ErrorContains(t, err, want)
		require.Empty(t, out)
	}
}

func TestAFileWithNoEditIsPrintedAsItIs(t *testing.T) {
	const text = "mode:   sidecar\n\n\n---\nauditOnly: true"
	file, err := Parse([]byte(text), Location{})
	require.NoError(t, err)
	out, err := file.Render()
	require.NoError(t, err)
	require.Equal(t, text, string(out))
}

func TestNodewardsValuesAreFoundInAWrapperChart(t *testing.T) {
	const (
		ours    = "{agents: {a: {action: audit}}}"
		others  = "datadog: {agents: {enabled: true}}\nfalco: {driver: {enabled: false}}\nglobal: {a: b}\n"
		refused = "--values-key"
	)
	for _, c := range []struct {
		text     string
		location Location
		// want is the key, or else a part of the error.
		want string
	}{
		{text: "image: {tag: a}\ncommonLabels: {nodeward: }", want: ""},
		{text: "agents: {nodeward_a: {action: audit}}\nunknown: {a: b}", want: ""},
		{text: others + "nodeward: " + ours, want: "nodeward"},
		{text: others + "nodeward:", want: "nodeward"},
		{text: others + "alias: " + ours, want: "alias"},
		{text: "platform: {nodeward: {image: {tag: a}}}", want: "platform.nodeward"},
		{text: others, location: Location{Installed: "alias"}, want: "alias"},
		{text: "a: " + ours + "\nb: " + ours, location: Location{Chosen: "b"}, want: "b"},
		{text: others, location: Location{Chosen: TopLevel}, want: ""},

		{text: others, want: refused},
		{text: "a: " + ours + "\nb: " + ours, want: refused},
		{text: "nodeward: " + ours + "\nunlisted: {action: audit}", want: refused},
		{text: ours, location: Location{Installed: "nodeward"}, want: refused},
		{text: "a: text", location: Location{Chosen: "a.b"}, want: refused},
	} {
		file, err := Parse([]byte(c.text), c.location)
		if c.want == refused {
			require.ErrorContains(t, err, refused, c.text)
			continue
		}
		require.NoError(t, err, c.text)
		file.SetFlag(true, "auditOnly")
		path := strings.TrimPrefix(c.want+".auditOnly", ".")
		require.Equal(t, []string{"The new values set " + path + " to true."}, file.Changes())
	}
}
