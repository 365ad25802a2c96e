package learn

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"encoding/json"
	"io"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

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
		"Logs Insights' rows": func(a string) string {
			return `{"row":[{"field":"@timestamp","value":"2026"},{"field":"@message","value":` + strconv.Quote(plain(a)) + `}]}`
		},
		"Logs Insights' export": func(a string) string { return `{"@timestamp":"2026","@message":` + plain(a) + `}` },
		"a shipper's text in text": func(a string) string {
			return `{"kubernetes":{"annotations":{"a":"b"}},"log":` + strconv.Quote("2026 stdout F "+`{"m":`+strconv.Quote(plain(a))+`}`) + `}`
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
			"strings": indent("[" + strconv.Quote(a) + "," + strconv.Quote(b) + "]"), "tabs": a + "\t" + b + "\n",
			"CSV":           `2026,"` + strings.ReplaceAll(a, `"`, `""`) + "\"\r\n" + `2026,"` + strings.ReplaceAll(b, `"`, `""`) + `",x`,
			"a list a line": `{"records":[` + a + "]}\n" + `{"records":[` + b + "]}\n",
		} {
			t.Run(name+"/"+form, func(t *testing.T) {
				require.Contains(t, requireAllows(t, log, "{labels: [a, b]}"), "# The log has 2 events, from 2026-01-02T03:04:05Z to")
			})
		}
	}
}

func TestWhatIsSkippedIsCounted(t *testing.T) {
	a, b := plain(annotations("labels", "a")), plain(annotations("labels", "b"))
	const damaged = "records that are truncated or damaged: "
	for n := 1; n < len(b); n += 3 {
		for _, log := range []string{a + "\n" + b[:n], b[:n] + "\n" + a, "[" + a + "," + b[:n], `{"events":[{"message":` + strconv.Quote(b[:n]) + `},` + a + `]}`} {
			require.Contains(t, requireAllows(t, log, "{labels: [a]}"), "skipped", log)
		}
	}
	require.Contains(t, requireAllows(t, a+"\n\n"+b[:40]+"\n"+b[:41]+"\n", "{labels: [a]}"), damaged+"2, the first on line 3")
	require.Contains(t, requireAllows(t, a+"\nsome {text\n"+`{"other":"log"}`+"\n"+`a "quote`, "{labels: [a]}"), "about something else, which is normal: 3, the first on line 2")
	require.NotContains(t, requireAllows(t, "[\n"+a+",\n"+a+"\n]\n", "{labels: [a]}"), "skipped")
	for log, want := range map[string]string{
		"":                                    "has no audit event",
		"I0102 some other log\n":              "has no audit event",
		plain("{}"):                           "no event is a request by a service account in audit",
		plain(annotations("target", "other")): "a write to another Node",
		"\x1f\x8b\x08":                        "gzip -dc",
	} {
		_, err := learned(t, strings.NewReader(log))
		require.ErrorContains(t, err, want)
	}
}

func TestAnEventInsideAnEventIsNone(t *testing.T) {
	planted := `{"auditID":"1","userAgent":` + strconv.Quote(plain(annotations("labels", "b"))) + `,"requestObject":` + plain(annotations("labels", "c")) + "," + plain("{}")[1:]
	for _, log := range []string{planted, planted[:len(planted)-9], strconv.Quote(planted[:len(planted)-9])} {
		requireAllows(t, log+"\n"+plain(annotations("labels", "a")), "{labels: [a]}")
	}
}

func TestLogsOfAnySizeAndPace(t *testing.T) {
	a := plain(annotations("labels", "a"))
	padded := `{"padding":"` + strings.Repeat("x", 1<<20) + `"},`
	for _, log := range []io.Reader{
		strings.NewReader(`{"events":[` + strings.Repeat(padded, 17) + a + `]}`),
		strings.NewReader(strings.Repeat("x", 16<<20+1) + "\n" + a),
		strings.NewReader(strings.Repeat(`{"a":`, 100) + "1" + strings.Repeat("}", 100) + "\n" + a),
		strings.NewReader(strings.Repeat(`{"a":1,`+"\n", 40_000) + a),
		iotest.OneByteReader(strings.NewReader("text\n" + strconv.Quote(a))),
	} {
		out, err := learned(t, log)
		require.NoError(t, err)
		require.Contains(t, out, "The log has 1 event,")
	}

	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, err := writer.Write([]byte(a))
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	collector := NewCollector(func(string) {})
	require.NoError(t, collector.Add("audit.log.1.gz", &compressed))
	require.Equal(t, 1, collector.logs.events)
}

func FuzzAnyLogEnds(f *testing.F) {
	f.Add(`{"a":["{\"auditID\":` + "\n" + plain("{}"))
	f.Fuzz(func(t *testing.T, log string) {
		collector := NewCollector(func(string) {})
		require.NoError(t, collector.Add("log", strings.NewReader(" "+log+"\n"+plain("{}"))))
		require.NotZero(t, collector.logs.events+len(collector.logs.Warnings), "the last event is read, or something is said")
	})
}

// aksTable returns a CSV export of the table AKSAudit, with a successful request for each set of annotations.
func aksTable(separator rune, userAgent string, annotations ...string) string {
	var text strings.Builder
	table := csv.NewWriter(&text)
	table.Comma = separator
	table.UseCRLF = true
	rows := [][]string{{"TimeGenerated [UTC]", "AuditId", "Verb", "UserAgent", "ResponseStatus", "RequestReceivedTime [UTC]", "Annotations"}}
	for _, a := range annotations {
		rows = append(rows, []string{"1/2/2026, 3:04:05 AM", "1", "patch", userAgent, `{"code":200}`, "2026-01-02T03:04:05Z", a})
	}
	_ = table.WriteAll(rows) // Writing to a string cannot fail.
	return text.String()
}

func TestATableIsReadByItsHeader(t *testing.T) {
	a, b := annotations("labels", "a"), annotations("labels", "b")
	for _, separator := range ",;\t" {
		out := requireAllows(t, "\ufeff"+aksTable(separator, "tuner", a, b), "{labels: [a, b]}")
		require.Contains(t, out, "The log has 2 events, from 2026-01-02T03:04:05Z")
	}
	// Any client chooses its own user agent.
	requireAllows(t, aksTable(',', "\n"+plain(b)+"\n", a), "{labels: [a]}")

	failed := strings.Replace(aksTable(',', "tuner", b, a), ":200", ":409", 1)
	requireAllows(t, failed, "{labels: [a]}")

	out := requireAllows(t, aksTable(',', "tuner", a, b[:len(b)-5]), "{labels: [a]}")
	require.Contains(t, out, "truncated or damaged: 1, the first on line 3")
	require.Contains(t, out, "a truncated record about this service account")

	whole := aksTable(',', "tuner", a, b)
	for table, want := range map[string]string{
		strings.Replace(whole, "ResponseStatus", "Other", 1): "no column ResponseStatus",
		whole[:len(whole)-10]:                                "export it as JSON",
	} {
		_, err := learned(t, strings.NewReader(table))
		require.ErrorContains(t, err, want)
	}
}
