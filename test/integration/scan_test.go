package integration

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

type scanned struct {
	Namespace, Name, Reach, Accepted, Nodes, Profile string
	Shared                                           bool
	Workloads                                        []struct{ Kind, Name string }
	NodeWrites, NotAccepted                          []string
	Rights                                           []scannedRight
}

type scannedRight struct {
	Cause, Reach, APIGroup, Namespace string
	Verbs, Resources, ResourceNames   []string
	Accepted                          bool
	Cure                              string
	Fix                               struct{ Helm []string }
}

// scan returns the accounts in their order, but for the cluster's own controllers.
func (s site) scan(t *testing.T, stdin string, args ...string) []scanned {
	out, err := s.nodeward(stdin, append([]string{"scan", "-o", "json"}, args...)...)
	var report struct{ Accounts []scanned }
	require.NoError(t, json.Unmarshal([]byte(out), &report), err)
	return slices.DeleteFunc(report.Accounts, func(a scanned) bool { return a.Namespace == metav1.NamespaceSystem && len(a.Workloads) == 0 })
}

func find(t *testing.T, accounts []scanned, who rig.Account) scanned {
	i := slices.IndexFunc(accounts, func(a scanned) bool { return a.Namespace == who.Namespace && a.Name == who.Name })
	require.GreaterOrEqual(t, i, 0, who)
	return accounts[i]
}

func (s site) states(t *testing.T, args ...string) (states []string) {
	for _, a := range s.scan(t, "", args...) {
		states = append(states, strings.TrimSpace(fmt.Sprint(a.Name, " ", a.Nodes, " ", a.Profile)))
	}
	return states
}

func TestScanToEnforcement(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	reader := s.reader(t)
	s.CreateNamespace(t, s.Name)
	s.installDriver(t, "csi.useNodeAuthorization=false")
	account := func(name string) rig.Account { return rig.Account{Namespace: s.Name, Name: name} }
	for _, name := range []string{"reboots", "tuner", "shared", "controller"} {
		s.CreateAccount(t, account(name))
		s.Grant(t, account(name), []string{"nodes", "nodes/status"}, "patch")
	}
	s.Kubectl(t, workload("DaemonSet", "a", account("reboots"), "mirror.example.com:5000/ghcr/kubereboot/kured:1.20@sha256:00")+
		workload("DaemonSet", "b", account("tuner"), "example.com/tuner")+workload("DaemonSet", "c", account("logs"), "example.com/logs")+
		workload("DaemonSet", "d", account("shared"), "example.com/d")+workload("Deployment", "e", account("shared"), "example.com/e")+
		workload("Deployment", "f", account("controller"), "example.com/f"), "create", "-f", "-")

	require.Equal(t, []string{
		"fluid-csi unconfined", "reboots unconfined kured", "shared unconfined", "tuner unconfined own-node", "logs none", "controller unconfined",
	}, s.states(t, reader))
	require.True(t, s.scan(t, "", reader)[2].Shared)
	_, err := s.nodeward("", "scan", reader)
	require.ErrorContains(t, err, "the scan failed for 4 service accounts")
	require.Equal(t, s.states(t), s.states(t, "-f", writeFile(t, s.Kubectl(t, "", "get", "-A", "-o", "yaml", "daemonsets,deployments,clusterroles,clusterrolebindings,roles,rolebindings"))))

	s.Upgrade(t, rig.Must(s.nodeward("", "scan", "-o", "values", reader))(t))
	require.Equal(t, []string{"fluid-csi audit", "reboots audit kured", "shared audit", "tuner audit", "logs none", "controller unconfined"}, s.states(t, reader))
	_, err = s.nodeward("", "scan", "--fail-on", "cluster", reader)
	require.ErrorContains(t, err, "the scan failed for 4 service accounts", "audit confines nothing")

	other := s.NewNode(t, nil)
	patch := func(who, node, body string, subresource ...string) error {
		_, err := rig.Client(t, s.WithToken(s.Token(t, account(who), s.node))).CoreV1().Nodes().Patch(t.Context(), node, types.StrategicMergePatchType, []byte(body), metav1.PatchOptions{}, subresource...)
		return err
	}
	rig.Until(t, "the auditing policy", func() bool {
		require.NoError(t, patch("shared", other, `{"metadata":{"labels":{"elsewhere":"1"}}}`))
		return len(s.AuditOf(t, "nodeward-audit/account")) > 0
	})
	work := func(value string) {
		require.NoError(t, patch("tuner", s.node, fmt.Sprintf(`{"metadata":{"labels":{"example.com/a":%q,"example.com/b":%[1]q,"no":%[1]q}}}`, value)))
		require.NoError(t, patch("tuner", s.node, fmt.Sprintf(`{"status":{"conditions":[{"type":"Tuned","reason":%q}]}}`, value), "status"))
		require.NoError(t, patch("reboots", s.node, fmt.Sprintf(`{"metadata":{"annotations":{"weave.works/kured-reboot-in-progress":%q,"extra":%[1]q}},"spec":{"unschedulable":true}}`, value)))
	}
	work("1")
	require.NoError(t, patch("tuner", s.node, `{"metadata":{"labels":{"node-role.kubernetes.io/x":"1","fluid.io/f-x":"true"}},"status":{"conditions":[{"type":"*"},{"type":"x\"\n  evil: {"}]}}`, "status"))
	require.NoError(t, patch("tuner", other, `{"metadata":{"labels":{"last-write":"1"}}}`))
	rig.Until(t, "the audit log", func() bool { return len(s.AuditOf(t, "last-write")) > 0 })

	drafted := rig.Must(s.nodeward(string(rig.Must(os.ReadFile(s.AuditLog()))(t)), "learn"))(t)
	require.YAMLEq(t, `
agents:
  nodeward_reboots: {profile: kured, serviceAccount: {namespace: nodeward, name: reboots}, action: audit, allow: {annotations: [extra]}}
  nodeward_tuner:
    {serviceAccount: {namespace: nodeward, name: tuner}, action: audit, allow: {labels: [example.com/a, example.com/b, "no"], conditions: [Tuned]}}
`, drafted)
	for _, want := range []string{"The log has ", "example.com/* covers 2", "a write to another Node", "label node-role.kubernetes.io/x, which is reserved", "label fluid.io/f-x, which is reserved", "nodeward/shared changed nothing"} {
		require.Contains(t, drafted, want)
	}

	s.Upgrade(t, strings.ReplaceAll(drafted, "action: audit", "action: enforce"), "--reuse-values")
	require.Contains(t, s.await(t, "--policy"), "pass agents These agents are restricted to their own node: nodeward/reboots, nodeward/tuner")
	require.Equal(t, []string{"fluid-csi audit", "shared audit", "reboots confined kured", "tuner confined", "logs none", "controller unconfined"}, s.states(t, reader))
	work("2")
	requireDenied(t, patch("tuner", s.node, `{"metadata":{"labels":{"example.com/c":"1"}}}`), policy.LabelKey)
	requireDenied(t, patch("tuner", other, `{"metadata":{"labels":{"example.com/a":"1"}}}`), policy.OwnNode)

	s.SetActions(t, admissionv1.Warn)
	require.Subset(t, s.states(t, reader), []string{"reboots unconfined kured", "tuner unconfined"})
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "input")
	rig.Replace(t, path, []byte(text))
	return path
}

// The API server's authorizer is the reference, for random roles and for its own.
func TestScanCountsRightsAsKubernetesDoes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.StartController(t, "clusterrole-aggregation")
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	var manifests string
	var accounts []rig.Account
	add := func(name, kind, subject, role string) {
		who := rig.Account{Namespace: name, Name: "agent"}
		s.CreateNamespace(t, name)
		accounts, manifests = append(accounts, who), manifests+workload("DaemonSet", "agent", who, "none")+fmt.Sprintf(`---
apiVersion: rbac.authorization.k8s.io/v1
kind: %s
metadata: {name: %s, namespace: %[2]s}
roleRef: {kind: ClusterRole, name: %[4]q}
subjects: [%[3]s]
`, kind, name, strings.ReplaceAll(subject, "NS", name), role)
	}
	const direct = "{kind: ServiceAccount, namespace: NS, name: agent}"
	for _, name := range rig.Keys("random", 24) {
		var rules []string
		for range 4 {
			rules = append(rules, fmt.Sprintf("{apiGroups: [%q], resources: [%q, %q], verbs: [%q, %q], resourceNames: [%s]}", pick("", "", "*", "apps"),
				pick("nodes", "*", "*/status", "*/proxy", "nodes/*", "pods", "pods/*"), pick("secrets", "daemonsets", "pods/exec", "serviceaccounts/token", "users"),
				pick("*", "get", "patch", "create"), pick("list", "impersonate", "deletecollection", "update"), pick("", "", "x")))
		}
		manifests += fmt.Sprintf(`---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %s, labels: {part: %[1]s}}
rules: [%s]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s-sum}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {part: %[1]s}}]}
`, name, strings.Join(rules, ", "))
		add(name, pick("ClusterRoleBinding", "ClusterRoleBinding", "RoleBinding"),
			pick(direct, "{kind: Group, name: 'system:serviceaccounts:NS'}", "{kind: User, name: 'system:serviceaccount:NS:agent'}"), name+pick("", "-sum"))
	}
	var builtin map[string][]rbacv1.PolicyRule
	require.NoError(t, yaml.Unmarshal(rig.Must(os.ReadFile(rig.Root(t, "cmd/nodeward/internal/rbac/builtin.yaml")))(t), &builtin))
	for role := range builtin {
		add(strings.TrimPrefix(role, "system:"), "ClusterRoleBinding", direct, role)
	}
	s.Kubectl(t, strings.ReplaceAll(manifests, "metadata: {name: cluster-admin,", "metadata: {name: root,"), "create", "-f", "-")
	rig.Until(t, "aggregation", func() bool {
		return !slices.ContainsFunc(rig.Must(s.RbacV1().ClusterRoles().List(t.Context(), metav1.ListOptions{}))(t).Items, func(r rbacv1.ClusterRole) bool {
			return r.AggregationRule != nil && len(r.Rules) == 0
		})
	})
	live := s.scan(t, "")
	require.Equal(t, live, s.scan(t, manifests, "-f", "-"), "manifests give what the cluster does")
	require.Len(t, live, len(accounts))

	allowed := 0
	for _, a := range live {
		who := rig.Account{Namespace: a.Namespace, Name: a.Name}
		for _, request := range []string{
			"patch nodes", "update nodes/status", "create nodes", "deletecollection nodes", "get nodes/proxy", "impersonate users",
			"get secrets ns", "create pods ns", "patch pods ns", "get pods/exec ns", "create pods/eviction ns", "update leases ns coordination.k8s.io", "create daemonsets ns apps",
		} {
			fields := append(strings.Fields(request), "", "")
			asked := authorizationv1.ResourceAttributes{Verb: fields[0], Group: fields[3], Namespace: strings.ReplaceAll(fields[2], "ns", a.Namespace), Name: "x"}
			asked.Resource, asked.Subresource, _ = strings.Cut(fields[1], "/")
			if asked.Verb == "deletecollection" {
				asked.Name = ""
			}
			want := rig.Must(s.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User: who.Username(), Groups: []string{"system:serviceaccounts:" + a.Namespace}, ResourceAttributes: &asked,
			}}, metav1.CreateOptions{}))(t).Status.Allowed
			require.Equal(t, want, slices.Contains(a.NodeWrites, request) || slices.ContainsFunc(a.Rights, func(r scannedRight) bool {
				return r.APIGroup == asked.Group && slices.Contains(r.Verbs, asked.Verb) && slices.Contains(r.Resources, fields[1]) &&
					(len(r.ResourceNames) == 0 || slices.Contains(r.ResourceNames, asked.Name))
			}), "%s: %s", a.Namespace, request)
			if want {
				allowed++
			}
		}
	}
	require.Greater(t, allowed, 50)
}
