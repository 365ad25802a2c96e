package policy

import (
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// logged sends a write that must pass, and returns the policy's annotations of
// it in the audit log, by the last part of their keys.
func logged(t *testing.T, user rig.Account, bound, target string, w write) map[string]string {
	t.Helper()
	w.Manager = rig.Name("write")
	require.NoError(t, w.send(t, bearer(t, user, bound), target))
	rig.Until(t, "the audit log", func() bool { return len(cluster.AuditOf(t, w.Manager)) > 0 })
	return ownAnnotations(cluster.AuditOf(t, w.Manager)[0])
}

func ownAnnotations(event rig.AuditEvent) map[string]string {
	annotations := map[string]string{}
	for key, value := range event.Annotations {
		if !strings.HasPrefix(key, "authentication.") && !strings.HasPrefix(key, "authorization.") && !strings.Contains(key, "latency") {
			annotations[path.Base(key)] = value
		}
	}
	return annotations
}

func merge(patch string) write { return write{Merge: json.RawMessage(patch)} }

func TestAuditDeniesNothingAndLogsEachKey(t *testing.T) {
	tuner := rig.Account{Namespace: "tools", Name: "tuner"}
	release := cluster.Install(t, `
mode: policyOnly
driver: {action: audit}
agents:
  tuner: {serviceAccount: {namespace: tools, name: tuner}, action: audit, allow: {labels: [a]}}
  kured: {profile: kured, action: enforce}
`)
	node, other := cluster.NewNode(t, rig.Labels("gone")), cluster.NewNode(t, nil)
	rig.Until(t, "the auditing policy", func() bool { return len(logged(t, tuner, node, node, merge(`{}`))) > 0 })

	require.Equal(t, map[string]string{"account": tuner.Username(), "token-node": node, "target": node, "operation": "UPDATE", "labels": "a", "agent": "tuner", "allow": "label a"},
		logged(t, tuner, node, node, merge(`{"metadata":{"labels":{"a":"b"}}}`)), "a write that would pass")

	got := logged(t, tuner, node, other, merge(`{"metadata":{"labels":{"a":"b"},"annotations":{"c":"d"},"finalizers":["example.com/e"]},
		"spec":{"unschedulable":true,"taints":[{"key":"f","effect":"NoSchedule"}]}}`))
	require.Contains(t, got["validation_failure"], "nodeward/own-node:")
	require.Subset(t, got, map[string]string{
		"token-node": node, "target": other, "labels": "a", "annotations": "c", "finalizers": "example.com/e",
		"add-taints": "f", "remove-taints": "node.kubernetes.io/not-ready", "fields": "spec.unschedulable",
		"refused": "annotation c,add taint f,remove taint node.kubernetes.io/not-ready,finalizer example.com/e,field spec.unschedulable",
	})

	got = logged(t, tuner, "", node, write{Subresource: "status", Merge: []byte(`{"metadata":{"labels":{"gone":null,"new":""}},"status":{"conditions":[{"type":"G"}]}}`)})
	require.Subset(t, got, map[string]string{"operation": "UPDATE status", "labels": "new,gone", "conditions": "G"})
	require.NotContains(t, got, "token-node")

	got = logged(t, release.Driver, node, node, merge(`{"metadata":{"labels":{"fluid.io/f-a":"no"}}}`))
	require.Contains(t, got["validation_failure"], "nodeward/label-value:")

	t.Run("not even on an error", func(t *testing.T) {
		// There is no old object to compare, and then no new one.
		absent := rig.Name("absent")
		require.Equal(t, absent, logged(t, tuner, node, absent, write{Create: []byte(`{}`)})["target"])
		require.Equal(t, absent, logged(t, tuner, node, absent, write{Verb: "delete"})["target"])
		// Comparing these passes the cost limit.
		many := `{"type":"` + strings.Join(rig.Keys("C", 1000), `"},{"type":"`) + `"}`
		tooCostly := write{Subresource: "status", Merge: fmt.Appendf(nil, `{"status":{"conditions":[%s]}}`, many)}
		require.ErrorContains(t, tooCostly.send(t, bearer(t, account(release, "kube-system/kured"), node), node), "cost limit exceeded")
		require.Equal(t, node, logged(t, tuner, node, node, tooCostly)["target"])
	})

	requireVerdict(t, merge(`{}`).send(t, bearer(t, release.Account, node), other), policy.OwnNode, "")
}
