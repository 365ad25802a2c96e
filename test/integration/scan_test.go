package integration

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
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

// scannedAccount is a service account in the output of `nodeward scan -o json`.
type scannedAccount struct {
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

// scan runs `nodeward scan`, and returns the service accounts in the order of its report.
// It leaves out those of the cluster's own controllers.
func (s site) scan(t *testing.T, stdin string, args ...string) []scannedAccount {
	out, err := s.nodeward(stdin, append([]string{"scan", "-o", "json"}, args...)...)
	var report struct{ Accounts []scannedAccount }
	require.NoError(t, json.Unmarshal([]byte(out), &report), err)
	return slices.DeleteFunc(report.Accounts, func(a scannedAccount) bool {
		return a.Namespace == metav1.NamespaceSystem && len(a.Workloads) == 0
	})
}

func (a scannedAccount) account() rig.Account {
	return rig.Account{Namespace: a.Namespace, Name: a.Name}
}

func findAccount(t *testing.T, accounts []scannedAccount, who rig.Account) scannedAccount {
	i := slices.IndexFunc(accounts, func(a scannedAccount) bool { return a.account() == who })
	require.GreaterOrEqual(t, i, 0, who)
	return accounts[i]
}

// nodeAccess runs `nodeward scan`, and returns a line for each service account: its name, whether the policy
// restricts its writes of Nodes, and the profile that the scan suggests, if there is one.
func (s site) nodeAccess(t *testing.T, args ...string) (lines []string) {
	for _, a := range s.scan(t, "", args...) {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(a.Name, " ", a.Nodes, " ", a.Profile)))
	}
	return lines
}

// learnFromAuditLog returns what `nodeward learn` prints for the API server's audit log.
func (s site) learnFromAuditLog(t *testing.T) string {
	auditLog := rig.Must(os.ReadFile(s.AuditLog()))(t)
	return rig.Must(s.nodeward(string(auditLog), "learn"))(t)
}

// patchAs sends a strategic merge patch to the node, as a pod of the service account on the site's Node.
func (s site) patchAs(t *testing.T, account, node, body string, subresource ...string) error {
	client := rig.Client(t, s.tokenOf(t, s.accountNamed(account)))
	_, err := client.CoreV1().Nodes().Patch(
		t.Context(), node, types.StrategicMergePatchType, []byte(body), metav1.PatchOptions{}, subresource...)
	return err
}

// sendUsualPatches has the agents tuner and reboots write the value to their own Node, as they normally would.
func (s site) sendUsualPatches(t *testing.T, value string) {
	labels := fmt.Sprintf(`{"metadata":{"labels":{"example.com/a":%q,"example.com/b":%[1]q,"no":%[1]q}}}`, value)
	require.NoError(t, s.patchAs(t, "tuner", s.node, labels))
	condition := fmt.Sprintf(`{"status":{"conditions":[{"type":"Tuned","reason":%q}]}}`, value)
	require.NoError(t, s.patchAs(t, "tuner", s.node, condition, "status"))
	cordon := fmt.Sprintf(`{
		"metadata":{"annotations":{"weave.works/kured-reboot-in-progress":%q,"extra":%[1]q}},
		"spec":{"unschedulable":true}}`, value)
	require.NoError(t, s.patchAs(t, "reboots", s.node, cordon))
}

func TestScanToEnforcement(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	reader := s.reader(t)
	s.CreateNamespace(t, s.Name)
	s.installDriver(t, "csi.useNodeAuthorization=false")
	for _, name := range []string{"reboots", "tuner", "shared", "controller"} {
		s.CreateAccount(t, s.accountNamed(name))
		s.Grant(t, s.accountNamed(name), []string{"nodes", "nodes/status"}, "patch")
	}
	s.create(t,
		workload("DaemonSet", "a", s.accountNamed("reboots"), "mirror.example.com:5000/ghcr/kubereboot/kured:1.20@sha256:00"),
		workload("DaemonSet", "b", s.accountNamed("tuner"), "example.com/tuner"),
		workload("DaemonSet", "c", s.accountNamed("logs"), "example.com/logs"),
		workload("DaemonSet", "d", s.accountNamed("shared"), "example.com/d"),
		workload("Deployment", "e", s.accountNamed("shared"), "example.com/e"),
		workload("Deployment", "f", s.accountNamed("controller"), "example.com/f"),
	)

	// First, the scan finds the agents, both in the cluster and in its manifests.
	require.Equal(t, []string{
		"fluid-csi unconfined",
		"reboots unconfined kured",
		"shared unconfined",
		"tuner unconfined own-node",
		"logs none",
		"controller unconfined",
	}, s.nodeAccess(t, reader))
	require.True(t, findAccount(t, s.scan(t, "", reader), s.accountNamed("shared")).Shared)
	_, err := s.nodeward("", "scan", reader)
	require.ErrorContains(t, err, "the scan failed for 4 service accounts")
	exported := s.Kubectl(t, "", "get", "-A", "-o", "yaml",
		"daemonsets,deployments,clusterroles,clusterrolebindings,roles,rolebindings")
	require.Equal(t, s.nodeAccess(t), s.nodeAccess(t, "-f", writeFile(t, exported)))

	// Second, the values that the scan drafts put the agents in audit.
	s.Upgrade(t, rig.Must(s.nodeward("", "scan", "-o", "values", reader))(t))
	require.Equal(t, []string{
		"fluid-csi audit", "reboots audit kured", "shared audit", "tuner audit", "logs none", "controller unconfined",
	}, s.nodeAccess(t, reader))
	_, err = s.nodeward("", "scan", "--fail-on", "cluster", reader)
	require.ErrorContains(t, err, "the scan failed for 4 service accounts", "audit restricts nothing")

	// Third, learn allows the agents' usual writes, but none of the dangerous ones.
	other := s.NewNode(t, nil)
	rig.AwaitAtLeast(t, "the number of audited writes", 1, func() int {
		require.NoError(t, s.patchAs(t, "shared", other, `{"metadata":{"labels":{"elsewhere":"1"}}}`))
		return len(s.AuditOf(t, "nodeward-audit/account"))
	})
	s.sendUsualPatches(t, "1")
	const dangerous = `{
		"metadata":{"labels":{"node-role.kubernetes.io/x":"1","fluid.io/f-x":"true"}},
		"status":{"conditions":[{"type":"*"},{"type":"x\"\n  evil: {"}]}}`
	require.NoError(t, s.patchAs(t, "tuner", s.node, dangerous, "status"))
	require.NoError(t, s.patchAs(t, "tuner", other, `{"metadata":{"labels":{"last-write":"1"}}}`))
	rig.AwaitAtLeast(t, "the number of records of the last write", 1, func() int {
		return len(s.AuditOf(t, "last-write"))
	})

	drafted := s.learnFromAuditLog(t)
	require.YAMLEq(t, `
agents:
  nodeward_reboots:
    profile: kured
    serviceAccount: {namespace: nodeward, name: reboots}
    action: audit
    allow:
      annotations: [extra]
  nodeward_tuner:
    serviceAccount: {namespace: nodeward, name: tuner}
    action: audit
    allow:
      labels: [example.com/a, example.com/b, "no"]
      conditions: [Tuned]
`, drafted)
	for _, want := range []string{
		"The log has ",
		"example.com/* covers 2",
		"a write to another Node",
		"label node-role.kubernetes.io/x, which is reserved",
		"label fluid.io/f-x, which is reserved",
		"nodeward/shared changed nothing",
	} {
		require.Contains(t, drafted, want)
	}

	// Last, the learned values are enforced.
	s.Upgrade(t, strings.ReplaceAll(drafted, "action: audit", "action: enforce"), "--reuse-values")
	require.Contains(t, s.awaitCheck(t, "--policy"),
		"pass agents These agents are restricted to their own node: nodeward/reboots, nodeward/tuner")
	require.Equal(t, []string{
		"fluid-csi audit", "shared audit", "reboots confined kured", "tuner confined", "logs none", "controller unconfined",
	}, s.nodeAccess(t, reader))
	s.sendUsualPatches(t, "2")
	requireDenied(t, s.patchAs(t, "tuner", s.node, `{"metadata":{"labels":{"example.com/c":"1"}}}`), policy.LabelKey)
	requireDenied(t, s.patchAs(t, "tuner", other, `{"metadata":{"labels":{"example.com/a":"1"}}}`), policy.OwnNode)

	s.SetActions(t, admissionv1.Warn)
	require.Subset(t, s.nodeAccess(t, reader), []string{"reboots unconfined kured", "tuner unconfined"})
}

// randomRoles returns the manifests of two ClusterRoles. The role NAME has random rules, and NAME-sum aggregates it.
func (d dice) randomRoles(name string) string {
	var rules []string
	for range 4 {
		rules = append(rules, fmt.Sprintf("{apiGroups: [%q], resources: [%q, %q], verbs: [%q, %q], resourceNames: [%s]}",
			d.pick("", "", "*", "apps"),
			d.pick("nodes", "*", "*/status", "*/proxy", "nodes/*", "pods", "pods/*"),
			d.pick("secrets", "daemonsets", "pods/exec", "serviceaccounts/token", "users"),
			d.pick("*", "get", "patch", "create"),
			d.pick("list", "impersonate", "deletecollection", "update"),
			d.pick("", "", "x")))
	}
	return fmt.Sprintf(`---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s, labels: {part: %[1]s}}
rules: [%[2]s]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s-sum}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {part: %[1]s}}]}
`, name, strings.Join(rules, ", "))
}

// These are the subjects by which a binding can refer to the service account agent in the namespace NAMESPACE.
const (
	serviceAccountSubject = "{kind: ServiceAccount, namespace: NAMESPACE, name: agent}"
	groupSubject          = "{kind: Group, name: 'system:serviceaccounts:NAMESPACE'}"
	userSubject           = "{kind: User, name: 'system:serviceaccount:NAMESPACE:agent'}"
)

// boundAgent is a DaemonSet in a namespace of its own, whose service account is bound to one ClusterRole.
type boundAgent struct{ namespace, bindingKind, subject, role string }

func (a boundAgent) manifests() string {
	who := rig.Account{Namespace: a.namespace, Name: "agent"}
	return workload("DaemonSet", "agent", who, "none") + fmt.Sprintf(`---
apiVersion: rbac.authorization.k8s.io/v1
kind: %[1]s
metadata: {name: %[2]s-agent, namespace: %[2]s}
roleRef: {kind: ClusterRole, name: %[3]q}
subjects: [%[4]s]
`, a.bindingKind, a.namespace, a.role, strings.ReplaceAll(a.subject, "NAMESPACE", a.namespace))
}

// awaitAggregation waits until the controller has filled in the rules of every aggregated ClusterRole.
func (s site) awaitAggregation(t *testing.T) {
	rig.Await(t, "the aggregation of ClusterRoles", func() error {
		for _, role := range rig.Must(s.RbacV1().ClusterRoles().List(t.Context(), metav1.ListOptions{}))(t).Items {
			if role.AggregationRule != nil && len(role.Rules) == 0 {
				return fmt.Errorf("the ClusterRole %s has no rules", role.Name)
			}
		}
		return nil
	})
}

// accessQuestion asks whether a service account may send a request.
type accessQuestion struct {
	verb, group string
	// resource may have a subresource after a slash.
	resource string
	// If namespaced is true, the request is for the service account's own namespace.
	namespaced bool
}

func (q accessQuestion) objectName() string {
	if q.verb == "deletecollection" {
		return ""
	}
	return "x"
}

// authorizerAllows returns the API server's answer to the question.
func (s site) authorizerAllows(t *testing.T, who rig.Account, q accessQuestion) bool {
	attributes := &authorizationv1.ResourceAttributes{Verb: q.verb, Group: q.group, Name: q.objectName()}
	attributes.Resource, attributes.Subresource, _ = strings.Cut(q.resource, "/")
	if q.namespaced {
		attributes.Namespace = who.Namespace
	}
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               who.Username(),
		Groups:             []string{"system:serviceaccounts:" + who.Namespace},
		ResourceAttributes: attributes,
	}}
	answer := rig.Must(s.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), review, metav1.CreateOptions{}))(t)
	return answer.Status.Allowed
}

// allows returns the scan's answer to the question.
func (a scannedAccount) allows(q accessQuestion) bool {
	if slices.Contains(a.NodeWrites, q.verb+" "+q.resource) {
		return true
	}
	return slices.ContainsFunc(a.Rights, func(r scannedRight) bool {
		coversResource := r.APIGroup == q.group && slices.Contains(r.Resources, q.resource)
		coversName := len(r.ResourceNames) == 0 || slices.Contains(r.ResourceNames, q.objectName())
		return coversResource && coversName && slices.Contains(r.Verbs, q.verb)
	})
}

// The scan must agree with the API server's authorizer, both for random roles and for the built-in roles.
func TestScanEvaluatesRBACAsKubernetesDoes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.StartController(t, "clusterrole-aggregation")
	d := dice{rand.New(rand.NewPCG(1, 2))}
	var manifests string
	var agents []boundAgent
	for _, name := range rig.Keys("random", 24) {
		manifests += d.randomRoles(name)
		agents = append(agents, boundAgent{
			namespace:   name,
			bindingKind: d.pick("ClusterRoleBinding", "ClusterRoleBinding", "RoleBinding"),
			subject:     d.pick(serviceAccountSubject, groupSubject, userSubject),
			role:        d.pick(name, name+"-sum"),
		})
	}
	var builtin map[string][]rbacv1.PolicyRule
	builtinFile := rig.Root(t, "cmd/nodeward/internal/rbac/builtin.yaml")
	require.NoError(t, yaml.Unmarshal(rig.Must(os.ReadFile(builtinFile))(t), &builtin))
	for role := range builtin {
		agents = append(agents, boundAgent{
			namespace:   strings.TrimPrefix(role, "system:"),
			bindingKind: "ClusterRoleBinding",
			subject:     serviceAccountSubject,
			role:        role,
		})
	}
	for _, agent := range agents {
		s.CreateNamespace(t, agent.namespace)
		manifests += agent.manifests()
	}
	s.create(t, manifests)
	s.awaitAggregation(t)
	live := s.scan(t, "")
	require.Equal(t, live, s.scan(t, manifests, "-f", "-"), "the manifests must give the same result as the cluster")
	require.Len(t, live, len(agents))

	allowed := 0
	for _, a := range live {
		for _, question := range []accessQuestion{
			{verb: "patch", resource: "nodes"},
			{verb: "update", resource: "nodes/status"},
			{verb: "create", resource: "nodes"},
			{verb: "deletecollection", resource: "nodes"},
			{verb: "get", resource: "nodes/proxy"},
			{verb: "impersonate", resource: "users"},
			{verb: "get", resource: "secrets", namespaced: true},
			{verb: "create", resource: "pods", namespaced: true},
			{verb: "patch", resource: "pods", namespaced: true},
			{verb: "get", resource: "pods/exec", namespaced: true},
			{verb: "create", resource: "pods/eviction", namespaced: true},
			{verb: "update", group: "coordination.k8s.io", resource: "leases", namespaced: true},
			{verb: "create", group: "apps", resource: "daemonsets", namespaced: true},
		} {
			want := s.authorizerAllows(t, a.account(), question)
			require.Equal(t, want, a.allows(question), "%s: %+v", a.Namespace, question)
			if want {
				allowed++
			}
		}
	}
	require.Greater(t, allowed, 50)
}
