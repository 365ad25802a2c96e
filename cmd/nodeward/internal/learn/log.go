package learn

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxRecord is several times the largest event that an API server logs. What is larger can only hold events.
	maxRecord = 16 << 20
	// maxDepth is how many objects and texts may lie around an event.
	maxDepth = 32
)

// finder looks for events wherever they lie in a log's JSON, as objects or as text, and for the policies'
// messages in any text. It never looks inside an event, where any user of the cluster could plant another.
type finder struct {
	// event and message report whether they were given one. cut is given what there is of a damaged record.
	event, message func([]byte) bool
	cut            func([]byte)

	line, found int
	// Damaged and other count the records that are left out, and those records and lines that hold nothing to read.
	damaged, other skipped
	// previous is the last byte of JSON's own before the present token, and hasText is set once the line has more than that.
	previous byte
	hasText  bool
}

type skipped struct{ count, firstLine int }

func (s *skipped) add(line int) {
	if s.count++; s.count == 1 {
		s.firstLine = line
	}
}

// read holds one record at a time.
func (f *finder) read(in io.Reader) error {
	// Windows shells add a byte order mark, or write UTF-16.
	log := bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), maxRecord)
	if start, _ := log.Peek(2); string(start) == "\x1f\x8b" {
		return errors.New("the log is compressed: pipe it through `gzip -dc`, or name a file that ends in .gz")
	}
	f.line = 1
	for want, accounted := 1, 0; ; {
		data, err := log.Peek(max(want, log.Buffered()))
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		used := 0
		if len(data) > 0 {
			if used = f.token(data, err != nil || len(data) == maxRecord, 0); used == 0 {
				want = min(2*len(data), maxRecord)
				continue
			}
		}
		if len(data) == 0 || data[0] == '\n' || data[0] == '\r' {
			if f.hasText && accounted == f.accounted() {
				f.other.add(f.line)
			}
			f.hasText, accounted = false, f.accounted()
		}
		if len(data) == 0 {
			return nil
		}
		f.line += bytes.Count(data[:used], []byte("\n"))
		_, _ = log.Discard(used) // They are in the buffer.
		want = 1
	}
}

func (f *finder) accounted() int { return f.found + f.damaged.count + f.other.count }

// within searches text that is whole.
func (f *finder) within(text []byte, depth int) {
	if depth > maxDepth {
		f.damaged.add(f.line)
		return
	}
	for f.previous = ':'; len(text) > 0; {
		text = text[f.token(text, true, depth):]
	}
}

// token takes the object, string or other text at the start, and returns its length, or 0 if that needs more data.
func (f *finder) token(data []byte, isAll bool, depth int) int {
	switch data[0] {
	case '{':
		return f.object(data, isAll, depth)
	case '"':
		return f.quoted(data, isAll, depth)
	case '\n', '\r':
		return 1
	}
	end := bytes.IndexAny(data, "{\"\r\n")
	if end < 0 && !isAll {
		return 0
	} else if end < 0 {
		end = len(data)
	}
	if text := bytes.TrimSpace(data[:end]); len(text) > 0 {
		f.previous, f.hasText = text[len(text)-1], f.hasText || len(bytes.Trim(text, "[]},: \t")) > 0
		if f.message(text) {
			f.found++
		}
	}
	return end
}

func (f *finder) object(data []byte, isAll bool, depth int) int {
	if rest := bytes.TrimLeft(data[1:], " \t\r\n"); len(rest) > 0 && rest[0] != '"' && rest[0] != '}' {
		f.hasText = true // A brace in a line of text.
		return 1
	}
	o := measure(data)
	switch isRecord, before := f.previous != ':', f.accounted(); {
	case !o.closed && o.length == len(data) && !isAll:
		return 0
	case o.closed && o.likeEvent && f.event(data[:o.length]):
		f.found++
	case o.closed && (!o.likeEvent || json.Valid(data[:o.length])):
		f.within(data[1:o.length-1], depth+1)
		if isRecord && before == f.accounted() {
			f.other.add(f.line)
		}
	case o.likeEvent:
		f.damaged.add(f.line)
		f.cut(data[:lineLength(data)])
		return lineLength(data)
	default:
		// What is too large or cut may still hold whole events.
		if o.length < maxRecord {
			f.damaged.add(f.line)
		}
		return 1
	}
	f.previous = '}'
	return o.length
}

func (f *finder) quoted(data []byte, isAll bool, depth int) int {
	if bytes.HasPrefix(data, []byte(`"{""`)) {
		return f.csv(data, isAll, depth)
	}
	length, closed := stringLength(data)
	switch f.hasText = true; {
	case !closed && length == len(data) && !isAll:
		return 0
	case !closed && bytes.HasPrefix(data, []byte(`"{`)):
		f.cut(data[:length])
		if depth == 0 && f.previous != ':' {
			f.damaged.add(f.line) // Otherwise the object around it has been counted.
		}
		return length
	case !closed:
		return 1
	}
	if inner := data[1 : length-1]; bytes.IndexByte(inner, '{') >= 0 || bytes.Contains(inner, []byte("nodeward")) {
		var text string
		if json.Unmarshal(data[:length], &text) == nil {
			inner = []byte(text)
		}
		f.within(inner, depth+1)
	}
	f.previous = '"'
	return length
}

// csv takes the rest of a row, from a cell that holds JSON.
func (f *finder) csv(data []byte, isAll bool, depth int) int {
	length := lineLength(data)
	if length == len(data) && !isAll {
		return 0
	}
	cells, err := csv.NewReader(bytes.NewReader(data[:length])).Read()
	if err != nil {
		f.damaged.add(f.line)
	}
	for _, cell := range cells {
		f.within([]byte(cell), depth+1)
	}
	return length
}
