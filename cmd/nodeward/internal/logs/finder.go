package logs

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
)

const (
	// maxRecord is several times the largest event that an API server logs. A larger object can only be a list of
	// events.
	maxRecord = 16 << 20
	// maxDepth is how many objects and strings may be wrapped around an event.
	maxDepth = 32
)

// finder looks for audit events anywhere in a log's JSON, both as objects and inside strings, and for the policies'
// messages in any text. It never looks inside an event, where any user of the cluster could plant another.
//
// It splits the log into tokens: JSON objects, quoted strings, line breaks, and the text between them. A JSON decoder
// could not be used, because it would stop for good at the first damaged record.
type finder struct {
	Summary
	visitor Visitor

	line int
	// found counts the events, and the tokens that had messages.
	found int
	// previous is the last byte before the current token. After a colon, an object is a field's value, not a record.
	previous byte
	// lineHasText is true once the current line has more than JSON's punctuation.
	lineHasText bool
	// recordsBeforeLine is what records returned at the start of the current line.
	recordsBeforeLine int
}

// needsMoreData is the length that the token functions return if the data ends before the token does.
const needsMoreData = 0

// read searches the whole log. It keeps only one token in memory at a time.
func (f *finder) read(log *bufio.Reader) error {
	f.line = 1
	wanted := 1
	for {
		data, err := log.Peek(max(wanted, log.Buffered()))
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if len(data) == 0 {
			f.endLine()
			return nil
		}
		isComplete := err != nil || len(data) == maxRecord
		length := f.token(data, isComplete, 0)
		if length == needsMoreData {
			wanted = min(2*len(data), maxRecord)
			if wanted > log.Size() {
				// The new reader keeps the old one alive. Doubling keeps all their buffers below twice the largest.
				log = bufio.NewReaderSize(log, 2*log.Size())
			}
			continue
		}
		if isLineBreak(data[0]) {
			f.endLine()
		}
		f.line += bytes.Count(data[:length], []byte("\n"))
		_, _ = log.Discard(length) // These bytes are in the buffer, so this cannot fail.
		wanted = 1
	}
}

// endLine counts the line as unrelated, unless it is blank or something on it has been counted.
func (f *finder) endLine() {
	if f.lineHasText && f.records() == f.recordsBeforeLine {
		f.Unrelated.add(f.line)
	}
	f.lineHasText = false
	f.recordsBeforeLine = f.records()
}

// records returns how many records have been counted so far, whether they were useful or not.
func (f *finder) records() int { return f.found + f.Damaged.Times + f.Unrelated.Times }

// searchWithin searches the content of an object, a string or a CSV cell.
func (f *finder) searchWithin(content []byte, depth int) {
	if depth > maxDepth {
		f.Damaged.add(f.line)
		return
	}
	f.previous = ':'
	for len(content) > 0 {
		content = content[f.token(content, true, depth):]
	}
}

// token handles the token at the start of the data, and returns its length. If isComplete is true, no more data will
// come. The depth is the number of objects and strings around the data.
func (f *finder) token(data []byte, isComplete bool, depth int) int {
	switch {
	case data[0] == '{':
		return f.object(data, isComplete, depth)
	case bytes.HasPrefix(data, []byte(`"{""`)):
		return f.csvCells(data, isComplete, depth)
	case data[0] == '"':
		return f.quoted(data, isComplete, depth)
	case isLineBreak(data[0]):
		return 1
	}
	return f.plainText(data, isComplete)
}

func (f *finder) plainText(data []byte, isComplete bool) int {
	length := bytes.IndexAny(data, "{\"\r\n")
	if length < 0 {
		if !isComplete {
			return needsMoreData
		}
		length = len(data)
	}
	text := bytes.TrimSpace(data[:length])
	if len(text) == 0 {
		return length
	}
	f.previous = text[len(text)-1]
	if len(bytes.Trim(text, "[]},: \t")) > 0 {
		f.lineHasText = true
	}
	messages := parseMessages(text)
	for _, message := range messages {
		f.visitor.Message(message)
	}
	if len(messages) > 0 {
		f.found++
	} else if isFragment(text) {
		f.Fragments.add(f.line)
	}
	return length
}

func (f *finder) object(data []byte, isComplete bool, depth int) int {
	if !mayBeJSONObject(data) {
		f.lineHasText = true // This is a brace in a line of text.
		return 1
	}
	extent := measure(data)
	object := data[:extent.length]
	mayContinue := !extent.isClosed && extent.length == len(data) && !isComplete
	switch {
	case mayContinue:
		return needsMoreData
	case extent.isClosed && extent.hasEventKey && f.visitEvent(object):
		f.found++
	case extent.isClosed && (!extent.hasEventKey || json.Valid(object)):
		// An object such as a pod's metadata has the key `annotations` too, but is not an event.
		f.searchWrapper(object, depth)
	case extent.hasEventKey:
		// The rest of the line is skipped, because a user of the cluster may have planted an event inside this one.
		f.Damaged.add(f.line)
		visitTruncated(f.visitor, data[:lineLength(data)])
		return lineLength(data)
	default:
		// A wrapper that is truncated or too large may still contain whole events, so the search goes on inside it.
		if extent.length < maxRecord {
			f.Damaged.add(f.line)
		}
		return 1
	}
	f.previous = '}'
	return extent.length
}

// mayBeJSONObject takes data that starts with an opening brace, and reports whether a key or the closing brace follows.
func mayBeJSONObject(data []byte) bool {
	rest := bytes.TrimLeft(data[1:], " \t\r\n")
	return len(rest) == 0 || rest[0] == '"' || rest[0] == '}'
}

func (f *finder) visitEvent(object []byte) (isEvent bool) {
	event, isEvent := decodeEvent(object)
	if isEvent {
		f.visitor.Event(event)
	}
	return isEvent
}

// searchWrapper searches an object that is not an event itself.
func (f *finder) searchWrapper(object []byte, depth int) {
	isRecord := f.previous != ':'
	before := f.records()
	f.searchWithin(object[1:len(object)-1], depth+1)
	if isRecord && f.records() == before {
		f.Unrelated.add(f.line)
	}
}

func (f *finder) quoted(data []byte, isComplete bool, depth int) int {
	f.lineHasText = true
	length, isClosed := stringLength(data)
	mayContinue := !isClosed && length == len(data) && !isComplete
	isTruncatedJSON := !isClosed && bytes.HasPrefix(data, []byte(`"{`))
	switch {
	case mayContinue:
		return needsMoreData
	case isTruncatedJSON:
		visitTruncated(f.visitor, data[:length])
		// If the string is inside an object, that object has been counted.
		if depth == 0 && f.previous != ':' {
			f.Damaged.add(f.line)
		}
		return length
	case !isClosed:
		return 1 // This is a lone quote in a line of text.
	}
	content := data[1 : length-1]
	mayHaveEvent := bytes.IndexByte(content, '{') >= 0
	mayHaveMessage := bytes.Contains(content, []byte("nodeward"))
	if mayHaveEvent || mayHaveMessage {
		var unescaped string
		if json.Unmarshal(data[:length], &unescaped) == nil {
			content = []byte(unescaped)
		}
		f.searchWithin(content, depth+1)
	}
	f.previous = '"'
	return length
}

// csvCells handles the rest of a CSV row, starting at a cell that contains JSON.
func (f *finder) csvCells(data []byte, isComplete bool, depth int) int {
	length := lineLength(data)
	if length == len(data) && !isComplete {
		return needsMoreData
	}
	cells, err := csv.NewReader(bytes.NewReader(data[:length])).Read()
	if err != nil {
		f.Damaged.add(f.line)
	}
	for _, cell := range cells {
		f.searchWithin([]byte(cell), depth+1)
	}
	return length
}
