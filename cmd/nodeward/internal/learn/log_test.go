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

// exportedRecords returns one audit event in the form of each kind of export. The annotations are a JSON object.
func exportedRecords(annotations string) map[string]string {
	object := eventWith(annotations)
	quoted := strconv.Quote(object)
	containerLogLine := `2026 stdout F {"m":` + quoted + `}`
	return map[string]string{
		"Event":         object,
		"CloudWatch":    `{"timestamp":1767323045000,"message":` + quoted + `}`,
		"Logs Insights": `{"@message":` + quoted + `}`,
		"Logs Insights' rows": `{"row":[{"field":"@timestamp","value":"2026"},` +
			`{"field":"@message","value":` + quoted + `}]}`,
		"Logs Insights' export": `{"@timestamp":"2026","@message":` + object + `}`,
		"a log shipper":         `{"kubernetes":{"annotations":{"a":"b"}},"log":` + strconv.Quote(containerLogLine) + `}`,
		"AKS diagnostics":       `{"category":"kube-audit","properties":{"log":` + quoted + `}}`,
		"AzureDiagnostics":      `{"log_s":` + quoted + `}`,
		"AKSAudit": `{"RequestReceivedTime":"2026-01-02T03:04:05Z","ResponseStatus":"{\"code\":200}",` +
			`"Annotations":` + strconv.Quote(annotations) + `}`,
		"GKE": `{"timestamp":"2026-01-02T03:04:05Z","protoPayload":{"status":{}},"labels":` + annotations + `}`,
	}
}

// fileLayouts returns the two records in each of the ways in which a file can contain them.
func fileLayouts(t *testing.T, a, b string) map[string]string {
	indent := func(text string) string {
		var out bytes.Buffer
		require.NoError(t, json.Indent(&out, []byte(text), "", "  "))
		return out.String()
	}
	csvCell := func(text string) string { return `"` + strings.ReplaceAll(text, `"`, `""`) + `"` }
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(a + "\r\n" + b + "\r\n")
	require.NoError(t, err)
	return map[string]string{
		"lines":               a + "\n\n" + b + "\n",
		"no last newline":     a + "\n" + b,
		"CR":                  a + "\r" + b,
		"BOM":                 "\ufeff" + a + "\r\n" + b,
		"UTF-16":              utf16,
		"with prefixes":       "[03:04] stream " + a + "\nEVENTS\t" + b + "\t17\n",
		"array":               "[" + a + "," + b + "]",
		"indented array":      indent("[" + a + "," + b + "]"),
		"from jq":             indent(a) + "\n" + indent(b),
		"list":                `{"kind":"EventList","items":[` + a + "," + b + `],"x":{}}`,
		"indented list":       indent(`{"events":[` + a + "," + b + `]}`),
		"strings":             indent("[" + strconv.Quote(a) + "," + strconv.Quote(b) + "]"),
		"tabs":                a + "\t" + b + "\n",
		"CSV":                 "2026," + csvCell(a) + "\r\n2026," + csvCell(b) + ",x",
		"a list on each line": `{"records":[` + a + "]}\n" + `{"records":[` + b + "]}\n",
	}
}

func TestEveryExportIsReadInEveryLayout(t *testing.T) {
	firstRecords := exportedRecords(recorded{"labels": "a"}.json())
	secondRecords := exportedRecords(recorded{"labels": "b"}.json())
	for export := range firstRecords {
		for layout, log := range fileLayouts(t, firstRecords[export], secondRecords[export]) {
			t.Run(export+"/"+layout, func(t *testing.T) {
				draft := requireDraftAllows(t, log, "{labels: [a, b]}")
				require.Contains(t, draft, "# The log has 2 events, from 2026-01-02T03:04:05Z to")
			})
		}
	}
}

func TestATruncatedRecordIsSkippedWhereverItEnds(t *testing.T) {
	whole := labelEvent("a")
	other := labelEvent("b")
	for length := 1; length < len(other); length += 3 {
		truncated := other[:length]
		for _, log := range []string{
			lines(whole, truncated),
			lines(truncated, whole),
			"[" + whole + "," + truncated,
			`{"events":[{"message":` + strconv.Quote(truncated) + `},` + whole + `]}`,
		} {
			require.Contains(t, requireDraftAllows(t, log, "{labels: [a]}"), "skipped", log)
		}
	}
}

func TestWhatIsSkippedIsCounted(t *testing.T) {
	whole := labelEvent("a")
	other := labelEvent("b")

	draft := requireDraftAllows(t, lines(whole, "", other[:40], other[:41], ""), "{labels: [a]}")
	require.Contains(t, draft, "records that are truncated or damaged: 2 in all, the first on line 3")

	draft = requireDraftAllows(t, lines(whole, "some {text", `{"other":"log"}`, `a "quote`), "{labels: [a]}")
	require.Contains(t, draft, "about something else, which is normal: 3 in all, the first on line 2")

	draft = requireDraftAllows(t, lines("[", whole+",", whole, "]", ""), "{labels: [a]}")
	require.NotContains(t, draft, "skipped")
}

func TestALogWithNothingToLearnSaysWhy(t *testing.T) {
	for log, wantError := range map[string]string{
		"":                                 "has no audit event",
		"I0102 some other log\n":           "has no audit event",
		eventWith("{}"):                    "no event is a request by a service account in audit",
		event(recorded{"target": "other"}): "a write to another Node",
		"\x1f\x8b\x08":                     "gzip -dc",
	} {
		requireLearnFails(t, log, "", Options{}, wantError)
	}
}

// Any user of the cluster can put text into an audit event, as a user agent or as the body of a request.
func TestAnEventInsideAnEventIsIgnored(t *testing.T) {
	outer := `{"auditID":"1","userAgent":` + strconv.Quote(labelEvent("b")) +
		`,"requestObject":` + labelEvent("c") + "," + strings.TrimPrefix(eventWith("{}"), "{")
	truncated := outer[:len(outer)-9]
	for _, record := range []string{outer, truncated, strconv.Quote(truncated)} {
		requireDraftAllows(t, lines(record, labelEvent("a")), "{labels: [a]}")
	}
}

func TestLogsOfAnySizeAndPace(t *testing.T) {
	const mebibyte = 1 << 20
	record := labelEvent("a")
	padding := `{"padding":"` + strings.Repeat("x", mebibyte) + `"},`
	deeplyNested := strings.Repeat(`{"a":`, 100) + "1" + strings.Repeat("}", 100)
	for name, log := range map[string]io.Reader{
		"a list of over 16 MiB":  strings.NewReader(`{"events":[` + strings.Repeat(padding, 17) + record + `]}`),
		"a line of over 16 MiB":  strings.NewReader(lines(strings.Repeat("x", 16*mebibyte+1), record)),
		"a deeply nested object": strings.NewReader(lines(deeplyNested, record)),
		"many truncated records": strings.NewReader(strings.Repeat(`{"a":1,`+"\n", 40_000) + record),
		"one byte at a time":     iotest.OneByteReader(strings.NewReader(lines("text", strconv.Quote(record)))),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			out, err := learnFromReader(t, log, "", Options{})
			require.NoError(t, err)
			require.Contains(t, out.values, "The log has 1 event,")
		})
	}
}

func TestACompressedLogIsRead(t *testing.T) {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, err := writer.Write([]byte(labelEvent("a")))
	require.NoError(t, err)
	require.NoError(t, writer.Close())

	collector := NewCollector(func(string) {})
	require.NoError(t, collector.Add("audit.log.1.gz", &compressed))
	require.Equal(t, 1, collector.logs.events)
}

func FuzzAnyLogEnds(f *testing.F) {
	f.Add(lines(`{"a":["{\"auditID\":`, eventWith("{}")))
	f.Fuzz(func(t *testing.T, log string) {
		collector := NewCollector(func(string) {})
		require.NoError(t, collector.Add("log", strings.NewReader(lines(" "+log, eventWith("{}")))))
		require.NotZero(t, collector.logs.events+len(collector.logs.Warnings),
			"either the last event is read, or there is a warning")
	})
}

// aksTable returns a CSV export of the table AKSAudit, with a successful request for each set of annotations.
func aksTable(separator rune, userAgent string, annotations ...string) string {
	rows := [][]string{{
		"TimeGenerated [UTC]", "AuditId", "Verb", "UserAgent",
		"ResponseStatus", "RequestReceivedTime [UTC]", "Annotations",
	}}
	for _, ofRequest := range annotations {
		rows = append(rows, []string{
			"1/2/2026, 3:04:05 AM", "1", "patch", userAgent,
			`{"code":200}`, "2026-01-02T03:04:05Z", ofRequest,
		})
	}
	var text strings.Builder
	table := csv.NewWriter(&text)
	table.Comma = separator
	table.UseCRLF = true
	_ = table.WriteAll(rows) // Writing to a string cannot fail.
	return text.String()
}

func TestATableIsReadByItsHeader(t *testing.T) {
	setsA := recorded{"labels": "a"}.json()
	setsB := recorded{"labels": "b"}.json()

	t.Run("with any separator", func(t *testing.T) {
		for _, separator := range ",;\t" {
			draft := requireDraftAllows(t, "\ufeff"+aksTable(separator, "tuner", setsA, setsB), "{labels: [a, b]}")
			require.Contains(t, draft, "The log has 2 events, from 2026-01-02T03:04:05Z")
		}
	})
	t.Run("an event in the user agent is ignored", func(t *testing.T) {
		requireDraftAllows(t, aksTable(',', "\n"+eventWith(setsB)+"\n", setsA), "{labels: [a]}")
	})
	t.Run("a failed request is ignored", func(t *testing.T) {
		firstFailed := strings.Replace(aksTable(',', "tuner", setsB, setsA), ":200", ":409", 1)
		requireDraftAllows(t, firstFailed, "{labels: [a]}")
	})
	t.Run("a truncated cell is reported", func(t *testing.T) {
		draft := requireDraftAllows(t, aksTable(',', "tuner", setsA, setsB[:len(setsB)-5]), "{labels: [a]}")
		require.Contains(t, draft, "truncated or damaged: 1 in all, the first on line 3")
		require.Contains(t, draft, "a truncated record about this service account")
	})
	t.Run("an incomplete table is an error", func(t *testing.T) {
		whole := aksTable(',', "tuner", setsA, setsB)
		withoutStatus := strings.Replace(whole, "ResponseStatus", "Other", 1)
		requireLearnFails(t, withoutStatus, "", Options{}, "no column ResponseStatus")
		requireLearnFails(t, whole[:len(whole)-10], "", Options{}, "export it as JSON")
	})
}
