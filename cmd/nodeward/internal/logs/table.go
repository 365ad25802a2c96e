package logs

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// AKS's tables AKSAudit and AKSAuditAdmin have a column for each field of an audit event. In their CSV export,
// only the header says which cell is which.

// maxHeader is several times the length of those tables' header.
const maxHeader = 4 << 10

// annotationsColumn matches a first line with a column of that name, and captures the separator before or after it.
var annotationsColumn = regexp.MustCompile(`\A(?:[\w \[\]",;\t]*([,;\t]))?"?Annotations"?(?:([,;\t])|\r|\n)`)

// tableSeparator takes the start of a log, and reports whether that is the header of such a table.
func tableSeparator(start []byte) (separator rune, isTable bool) {
	match := annotationsColumn.FindSubmatch(start)
	if match == nil {
		return 0, false
	}
	// A table with only this column shows no separator.
	text := cmp.Or(string(match[1]), string(match[2]), ",")
	return rune(text[0]), true
}

func readTable(log io.Reader, separator rune, visitor Visitor) (summary Summary, err error) {
	// The limit is renewed for each row, so that a row that never ends cannot take all memory.
	limited := &io.LimitedReader{R: log, N: maxRecord}
	rows := csv.NewReader(limited)
	rows.Comma = separator
	header, err := rows.Read()
	if err != nil {
		return summary, fmt.Errorf("cannot read the header of the table: %w. Export the table as JSON", err)
	}
	for i, column := range header {
		// The Azure portal adds the time zone to the name, as in "RequestReceivedTime [UTC]".
		header[i], _, _ = strings.Cut(column, " ")
	}
	// Without the status, a request that failed would look like a write.
	if !slices.Contains(header, "ResponseStatus") {
		return summary, errors.New("the table has no column ResponseStatus. " +
			"Export all the columns of AKSAudit or AKSAuditAdmin")
	}

	for {
		limited.N = maxRecord
		row, err := rows.Read()
		if limited.N == 0 {
			return summary, fmt.Errorf("a row of the table is over %d MiB. Export the table as JSON", maxRecord>>20)
		}
		if errors.Is(err, io.EOF) {
			return summary, nil
		}
		// After a broken quote, a cell that a user of the cluster has written could be taken for a row.
		if err != nil {
			return summary, fmt.Errorf("the table is truncated or damaged: %w. Export it again, or export it as JSON",
				err)
		}
		event, isWhole := eventOfRow(header, row)
		if isWhole {
			visitor.Event(event)
			continue
		}
		line, _ := rows.FieldPos(0)
		summary.Damaged.add(line)
		visitTruncated(visitor, []byte(strings.Join(row, " ")))
	}
}

func eventOfRow(header, row []string) (event Event, isWhole bool) {
	fields := map[string]string{}
	for i, column := range header {
		fields[column] = row[i]
	}
	// Spreadsheets truncate long cells.
	for _, column := range []string{"Annotations", "ResponseStatus"} {
		if fields[column] != "" && !json.Valid([]byte(fields[column])) {
			return event, false
		}
	}
	record, _ := json.Marshal(fields) // Strings always marshal.
	event, _ = decodeEvent(record)
	return event, true
}
