// Package logs finds what nodeward's admission policies have left in a log: audit events in the API server's
// audit log or a cloud provider's export of it, and warnings and denials in the log of any client.
//
// A log is untrusted input. Anyone who can get text into it can forge a record, so this package only says what
// a log claims.
package logs

import (
	"bufio"
	"compress/gzip"
	"errors"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Visitor receives the records in the order in which the log has them.
type Visitor interface {
	Event(Event)
	Message(Message)
	// TruncatedRecord receives the username in a record that cannot be read whole.
	TruncatedRecord(username string)
}

// Summary says what a log contains besides the records that were visited.
type Summary struct {
	// Damaged counts the records that are truncated or malformed.
	Damaged Count
	// Unrelated counts the lines and records that have no audit event and no message from nodeward's policies.
	Unrelated Count
	// Fragments counts the pieces of text that seem to come from nodeward's policies, but cannot be read.
	Fragments Count
}

// Count is a number of places in a log, with the line of the first.
type Count struct{ Times, FirstLine int }

func (c *Count) add(line int) {
	if c.Times == 0 {
		c.FirstLine = line
	}
	c.Times++
}

// gzipMagic is how every gzip file starts.
const gzipMagic = "\x1f\x8b"

// Read visits the records of one log. If the name ends in .gz, the log is decompressed.
func Read(name string, in io.Reader, visitor Visitor) (Summary, error) {
	if strings.HasSuffix(name, ".gz") {
		decompressed, err := gzip.NewReader(in)
		if err != nil {
			return Summary{}, err
		}
		in = decompressed
	}
	// Windows shells add a byte order mark, or write UTF-16.
	decoded := transform.NewReader(in, unicode.BOMOverride(transform.Nop))
	log := bufio.NewReaderSize(decoded, maxHeader)
	start, err := log.Peek(maxHeader)
	if err != nil && !errors.Is(err, io.EOF) {
		return Summary{}, err
	}
	if strings.HasPrefix(string(start), gzipMagic) {
		return Summary{}, errors.New("the log is compressed. " +
			"Pipe it through `gzip -dc`, or give it a name that ends in .gz")
	}
	if separator, isTable := tableSeparator(start); isTable {
		return readTable(log, separator, visitor)
	}
	f := finder{visitor: visitor}
	err = f.read(log)
	return f.Summary, err
}
