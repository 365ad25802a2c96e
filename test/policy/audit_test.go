package policy

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// sendAndAudit sends a request that must be admitted, with a token from tokenNode. It returns what the policy has
// recorded about the request in the audit log.
func sendAndAudit(t *testing.T, account rig.Account, tokenNode, target string, w write) map[string]string {
	t.Helper()
	// The field manager is in the request's URL, so it identifies the event.
	w.Manager = rig.Name("write")
	require.NoError(t, w.send(t, podClient(t, account, tokenNode), target))
	var events []rig.AuditEvent
	rig.Await(t, "the audit log", func() error {
		events = cluster.AuditOf(t, w.Manager)
		if len(events) == 0 {
			return fmt.Errorf("the log has no event with the field manager %s", w.Manager)
		}
		return nil
	})
	return policyAnnotations(events[0])
}

// policyAnnotations returns the event's annotations that come from admission, by the last part of their keys.
func policyAnnotations(event rig.AuditEvent) map[string]string {
	annotations := map[string]string{}
	for key, value := range event.Annotations {
		isAboutAccess := strings.HasPrefix(key, "authentication.") || strings.HasPrefix(key, "authorization.")
		if !isAboutAccess && !strings.Contains(key, "latency") {
			annotations[path.Base(key)] = value
		}
	}
	return annotations
}

func TestAuditDeniesNothingAndLogsEachKey(t *testing.T) {
	tuner := rig.Account{Namespace: "tools", Name: "tuner"}
	release := cluster.Install(t, `
mode: policyOnly
driver: {action: audit}
agents:
  tuner: {serviceAccount: {namespace: tools, name: tuner}, action: audit, allow: {labels: [a]}}
  kured: {profile: kured, action: enforce}
`)
	node := cluster.NewNode(t, rig.Labels("gone"))
	otherNode := cluster.NewNode(t, nil)
	rig.Await(t, "the auditing policy", func() error {
		if len(sendAndAudit(t, tuner, node, node, mergePatch(`{}`))) == 0 {
			return errors.New("the last request was logged without annotations")
		}
		return nil
	})

	t.Run("a request that enforce would admit", func(t *testing.T) {
		require.Equal(t, map[string]string{
			"account":    tuner.Username(),
			"token-node": node,
			"target":     node,
			"operation":  "UPDATE",
			"labels":     "a",
			"agent":      "tuner",
			"allow":      "label a",
		}, sendAndAudit(t, tuner, node, node, mergePatch(`{"metadata":{"labels":{"a":"b"}}}`)))
	})

	t.Run("many changes to another Node", func(t *testing.T) {
		got := sendAndAudit(t, tuner, node, otherNode, mergePatch(`{
			"metadata":{"labels":{"a":"b"},"annotations":{"c":"d"},"finalizers":["example.com/e"]},
			"spec":{"unschedulable":true,"taints":[{"key":"f","effect":"NoSchedule"}]}}`))
		require.Contains(t, got["validation_failure"], "nodeward/own-node:")
		require.Subset(t, got, map[string]string{
			"token-node":    node,
			"target":        otherNode,
			"labels":        "a",
			"annotations":   "c",
			"finalizers":    "example.com/e",
			"add-taints":    "f",
			"remove-taints": "node.kubernetes.io/not-ready",
			"fields":        "spec.unschedulable",
			"refused": "annotation c,add taint f,remove taint node.kubernetes.io/not-ready," +
				"finalizer example.com/e,field spec.unschedulable",
		})
	})

	t.Run("a change to the status with an unbound token", func(t *testing.T) {
		w := mergePatch(`{"metadata":{"labels":{"gone":null,"new":""}},"status":{"conditions":[{"type":"G"}]}}`)
		w.Subresource = "status"
		got := sendAndAudit(t, tuner, "", node, w)
		require.Subset(t, got, map[string]string{"operation": "UPDATE status", "labels": "new,gone", "conditions": "G"})
		require.NotContains(t, got, "token-node")
	})

	t.Run("the driver", func(t *testing.T) {
		got := sendAndAudit(t, release.Driver, node, node, mergePatch(`{"metadata":{"labels":{"fluid.io/f-a":"no"}}}`))
		require.Contains(t, got["validation_failure"], "nodeward/label-value:")
	})

	t.Run("a request on which the CEL fails", func(t *testing.T) {
		// A create request has no old object to compare, and a delete request has no new one.
		absent := rig.Name("absent")
		require.Equal(t, absent, sendAndAudit(t, tuner, node, absent, write{Create: []byte(`{}`)})["target"])
		require.Equal(t, absent, sendAndAudit(t, tuner, node, absent, write{Verb: "delete"})["target"])

		// Comparing this many conditions exceeds the cost limit, as the request of an enforced agent shows.
		tooCostly := setConditions(t, rig.Keys("C", 1000), "")
		kured := podClient(t, accountOf(release, "kube-system/kured"), node)
		require.ErrorContains(t, tooCostly.send(t, kured, node), "cost limit exceeded")
		require.Equal(t, node, sendAndAudit(t, tuner, node, node, tooCostly)["target"])
	})

	t.Run("nodeward's own service account is still enforced", func(t *testing.T) {
		err := mergePatch(`{}`).send(t, podClient(t, release.Account, node), otherNode)
		requireVerdict(t, err, policy.OwnNode, "")
	})
}
