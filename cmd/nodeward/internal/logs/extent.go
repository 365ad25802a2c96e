package logs

import "bytes"

// maxNesting is far more than any event has. Without it, each of many truncated records would be measured to the
// end of the data.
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
func measure(data []byte) (e extent) {
	var (
		depth       int
		previous    byte
		isFirstLine = true
	)
	for ; e.length < len(data); e.length++ {
		switch data[e.length] {
		case ' ', '\t':
			continue
		case '\n', '\r':
			if isFirstLine && previous != '{' && previous != '[' && previous != ',' {
				return e
			}
			isFirstLine = false
		case '"':
			length, isClosed := stringLength(data[e.length:])
			if !isClosed {
				e.length += length
				return e
			}
			isTopLevelKey := depth == 1 && previous != ':'
			if isTopLevelKey && isEventKey(data[e.length+1:e.length+length-1]) {
				e.hasEventKey = true
			}
			e.length += length - 1
		case '{':
			depth++
			if depth > maxNesting {
				return e
			}
		case '}':
			depth--
			if depth == 0 {
				e.length++
				e.isClosed = true
				return e
			}
		}
		previous = data[e.length]
	}
	return e
}

// isEventKey knows the keys of the API server's events, of AKS's tables, and of GKE's log entries.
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
			if i+1 < len(data) && data[i+1] != '\n' && data[i+1] != '\r' {
				i++
			}
		}
	}
	return len(data), false
}

func lineLength(data []byte) int {
	if end := bytes.IndexAny(data, "\r\n"); end >= 0 {
		return end
	}
	return len(data)
}
