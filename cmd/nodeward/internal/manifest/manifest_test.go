package manifest

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func names(in io.Reader) (found []string, err error) {
	err = Objects("input", in, func(o Object) error {
		found = append(found, o.Kind+"/"+o.Name)
		return nil
	})
	return found, err
}

func TestReadsInputAsPeopleHaveIt(t *testing.T) {
	const (
		plain = "# two pods\nkind: Pod\nmetadata: {name: a}\n--- # Source: x\nkind: Pod\nmetadata:\n  name: b\n"
		a     = `{"kind":"Pod","metadata":{"name":"a"}}`
		b     = `{"kind":"Pod","metadata":{"name":"b"}}`
	)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	require.NoError(t, err)
	for _, input := range []string{
		plain, "\ufeff" + plain, utf16, strings.ReplaceAll(plain, "\n", "\r\n"), strings.ReplaceAll(plain, "\n", "\r"),
		"---\n---\n" + plain + "...\n---\n# the end",
		"apiVersion: v1\nitems:\n- kind: Pod\n  metadata:\n    name: a\n" +
			"# between\n-\n  {kind: Pod, metadata: {name: b}}\nkind: List\n",
		"kind: PodList\r\nitems:\r\n  - metadata: {name: a}\r\n    args:\r\n    - x\r\n\r\n  - metadata: {name: b}",
		"kind: List\nitems:\n- {kind: Pod, metadata: {name: a}, text: \"x\n- y\"}\n- {kind: Pod, metadata: {name: b}}\n",
		"kind: List\nitems:\n- {kind: Pod, metadata: {name: replaced}}\nitems: [" + a + "," + b + "]\n",
		a + "\n" + b, "[" + a + "," + b + "]", a + "\n---\n" + b,
		`{"kind":"List","items":[` + a + `,null,{"kind":"List","items":[` + b + `]}]}`,
		`{"kind":"PodList","items":[{"metadata":{"name":"a"}},{"metadata":{"name":"b"}}]}`,
		"kind: List\nitems:\n- &pod {kind: Pod, metadata: {name: a}}\n- {<<: *pod, metadata: {name: b}}\n",
	} {
		found, err := names(strings.NewReader(input))
		require.NoError(t, err, input)
		require.Equal(t, []string{"Pod/a", "Pod/b"}, found, input)
	}
}

func TestRefusesWhatIsDamagedOrTooLarge(t *testing.T) {
	aliases := func(size, copies int) string {
		return fmt.Sprintf("a: &a %s\nb: [%s]\n", strings.Repeat("x", size), strings.Repeat("*a,", copies))
	}
	for input, want := range map[string]string{
		"a: 1\n---\na: [b\n":                                          "starts on line 3",
		`{"kind":"Pod"}` + "\n" + `{"kind":"Pod","`:                   "the JSON is truncated",
		aliases(200_000, 20_000):                                      "aliases expand",
		strings.Repeat(aliases(1000, 1000)+"---\n", 10):               "aliases expand",
		"a: &a [*a]\n":                                                "aliases expand",
		strings.Repeat("[", 9000) + strings.Repeat("]", 9000):         "nested over 100",
		"a: " + strings.Repeat("[", 9000) + strings.Repeat("]", 9000): "nested over 100",
		"[" + strings.Repeat("0,", maxEntries+1) + "0]":               "entries",
		strings.Repeat("- a\n", maxEntries+1):                         "entries",
		strings.Repeat("{}", maxEntries+2):                            "entries",
	} {
		_, err := names(strings.NewReader(input))
		require.ErrorContains(t, err, want, "%.60s", input)
	}
	_, err := names(endless{})
	require.ErrorContains(t, err, "over 64 MiB")
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }
