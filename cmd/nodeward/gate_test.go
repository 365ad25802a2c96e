package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func tempFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "values.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// acceptAll returns the values that `scan -o accepted` prints for the input, with a reason filled in.
func acceptAll(t *testing.T, input string, args ...string) string {
	t.Helper()
	out, err := nodeward(input, append([]string{"scan", "-f", "-", "-o", "accepted"}, args...)...)
	require.NoError(t, err)
	return strings.ReplaceAll(out, `reason: ""`, "reason: It must")
}

func agent(rules ...string) string { return daemonSet("a") + granted("a", rules...) }

func TestTheGateFailsForExactlyTheNewPermissions(t *testing.T) {
	const createsTokenOfB = "create serviceaccounts/token core b"
	const approves = "update certificatesigningrequests/approval certificates.k8s.io"
	const impersonates = "impersonate:user-info users authentication.k8s.io"
	for name, c := range map[string]struct {
		before, after string
		added         []string
	}{
		"the same":  {agent("get nodes/proxy"), agent("get nodes/proxy"), nil},
		"fewer":     {agent("get,list secrets", "delete pods"), agent("get secrets"), nil},
		"harmless":  {agent("get secrets"), agent("get secrets", "list pods"), nil},
		"narrower":  {agent("get secrets"), inNamespace("tools", agent("get secrets core x")), nil},
		"wildcards": {agent("* * example.com"), agent("patch widgets,widgets/status example.com"), nil},
		"renamed": {
			agent("get secrets"),
			daemonSet("a") + strings.Replace(granted("new", "get secrets"), "ServiceAccount, name: new", "ServiceAccount, name: a", 1),
			nil,
		},
		"odd names": {agent(`get secrets core "a%b:c"`), agent(`get secrets core "a%b:c"`), nil},

		"an administrator":     {agent("get nodes/proxy"), daemonSet("a") + bound("a", "cluster-admin"), []string{"* *.*"}},
		"another verb":         {agent("get secrets"), agent("get,list,watch secrets"), []string{"list,watch secrets"}},
		"another resource":     {agent("get secrets"), agent("get secrets,nodes/proxy"), []string{"get nodes/proxy"}},
		"another group":        {agent("patch a x.io"), agent("patch a x.io,y.io"), []string{"patch a.y.io"}},
		"a wider namespace":    {inNamespace("tools", agent("get secrets")), agent("get secrets"), []string{"get secrets"}},
		"another namespace":    {inNamespace("tools", agent("get secrets")), inNamespace("b", agent("get secrets")), []string{"get secrets in b"}},
		"dropped names":        {agent("get secrets core x"), agent("get secrets"), []string{"get secrets"}},
		"another name":         {agent("get secrets core x"), agent("get secrets core x,z"), []string{"get secrets named z"}},
		"a dot in a resource":  {agent("delete pods", "patch a.x.io"), agent("patch a x.io"), []string{"patch a.x.io"}},
		"another missing role": {daemonSet("a") + bound("a", "x"), daemonSet("a") + bound("a", "z"), []string{"unknown clusterroles named z"}},
		"a second half": {
			agent(approves), agent(approves, "approve signers certificates.k8s.io"),
			[]string{"approve signers.certificates.k8s.io"},
		},
		"more for another token": {
			agent(createsTokenOfB) + granted("b", "delete pods"),
			agent(createsTokenOfB) + granted("b", "delete pods", "get secrets"),
			[]string{"get secrets as tools/b"},
		},
		"more while impersonating": {
			agent(impersonates, "impersonate-on:user-info:delete pods"),
			agent(impersonates, "impersonate-on:user-info:delete pods", "impersonate-on:user-info:get secrets"),
			[]string{"impersonate-on:user-info:get secrets"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			values := tempFile(t, acceptAll(t, c.before))
			require.True(t, scanOf(t, c.before, "--values", values).OK)

			report := scanOf(t, c.after, "--values", values)
			require.Equal(t, c.added, report.Accounts[0].NotAccepted)
			require.Equal(t, c.added == nil, report.OK)
			text, _ := nodeward(c.after, "scan", "-f", "-", "--values", values)
			for _, permission := range c.added {
				require.Contains(t, text, "\n  + "+permission+"\n")
			}
		})
	}
}

// request is one verb on one object.
type request struct{ verb, resource, group, name, namespace string }

func (r request) input() string {
	input := agent(strings.Join([]string{r.verb, r.resource, r.group, r.name}, " "))
	if r.namespace != "" {
		return inNamespace(r.namespace, input)
	}
	return input
}

// isAllowedBy applies RBAC's matching to rules that have the form of a request, with "*" or "" as wildcards.
func (r request) isAllowedBy(rules []request) bool {
	return slices.ContainsFunc(rules, func(rule request) bool {
		return (rule.verb == "*" || rule.verb == r.verb) &&
			(rule.resource == "*" || rule.resource == r.resource) &&
			(rule.group == "*" || rule.group == r.group) &&
			(rule.name == "" || rule.name == r.name) &&
			(rule.namespace == "" || rule.namespace == r.namespace)
	})
}

func manifestsOf(rules []request) string {
	input := daemonSet("a")
	for i, rule := range rules {
		role := granted(fmt.Sprint("role", i), strings.Join([]string{rule.verb, rule.resource, rule.group, rule.name}, " "))
		role = strings.Replace(role, fmt.Sprint("ServiceAccount, name: role", i), "ServiceAccount, name: a", 1)
		if rule.namespace != "" {
			role = inNamespace(rule.namespace, role)
		}
		input += role
	}
	return input
}

// The test accepts one random set of rules, and scans another. It works out the right answer without the gate's
// comparison: the second set must fail if it allows a request that the first does not, and that fails by itself.
func TestNoPermissionOutsideTheAcceptedOnesPasses(t *testing.T) {
	verbs := []string{"get", "create", "patch", "delete"}
	resources := [][2]string{
		{"secrets", "core"}, {"pods", "core"}, {"pods/log", "core"}, {"nodes", "core"}, {"configmaps", "core"},
		{"daemonsets", "apps"}, {"widgets", "example.com"}, {"widgets/status", "example.com"},
	}
	names := []string{"", "x", "aws-auth"}
	namespaces := []string{"", "tools", "kube-system"}
	var all []request
	for _, verb := range verbs {
		for _, resource := range resources {
			for _, name := range names {
				for _, namespace := range namespaces {
					all = append(all, request{verb, resource[0], resource[1], name, namespace})
				}
			}
		}
	}
	dangerous := slices.DeleteFunc(slices.Clone(all), func(r request) bool { return scanOf(t, r.input()).OK })

	random := rand.New(rand.NewPCG(22, 1))
	randomRule := func() request {
		rule := all[random.IntN(len(all))]
		for _, field := range []*string{&rule.verb, &rule.resource, &rule.group} {
			if random.IntN(6) == 0 {
				*field = "*"
			}
		}
		return rule
	}
	outcomes := map[bool]int{}
	for range 150 {
		before := []request{randomRule(), randomRule(), randomRule()}
		after := slices.Clone(before[random.IntN(2):])
		if random.IntN(4) > 0 {
			after = append(after, randomRule())
		}
		values := tempFile(t, acceptAll(t, manifestsOf(before)))
		passes := scanOf(t, manifestsOf(after), "--values", values).OK
		outcomes[passes]++

		gained := slices.IndexFunc(dangerous, func(r request) bool { return r.isAllowedBy(after) && !r.isAllowedBy(before) })
		require.False(t, passes && gained >= 0, "accepted %v, and passed %v", before, after)
		isSubset := !slices.ContainsFunc(after, func(r request) bool { return !r.isAllowedBy(before) })
		require.False(t, !passes && isSubset, "accepted %v, and failed %v", before, after)
	}
	require.Greater(t, min(outcomes[true], outcomes[false]), 30, "both outcomes must be common")
}

func TestAnEntryExpiresAfterItsLastDay(t *testing.T) {
	withExpiry := func(days int) string {
		day := time.Now().UTC().AddDate(0, 0, days).Format(time.DateOnly)
		return tempFile(t, "accepted: [{account: tools/a, rights: [get secrets], reason: It must, expires: "+day+"}]")
	}
	input := agent("get secrets")
	require.True(t, scanOf(t, input, "--values", withExpiry(1)).OK)
	require.Contains(t, acceptAll(t, agent("get,list secrets"), "--values", withExpiry(1)), "expires: ")

	text, err := nodeward(input, "scan", "-f", "-", "--values", withExpiry(-1))
	require.Error(t, err)
	require.Contains(t, unwrapped(text), "accepts nothing, because it expired on ")
	renewed := acceptAll(t, input, "--values", withExpiry(-1))
	require.Contains(t, renewed, "Set a new date in expires.")
	require.True(t, scanOf(t, input, "--values", tempFile(t, renewed)).OK)
}

func TestAnEntryWithOnlyAReachAcceptsNothingUntilItIsConverted(t *testing.T) {
	input := agent("get nodes/proxy")
	old := tempFile(t, "accepted:\n- {account: tools/a, reach: cluster, reason: It reads the kubelet}\n"+
		"- {account: other/chart, rights: ['get, list secrets'], reason: It is scanned separately}")
	text, err := nodeward(input, "scan", "-f", "-", "--values", old)
	require.Error(t, err)
	require.Contains(t, unwrapped(text), "accepts nothing, because it has only a reach")
	require.Contains(t, text, "--values "+old+" -o accepted\n")

	require.YAMLEq(t, `
accepted:
  - {account: tools/a, rights: [get nodes/proxy], reason: It reads the kubelet}
  - {account: other/chart, rights: ['get, list secrets'], reason: It is scanned separately}
`, acceptAll(t, input, "--values", old))
}

func TestEntriesThatCannotBeUsedAreRefused(t *testing.T) {
	drafted, err := nodeward(agent("get secrets"), "scan", "-f", "-", "-o", "accepted")
	require.NoError(t, err)
	const entry = "accepted: [{account: tools/a, reason: r, rights: [get secrets]"
	for values, want := range map[string]string{
		drafted:                                                                   "it has no reason",
		entry + ", expire: 2001-01-01}]":                                          `unknown field "[0].expire"`,
		entry + ", expires: 2030-13-45}]":                                         "is not a date",
		entry + "}, " + entry[11:] + "}]":                                         "Merge the two",
		"accepted: [{account: a/b, reason: r}]":                                   "it has no rights",
		"accepted: {account: tools/a}":                                            "must be a list",
		strings.Replace(entry, "tools/", "", 1) + "}]":                            "NAMESPACE/NAME",
		strings.Replace(entry, "get secrets", "secrets", 1) + "}]":                "is not a permission",
		strings.Replace(entry, "get secrets", "'get secrets named x,'", 1) + "}]": "is not a permission",
	} {
		_, err := nodeward(agent("get secrets"), "scan", "-f", "-", "--values", tempFile(t, values))
		require.ErrorContains(t, err, want, values)
	}
}

func TestAValuesFileDoesNotStandInForAPolicy(t *testing.T) {
	values := tempFile(t, "agents: {a: {serviceAccount: {namespace: tools, name: a}, action: enforce}}")
	report := scanOf(t, agent("patch nodes"), "--values", values)
	require.False(t, report.OK)
	require.Contains(t, report.Notes[0], "The file's agents were not counted as enforced")
}

func TestTheGateNamesWhatAServiceAccountWithoutAnEntryHasGained(t *testing.T) {
	values := tempFile(t, "accepted: []")
	out, err := nodeward(agent("get secrets"), "scan", "-f", "-", "--values", values)
	require.Error(t, err)
	require.Contains(t, out, "tools/a has these permissions, and no entry in `accepted`.\n  + get secrets\n")
	require.NotContains(t, out, "were not counted as enforced", "the file lists no agents")
}

func TestAScanThatJudgesNothingFails(t *testing.T) {
	for _, input := range []string{installYAML(t, ""), running("Deployment", "a", "x", "") + granted("a", "get secrets")} {
		text, err := nodeward(input, "scan", "-f", "-")
		require.ErrorContains(t, err, "has judged nothing")
		require.Contains(t, text, "Failed.")
		require.True(t, scanOf(t, input, "--allow-no-daemonsets").OK)
	}
	require.False(t, scanOf(t, agent("get secrets"), "--allow-no-daemonsets").OK)
}

func TestChangingTheConfigurationOfADaemonSetReachesTheCluster(t *testing.T) {
	withEnv := func(env string) string { return "initContainers: [{name: i, " + env + "}]" }
	for _, use := range []string{
		"volumes: [{name: v, configMap: {name: c}}]",
		"volumes: [{name: v, projected: {sources: [{configMap: {name: c}}]}}]",
		withEnv("env: [{name: T, valueFrom: {configMapKeyRef: {name: c, key: k}}}]"),
		withEnv("envFrom: [{configMapRef: {name: c}}]"),
	} {
		for rights, want := range map[string]string{
			inNamespace("tools", granted("a", "update configmaps")):           "cluster agent-config",
			inNamespace("tools", granted("a", "patch * core c")):              "cluster",
			granted("a", "patch configmaps core c"):                           "cluster agent-config",
			inNamespace("tools", granted("a", "update configmaps core lock")): "others writes",
			inNamespace("other", granted("a", "update configmaps")):           "others writes",
		} {
			report := scanOf(t, running("DaemonSet", "a", "x", use)+rights)
			require.Contains(t, report.Accounts[0].verdict(), want, use+rights)
		}
	}
}

func TestATemplateWithMissingNamesIsNotRead(t *testing.T) {
	input := agent("get,patch nodes")
	for _, change := range [][2]string{
		{"ServiceAccount, name: a,", "ServiceAccount, name: null,"},
		{"{kind: ServiceAccount, name: a,", "{name: a,"},
		{`roleRef: {kind: ClusterRole, name: "a"}`, "roleRef: {kind: ClusterRole}"},
		{"kind: DaemonSet\nmetadata: {name: a}", "kind: DaemonSet\nmetadata: {name: }"},
		{"kind: ClusterRole\nmetadata: {name: a}", "kind: ClusterRole\nmetadata: {}"},
		{`verbs: ["get","patch"]`, "verbs: null"},
		{"kind: DaemonSet\nmetadata: {name: a}", "kind: DaemonSet\nmetadata:\n  name: a\n  namespace: #@ data.values.namespace"},
	} {
		require.Contains(t, input, change[0])
		report := scanOf(t, strings.Replace(input, change[0], change[1], 1))
		require.Len(t, report.Unread, 1, change)
		require.Contains(t, report.Unread[0].Why, "is not rendered yet")
		require.False(t, report.OK)

		_, err := nodeward(strings.Replace(input, change[0], change[1], 1), "scan", "-f", "-", "-o", "accepted")
		require.ErrorContains(t, err, "could not be read", "unread input cannot be accepted")
	}
}
