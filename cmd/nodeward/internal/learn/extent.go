package learn

import "bytes"

// maxNesting is far more than any event has.
const maxNesting = 500

// extent is how far a JSON object goes. A decoder would stop for good at the first damaged record.
type extent struct {
	length int
	closed bool
	// likeEvent is set if the object itself has a key of an audit event's.
	likeEvent bool
}

// measure takes data that starts with a brace. An object that is not closed ends with the
// data, or with a line that no printer of JSON would have ended there.
func measure(data []byte) (e extent) {
	depth, firstLine, previous := 0, true, byte(0)
	for ; e.length < len(data); e.length++ {
		switch c := data[e.length]; c {
		case ' ', '\t':
			continue
		case '\n', '\r':
			if firstLine && previous != '{' && previous != '[' && previous != ',' {
				return e
			}
			firstLine = false
		case '"':
			length, closed := stringLength(data[e.length:])
			if !closed {
				e.length += length
				return e
			}
			e.likeEvent = e.likeEvent || depth == 1 && previous != ':' && isEventKey(data[e.length+1:e.length+length-1])
			e.length += length - 1
		case '{':
			// Otherwise each of many cut records would be measured to the end of the data.
			if depth++; depth > maxNesting {
				return e
			}
		case '}':
			if depth--; depth == 0 {
				e.length, e.closed = e.length+1, true
				return e
			}
		}
		previous = data[e.length]
	}
	return e
}

// isEventKey knows the API server's form, AKS's table and GKE's entries.
func isEventKey(key []byte) bool {
	switch string(key) {
	case "auditID", "requestReceivedTimestamp", "annotations", "AuditId", "RequestReceivedTime", "protoPayload":
		return true
	}
	return false
}

// stringLength takes data that starts with a quote. A string that is not closed ends with its line.
func stringLength(data []byte) (length int, closed bool) {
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
