package learn

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
)

// record is an audit Event, or what a cloud's log wraps one in or turns one into.
type record struct {
	RequestReceivedTimestamp string
	Annotations              maybeQuoted[map[string]string]
	ResponseStatus           maybeQuoted[struct{ Code int }]
	Verb, RequestURI         string
	User                     maybeQuoted[struct{ Username string }]
	ObjectRef                maybeQuoted[struct{ APIGroup, Resource, Subresource string }]

	// EKS: CloudWatch's events, and the results of its queries.
	Message      string
	QueryMessage string `json:"@message"`
	// AKS: diagnostic logs, and the tables AzureDiagnostics and AKSAudit, whose other columns are the Event's.
	Properties          maybeQuoted[struct{ Log string }]
	LogColumn           string `json:"log_s"`
	RequestReceivedTime string
	// GKE has the annotations as labels.
	ProtoPayload *struct{ Status struct{ Code int } }
	Labels       map[string]string
	Timestamp    string

	// The lists of listKeys.
	Items, Events, LogEvents, Records, Entries json.RawMessage
}

// maybeQuoted is an object that an export may have turned into a string.
type maybeQuoted[T any] struct{ value T }

func (m *maybeQuoted[T]) UnmarshalJSON(data []byte) error {
	var text string
	if data[0] == '"' && json.Unmarshal(data, &text) == nil {
		data = []byte(text)
	}
	_ = json.Unmarshal(data, &m.value) // Another log's field of the same name says nothing.
	return nil
}

// event is what the audit log says of one request.
type event struct {
	time   time.Time
	failed bool
	// notes are the auditing policy's annotations, without its name. They are nil if it has none.
	notes map[string]string
	// deniedBy is the first rule that would have denied it.
	deniedBy string
	// user has written the resource, where the event itself says so.
	user     string
	resource chart.Resource
}

var ruleName = regexp.MustCompile(`nodeward/([a-z-]+):`)

// maxWrappers is how deep an Event may lie: in a list, in a wrapper, and in a log shipper's.
const maxWrappers = 3

// decode passes each Event in the record to visit, and reports whether the record is JSON.
func decode(data []byte, depth int, visit func(event)) bool {
	var r record
	// A field of another type, such as CloudWatch's timestamp, is left empty.
	if _, damaged := errors.AsType[*json.SyntaxError](json.Unmarshal(data, &r)); damaged {
		return false
	}
	if depth < maxWrappers {
		inner := func(data []byte) bool { return decode(data, depth+1, visit) }
		if wrapped := cmp.Or(r.Message, r.QueryMessage, r.Properties.value.Log, r.LogColumn); strings.HasPrefix(wrapped, "{") {
			return inner([]byte(wrapped))
		}
		for _, list := range []json.RawMessage{r.Items, r.Events, r.LogEvents, r.Records, r.Entries} {
			if list != nil {
				return readValues(bytes.NewReader(list), inner) == nil
			}
		}
	}
	received, annotations, failed := cmp.Or(r.RequestReceivedTimestamp, r.RequestReceivedTime), r.Annotations.value, r.ResponseStatus.value.Code >= 300
	if r.ProtoPayload != nil {
		received, annotations, failed = r.Timestamp, r.Labels, r.ProtoPayload.Status.Code != 0
	}
	if notes := policyNotes(annotations); received != "" || notes != nil {
		at, _ := time.Parse(time.RFC3339, received) // Without a time, it does not count towards the span.
		e := event{time: at, failed: failed, notes: notes}
		if rule := ruleName.FindStringSubmatch(annotations["validation.policy.admission.k8s.io/validation_failure"]); rule != nil {
			e.deniedBy = rule[1]
		}
		// The stage RequestReceived has no code.
		isWrite := slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, r.Verb) && !strings.Contains(r.RequestURI, "dryRun=")
		if o := r.ObjectRef.value; isWrite && !failed && r.ResponseStatus.value.Code != 0 {
			e.user, e.resource = r.User.value.Username, chart.Resource{Group: o.APIGroup, Name: o.Resource, Subresource: o.Subresource}
		}
		visit(e)
	}
	return true
}

func policyNotes(annotations map[string]string) (notes map[string]string) {
	// If two releases audit the account, the first by name is read.
	var prefix string
	for key := range annotations {
		if strings.HasSuffix(key, "-audit/account") && (prefix == "" || key < prefix) {
			prefix, notes = strings.TrimSuffix(key, "account"), map[string]string{}
		}
	}
	for key, value := range annotations {
		if name, own := strings.CutPrefix(key, prefix); own && notes != nil {
			notes[name] = value
		}
	}
	return notes
}
