package rig

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/nodeward/nodeward/internal/policy"
)

// AuditEvent is a request that a service account made.
type AuditEvent struct {
	AuditID, Verb, RequestURI, UserAgent string

	RequestReceivedTimestamp time.Time
	User                     authenticationv1.UserInfo
	ObjectRef                struct{ Resource, Name string }
	ResponseStatus           struct{ Code int }
	Annotations              map[string]string
}

// AuditLog returns the path of the API server's audit log.
func (c *Cluster) AuditLog() string {
	return filepath.Join(c.Dir, "audit.log")
}

// Audit returns each request that was made with a token bound to the node.
// If node is empty, a token bound to any node counts.
func (c *Cluster) Audit(t T, node string) []AuditEvent {
	return slices.DeleteFunc(c.AuditOf(t, node), func(event AuditEvent) bool {
		tokenNodes := event.User.Extra[policy.NodeNameExtra]
		if node == "" {
			return len(tokenNodes) == 0
		}
		return !slices.Contains(tokenNodes, node)
	})
}

// AuditOf returns each request whose line in the audit log contains the text.
func (c *Cluster) AuditOf(t T, text string) []AuditEvent {
	var events []AuditEvent
	seen := map[string]bool{}
	for line := range bytes.Lines(Must(os.ReadFile(c.AuditLog()))(t)) {
		isComplete := bytes.HasSuffix(line, []byte("\n"))
		if !isComplete || !bytes.Contains(line, []byte(text)) {
			continue
		}
		var event AuditEvent
		require.NoError(t, json.Unmarshal(line, &event))
		// A watch is logged at several stages.
		if !seen[event.AuditID] {
			seen[event.AuditID] = true
			events = append(events, event)
		}
	}
	return events
}
