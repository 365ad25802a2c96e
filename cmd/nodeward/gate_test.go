package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fixture"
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

func TestTheGateFailsForExactlyTheNewPermissions(t *testing.T) {
	const createsTokenOfB = "create serviceaccounts/token core b"
	const approves = "update certificatesigningrequests/approval certificates.k8s.io"
	const impersonates = "impersonate:user-info users authentication.k8s.io"
	agent := fixture.Agent
	agentIn := func(namespace, rule string) string { return fixture.InNamespace(namespace, agent(rule)) }
	boundTo := func(role string) string { return fixture.DaemonSet("a") + fixture.Bound("a", role) }
	for name, c := range map[string]struct {
		before, after string
		// added is the permission that is not accepted, or "" if the scan must pass.
		added string
	}{
		"the same":  {agent("get nodes/proxy"), agent("get nodes/proxy"), ""},
		"fewer":     {agent("get,list secrets", "delete pods"), agent("get secrets"), ""},
		"harmless":  {agent("get secrets"), agent("get secrets", "list pods"), ""},
		"narrower":  {agent("get secrets"), agentIn("tools", "get secrets core x"), ""},
		"wildcards": {agent("* * example.com"), agent("patch widgets,widgets/status example.com"), ""},
		"renamed":   {agent("get secrets"), fixture.Role("new", "get secrets") + boundTo("new"), ""},
		"odd names": {agent(`get secrets core "a%b:c"`), agent(`get secrets core "a%b:c"`), ""},

		"an administrator":     {agent("get nodes/proxy"), boundTo("cluster-admin"), "* *.*"},
		"another verb":         {agent("get secrets"), agent("get,list,watch secrets"), "list,watch secrets"},
		"another resource":     {agent("get secrets"), agent("get secrets,nodes/proxy"), "get nodes/proxy"},
		"another group":        {agent("patch a x.io"), agent("patch a x.io,y.io"), "patch a.y.io"},
		"a wider namespace":    {agentIn("tools", "get secrets"), agent("get secrets"), "get secrets"},
		"another namespace":    {agentIn("tools", "get secrets"), agentIn("b", "get secrets"), "get secrets in b"},
		"dropped names":        {agent("get secrets core x"), agent("get secrets"), "get secrets"},
		"another name":         {agent("get secrets core x"), agent("get secrets core x,z"), "get secrets named z"},
		"a dot in a resource":  {agent("delete pods", "patch a.x.io"), agent("patch a x.io"), "patch a.x.io"},
		"another missing role": {boundTo("x"), boundTo("z"), "unknown clusterroles named z"},
		"a second half": {
			agent(approves),
			agent(approves, "approve signers certificates.k8s.io"),
			"approve signers.certificates.k8s.io",
		},
		"more for another token": {
			agent(createsTokenOfB) + fixture.Granted("b", "delete pods"),
			agent(createsTokenOfB) + fixture.Granted("b", "delete pods", "get secrets"),
			"get secrets as tools/b",
		},
		"more while impersonating": {
			agent(impersonates, "impersonate-on:user-info:delete pods"),
			agent(impersonates, "impersonate-on:user-info:delete pods", "impersonate-on:user-info:get secrets"),
			"impersonate-on:user-info:get secrets",
		},
	} {
		t.Run(name, func(t *testing.T) {
			values := tempFile(t, acceptAll(t, c.before))
			require.True(t, scanOf(t, c.before, "--values", values).OK)

			report := scanOf(t, c.after, "--values", values)
			require.Equal(t, c.added, strings.Join(report.Accounts[0].NotAccepted, "; "))
			require.Equal(t, c.added == "", report.OK)
			if c.added != "" {
				text, _ := nodeward(c.after, "scan", "-f", "-", "--values", values)
				require.Contains(t, text, "\n  + "+c.added+"\n")
			}
		})
	}
}

// request is one verb on one object.
type request struct{ verb, resource, group, name, namespace string }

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

// manifestsOf returns a DaemonSet for each set of rules. Their service accounts are named after the set's index.
func manifestsOf(ruleSets [][]request) string {
	var input strings.Builder
	for i, rules := range ruleSets {
		account := fmt.Sprint("agent-", i)
		input.WriteString(fixture.DaemonSet(account))
		for j, r := range rules {
			role := fmt.Sprint(account, "-role-", j)
			input.WriteString(fixture.Role(role, strings.Join([]string{r.verb, r.resource, r.group, r.name}, " ")))
			if r.namespace == "" {
				input.WriteString(fixture.Bound(account, role))
			} else {
				input.WriteString(fixture.InNamespace(r.namespace, fixture.Bound(account, role)))
			}
		}
	}
	return input.String()
}

// passingSets scans all the sets of rules at once, and reports for each whether its service account passes.
func passingSets(t *testing.T, ruleSets [][]request, args ...string) []bool {
	out, scanErr := nodeward(manifestsOf(ruleSets), append([]string{"scan", "-o", "json", "-f", "-"}, args...)...)
	var report scanned
	require.NoError(t, json.Unmarshal([]byte(out), &report), scanErr)
	require.Len(t, report.Accounts, len(ruleSets))

	passes := make([]bool, len(ruleSets))
	failing := 0
	for _, a := range report.Accounts {
		i, err := strconv.Atoi(strings.TrimPrefix(a.Name, "agent-"))
		require.NoError(t, err)
		passes[i] = a.Reach == "node" || a.Accepted != ""
		if !passes[i] {
			failing++
		}
	}
	require.ErrorContains(t, scanErr, fmt.Sprintf("failed for %d service accounts", failing))
	return passes
}

// sampleRequests returns every combination of some verbs, resources, names and namespaces.
func sampleRequests() (all []request) {
	groupsByResource := [][2]string{
		{"secrets", "core"}, {"pods", "core"}, {"pods/log", "core"}, {"nodes", "core"}, {"configmaps", "core"},
		{"daemonsets", "apps"}, {"widgets", "example.com"}, {"widgets/status", "example.com"},
	}
	for _, verb := range []string{"get", "create", "patch", "delete"} {
		for _, resource := range groupsByResource {
			for _, name := range []string{"", "x", "aws-auth"} {
				for _, namespace := range []string{"", "tools", "kube-system"} {
					all = append(all, request{verb, resource[0], resource[1], name, namespace})
				}
			}
		}
	}
	return all
}

// dangerousAmong returns the requests that fail the scan by themselves.
func dangerousAmong(t *testing.T, requests []request) (dangerous []request) {
	for i, passes := range passingSets(t, slices.Collect(slices.Chunk(requests, 1))) {
		if !passes {
			dangerous = append(dangerous, requests[i])
		}
	}
	return dangerous
}

// randomRule returns one of the requests, with wildcards in some of its fields.
func randomRule(random *rand.Rand, requests []request) request {
	rule := requests[random.IntN(len(requests))]
	for _, field := range []*string{&rule.verb, &rule.resource, &rule.group} {
		if random.IntN(6) == 0 {
			*field = "*"
		}
	}
	return rule
}

// For each service account, the test accepts one random set of rules, and scans another. It works out the right answer
// without the gate's comparison: the second set must fail if it allows a dangerous request that the first does not.
func TestNoPermissionOutsideTheAcceptedOnesPasses(t *testing.T) {
	all := sampleRequests()
	dangerous := dangerousAmong(t, all)

	random := rand.New(rand.NewPCG(22, 1))
	var accepted, scanned [][]request
	for range 300 {
		before := []request{randomRule(random, all), randomRule(random, all), randomRule(random, all)}
		after := slices.Clone(before[random.IntN(2):])
		if random.IntN(4) > 0 {
			after = append(after, randomRule(random, all))
		}
		accepted = append(accepted, before)
		scanned = append(scanned, after)
	}
	values := tempFile(t, acceptAll(t, manifestsOf(accepted)))

	outcomes := map[bool]int{}
	for i, passes := range passingSets(t, scanned, "--values", values) {
		outcomes[passes]++
		before := accepted[i]
		after := scanned[i]
		isGained := func(r request) bool { return r.isAllowedBy(after) && !r.isAllowedBy(before) }
		if passes {
			require.False(t, slices.ContainsFunc(dangerous, isGained), "accepted %v, and passed %v", before, after)
		} else {
			require.True(t, slices.ContainsFunc(after, isGained), "accepted %v, and failed %v", before, after)
		}
	}
	require.Greater(t, min(outcomes[true], outcomes[false]), 60, "both outcomes must be common")
}

func TestAnEntryExpiresAfterItsLastDay(t *testing.T) {
	withExpiry := func(days int) string {
		day := time.Now().UTC().AddDate(0, 0, days).Format(time.DateOnly)
		return tempFile(t, "accepted: [{account: tools/a, rights: [get secrets], reason: It must, expires: "+day+"}]")
	}
	input := fixture.Agent("get secrets")
	require.True(t, scanOf(t, input, "--values", withExpiry(1)).OK)
	require.Contains(t, acceptAll(t, fixture.Agent("get,list secrets"), "--values", withExpiry(1)), "expires: ")

	text, err := nodeward(input, "scan", "-f", "-", "--values", withExpiry(-1))
	require.Error(t, err)
	require.Contains(t, unwrapped(text), "accepts nothing, because it expired on ")
	renewed := acceptAll(t, input, "--values", withExpiry(-1))
	require.Contains(t, renewed, "Set a new date in expires.")
	require.True(t, scanOf(t, input, "--values", tempFile(t, renewed)).OK)
}

func TestAnEntryWithOnlyAReachAcceptsNothingUntilItIsConverted(t *testing.T) {
	input := fixture.Agent("get nodes/proxy")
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
	drafted, err := nodeward(fixture.Agent("get secrets"), "scan", "-f", "-", "-o", "accepted")
	require.NoError(t, err)
	const entry = "{account: tools/a, reason: r, rights: [get secrets]}"
	entryWith := func(old, replacement string) string {
		return "accepted: [" + strings.Replace(entry, old, replacement, 1) + "]"
	}
	for _, c := range []struct{ values, want string }{
		{drafted, "it has no reason"},
		{entryWith("}", ", expire: 2001-01-01}"), `unknown field "[0].expire"`},
		{entryWith("}", ", expires: 2030-13-45}"), "is not a date"},
		{"accepted: [" + entry + ", " + entry + "]", "Merge the two"},
		{"accepted: [{account: a/b, reason: r}]", "it has no rights"},
		{"accepted: {account: tools/a}", "must be a list"},
		{entryWith("tools/", ""), "NAMESPACE/NAME"},
		{entryWith("get secrets", "secrets"), "is not a permission"},
		{entryWith("get secrets", "'get secrets named x,'"), "is not a permission"},
	} {
		_, err := nodeward(fixture.Agent("get secrets"), "scan", "-f", "-", "--values", tempFile(t, c.values))
		require.ErrorContains(t, err, c.want, c.values)
	}
}

func TestAValuesFileDoesNotStandInForAPolicy(t *testing.T) {
	values := tempFile(t, "agents: {a: {serviceAccount: {namespace: tools, name: a}, action: enforce}}")
	report := scanOf(t, fixture.Agent("patch nodes"), "--values", values)
	require.False(t, report.OK)
	require.Contains(t, report.Notes[0], "The file's agents were not counted as enforced")
}

func TestTheGateNamesWhatAServiceAccountWithoutAnEntryHasGained(t *testing.T) {
	values := tempFile(t, "accepted: []")
	out, err := nodeward(fixture.Agent("get secrets"), "scan", "-f", "-", "--values", values)
	require.Error(t, err)
	require.Contains(t, out, "tools/a has these permissions, and no entry in `accepted`.\n  + get secrets\n")
	require.NotContains(t, out, "were not counted as enforced", "the file lists no agents")
}

func TestAScanThatJudgesNothingFails(t *testing.T) {
	controller := fixture.Deployment("a") + fixture.Granted("a", "get secrets")
	for _, input := range []string{fixture.Release(t), controller} {
		text, err := nodeward(input, "scan", "-f", "-")
		require.ErrorContains(t, err, "has judged nothing")
		require.Contains(t, text, "Failed.")
		require.True(t, scanOf(t, input, "--allow-no-daemonsets").OK)
	}
	require.False(t, scanOf(t, fixture.Agent("get secrets"), "--allow-no-daemonsets").OK)
}
