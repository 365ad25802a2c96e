package logs

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/internal/policy"
)

// Event is what the audit log says about one request.
type Event struct {
	// Time is zero if the log does not give it in RFC 3339.
	Time     time.Time
	Username string
	Failed   bool
	IsDryRun bool
	// Written is the resource that a successful create, update, patch or delete request has changed.
	Written chart.Resource
	// Denials are the messages of nodeward's policies in the response to a failed request.
	Denials []Message
	// Audit is nil unless one of nodeward's auditing policies has matched the request.
	Audit *Audit
}

// Audit is what an auditing policy has recorded in the event's annotations. The files audit.yaml and
// object-audit.yaml in the chart's files/policy define those annotations.
type Audit struct {
	Username string
	// TokenNode is the node that the token is bound to, and Target is the name of the object.
	TokenNode, Target string
	// Operation is the admission operation and any subresource, such as "UPDATE status".
	Operation string
	// FailedRule is the first rule that would have denied the request.
	FailedRule string

	// Resource is empty for a Node. HasEntry is true if the agent's `objects` has an entry for the resource.
	Resource string
	HasEntry bool

	// The other fields are about a Node. Changes are as the policy describes them, such as "label example.com/a".
	Changes []string
	// Refused are the changes that the installed values and profile do not allow.
	Refused []string
	// Reserved are the changes to the driver's labels, and to the labels that pools select on.
	Reserved []string
	// IsTruncated is true if the API server has shortened one of those lists.
	IsTruncated         bool
	ReordersTaints      bool
	UsesServerSideApply bool
	Entry               Entry
}

// Entry is how the installed values listed a service account when it made a request.
type Entry struct {
	// Key is the key in `agents`. It is empty for the driver, and for an unlisted service account.
	Key, Profile string
	// Allow is the entry's own `allow`, in the same form as Audit.Changes.
	Allow                []string
	IsDriver, IsUnlisted bool
}

// record is an audit event, or what a cloud provider turns one into.
type record struct {
	RequestReceivedTimestamp string
	Annotations              maybeQuoted[map[string]string]
	ResponseStatus           maybeQuoted[status]
	Verb, RequestURI         string
	User                     maybeQuoted[struct{ Username string }]
	ObjectRef                maybeQuoted[struct{ APIGroup, Resource, Subresource string }]

	// AKS's tables have this column for the time. Their other columns are named like the fields above.
	RequestReceivedTime string

	// GKE's log entries have these fields instead, with the annotations as labels.
	ProtoPayload *struct{ Status status }
	Labels       map[string]string
	Timestamp    string
}

type status struct {
	Code    int
	Message string
}

// maybeQuoted is a JSON object that an export may have turned into a string of JSON.
type maybeQuoted[T any] struct{ value T }

func (m *maybeQuoted[T]) UnmarshalJSON(data []byte) error {
	var text string
	if data[0] == '"' && json.Unmarshal(data, &text) == nil {
		data = []byte(text)
	}
	_ = json.Unmarshal(data, &m.value) // Another kind of log may have a different field with the same name.
	return nil
}

// decodeEvent returns false if the JSON is not an audit event.
func decodeEvent(data []byte) (e Event, isEvent bool) {
	var r record
	// Any other error means that a field has an unexpected type. That field is left empty.
	if _, isDamaged := errors.AsType[*json.SyntaxError](json.Unmarshal(data, &r)); isDamaged {
		return e, false
	}
	received := cmp.Or(r.RequestReceivedTimestamp, r.RequestReceivedTime)
	annotations := r.Annotations.value
	response := r.ResponseStatus.value
	e.Failed = response.Code >= http.StatusMultipleChoices
	if isFromGKE := r.ProtoPayload != nil; isFromGKE {
		received = r.Timestamp
		annotations = r.Labels
		response = r.ProtoPayload.Status
		e.Failed = response.Code != 0 // This is a gRPC code.
	}

	e.Time, _ = time.Parse(time.RFC3339, received)
	e.Username = r.User.value.Username
	recorded := policyAnnotations(annotations)
	e.IsDryRun = recorded["dry-run"] != "" || strings.Contains(r.RequestURI, "dryRun=")
	if recorded != nil {
		e.Audit = auditOf(recorded, annotations["validation.policy.admission.k8s.io/validation_failure"])
	}
	isWrite := slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, r.Verb)
	hasResponse := response.Code != 0 // An event of the stage RequestReceived has none.
	if e.Failed {
		e.Denials = parseMessages([]byte(response.Message))
	} else if isWrite && hasResponse {
		object := r.ObjectRef.value
		e.Written = chart.Resource{Group: object.APIGroup, Name: object.Resource, Subresource: object.Subresource}
	}
	return e, received != "" || e.Audit != nil
}

// policyAnnotations returns the annotations of an auditing policy, without the policy's name in their keys. If two
// releases audit the service account, it takes the policy whose name sorts first. If there is none, it returns nil.
func policyAnnotations(all map[string]string) map[string]string {
	// Every auditing policy records the annotation POLICY/account.
	var accountKeys []string
	for key := range all {
		if strings.HasSuffix(key, "-audit/account") {
			accountKeys = append(accountKeys, key)
		}
	}
	if len(accountKeys) == 0 {
		return nil
	}
	prefix := strings.TrimSuffix(slices.Min(accountKeys), "account")
	recorded := map[string]string{}
	for key, value := range all {
		if name, isOfPolicy := strings.CutPrefix(key, prefix); isOfPolicy {
			recorded[name] = value
		}
	}
	return recorded
}

// maxAnnotation is the length at which the API server truncates an audit annotation.
const maxAnnotation = 10 << 10

// auditOf takes the result of policyAnnotations, and the API server's annotation about the first rule that failed.
func auditOf(recorded map[string]string, firstFailure string) *Audit {
	a := &Audit{
		Username:            recorded["account"],
		TokenNode:           recorded["token-node"],
		Target:              recorded["target"],
		Operation:           recorded["operation"],
		FailedRule:          string(policy.RuleIn(firstFailure)),
		Resource:            recorded["resource"],
		HasEntry:            recorded["entry"] != "",
		Refused:             splitList(recorded["refused"]),
		Reserved:            splitList(recorded["reserved"]),
		ReordersTaints:      strings.Contains(firstFailure, "may not reorder spec.taints"),
		UsesServerSideApply: recorded["server-side-apply"] != "",
		Entry: Entry{
			Key:        recorded["agent"],
			Profile:    recorded["profile"],
			Allow:      splitList(recorded["allow"]),
			IsDriver:   recorded["driver"] != "",
			IsUnlisted: recorded["unlisted"] != "",
		},
	}
	for _, list := range chart.AuditedLists() {
		for _, key := range splitList(recorded[list.AuditKey]) {
			a.Changes = append(a.Changes, list.Change(key))
		}
	}
	for name, value := range recorded {
		// The annotation `allow` describes the values. It may be long without hiding anything about the request.
		if name != "allow" && len(value) >= maxAnnotation {
			a.IsTruncated = true
		}
	}
	return a
}

func splitList(annotation string) []string {
	return strings.FieldsFunc(annotation, func(r rune) bool { return r == ',' })
}
