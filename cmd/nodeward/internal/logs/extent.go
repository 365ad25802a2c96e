package logs

import "bytes"

// maxNesting is far more levels than any event has. Without this limit, each of many truncated records would be
// measured to the end of the data.
const maxNesting = 500

// extent is how far a JSON object goes, whether or not it is valid.
type extent struct {
	length   int
	isClosed bool
	// hasEventKey is true if the object has one of an audit event's keys at its top level.
	hasEventKey bool
}

// measure takes data that starts with an opening brace. An object that is not closed ends with the data, or at a
// line break where no JSON printer would have put one.
func measure(data []byte) extent {
	m := measurer{isFirstLine: true}
	for m.length < len(data) {
		if hasEnded := m.step(data[m.length:]); hasEnded {
			break
		}
	}
	return m.extent
}

// measurer is the state of measure.
type measurer struct {
	extent
	depth       int
	isFirstLine bool
	// previous is the last byte that was neither a space nor a tab.
	previous byte
}

// step measures the byte or the string at the start of the rest of the data.
func (m *measurer) step(rest []byte) (hasEnded bool) {
	switch rest[0] {
	case ' ', '\t':
		m.length++
		return false
	case '"':
		return m.stepOverString(rest)
	case '\n', '\r':
		// A printer that indents JSON ends the first line after an opening bracket or a comma.
		mayBeIndented := m.previous == '{' || m.previous == '[' || m.previous == ','
		if m.isFirstLine && !mayBeIndented {
			return true
		}
		m.isFirstLine = false
	case '{':
		m.depth++
		if m.depth > maxNesting {
			return true
		}
	case '}':
		m.depth--
		m.isClosed = m.depth == 0
	}
	m.previous = rest[0]
	m.length++
	return m.isClosed
}

func (m *measurer) stepOverString(rest []byte) (hasEnded bool) {
	length, isClosed := stringLength(rest)
	m.length += length
	if !isClosed {
		return true
	}
	isTopLevelKey := m.depth == 1 && m.previous != ':'
	if isTopLevelKey && isEventKey(rest[1:length-1]) {
		m.hasEventKey = true
	}
	m.previous = '"'
	return false
}

// isEventKey reports whether the key marks an event of the API server, a row of AKS's tables, or a log entry of GKE.
func isEventKey(key []byte) bool {
	switch string(key) {
	case "auditID", "requestReceivedTimestamp", "annotations", "AuditId", "RequestReceivedTime", "protoPayload":
		return true
	}
	return false
}

// stringLength takes data that starts with a quote. A string that is not closed ends with its line.
func stringLength(data []byte) (length int, isClosed bool) {
	for i := 1; i < len(data); i++ {
		switch data[i] {
		case '"':
			return i + 1, true
		case '\n', '\r':
			return i, false
		case '\\':
			if i+1 < len(data) && !isLineBreak(data[i+1]) {
				i++ // The next byte is escaped, so it cannot close the string.
			}
		}
	}
	return len(data), false
}

func isLineBreak(b byte) bool { return b == '\n' || b == '\r' }

func lineLength(data []byte) int {
	if end := bytes.IndexAny(data, "\r\n"); end >= 0 {
		return end
	}
	return len(data)
}
