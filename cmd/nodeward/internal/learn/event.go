package learn

import (
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
)

// record is an audit Event, or what a cloud turns one into.
type record struct {
	RequestReceivedTimestamp string
	Annotations              maybeQuoted[map[string]string]
	ResponseStatus           maybeQuoted[status]
	Verb, RequestURI         string
	User                     maybeQuoted[struct{ Username string }]
	ObjectRef                maybeQuoted[struct{ APIGroup, Resource, Subresource string }]

	// The other columns of the table AKSAudit are the Event's.
	RequestReceivedTime string
	// GKE has the annotations as labels.
	ProtoPayload *struct{ Status status }
	Labels       map[string]string
	Timestamp    string
}

type status struct {
	Code    int
	Message string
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
	// user has written the resource, or been refused with the answer. Neither is set for a dry run.
	user, answer string
	resource     chart.Resource
}

var ruleName = regexp.MustCompile(`nodeward/([a-z-]+):`)

// decode returns false if the JSON is no event.
func decode(data []byte) (e event, isEvent bool) {
	var r record
	// A field of another type is left empty.
	if _, damaged := errors.AsType[*json.SyntaxError](json.Unmarshal(data, &r)); damaged {
		return e, false
	}
	received, annotations, answer := cmp.Or(r.RequestReceivedTimestamp, r.RequestReceivedTime), r.Annotations.value, r.ResponseStatus.value
	e.failed = answer.Code >= 300
	if r.ProtoPayload != nil {
		received, annotations, answer = r.Timestamp, r.Labels, r.ProtoPayload.Status
		e.failed = answer.Code != 0
	}
	e.time, _ = time.Parse(time.RFC3339, received) // Without a time, it does not count towards the span.
	e.notes = policyNotes(annotations)
	failure := annotations["validation.policy.admission.k8s.io/validation_failure"]
	if rule := ruleName.FindStringSubmatch(failure); rule != nil {
		e.deniedBy = rule[1]
	}
	// No key that could be learned allows that.
	if strings.Contains(failure, "may not reorder spec.taints") {
		e.deniedBy = "spec, on the order of taints,"
	}
	isWrite := slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, r.Verb)
	switch o := r.ObjectRef.value; {
	case strings.Contains(r.RequestURI, "dryRun="):
	case e.failed:
		e.user, e.answer = r.User.value.Username, answer.Message
	// The stage RequestReceived has no code.
	case isWrite && answer.Code != 0:
		e.user, e.resource = r.User.value.Username, chart.Resource{Group: o.APIGroup, Name: o.Resource, Subresource: o.Subresource}
	}
	return e, received != "" || e.notes != nil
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
