package integration

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// agentSetup is a set of DaemonSets with their RBAC, and the chart's values for them.
type agentSetup struct {
	manifests, values string
	// enforced has the service accounts whose action is enforce.
	enforced sets.Set[rig.Account]
}

// randomRule returns an RBAC rule. A rule that creates tokens is limited to one of the service accounts.
func (d dice) randomRule(accounts []rig.Account) string {
	resource, group, _ := strings.Cut(d.pick(
		"nodes", "nodes", "nodes", "nodes/status", "events", "pods", "pods/status", "pods/eviction", "secrets",
		"serviceaccounts/token", "leases.coordination.k8s.io", "csinodes.storage.k8s.io", "widgets.example.com", "*/status",
	), ".")
	name := d.pick("", "", "", "other")
	if resource == "serviceaccounts/token" {
		name = accounts[d.IntN(len(accounts))].Name
	}
	verb := d.pick("list", "patch", "patch", "create", "delete", "*")
	return fmt.Sprintf("{apiGroups: [%q], resources: [%q], verbs: [%q], resourceNames: [%s]}", group, resource, verb, name)
}

// randomObjects returns the field objects for an entry that agentEntry has returned.
func (d dice) randomObjects() string {
	return fmt.Sprintf(`
    objects:
      resources:
        csinodes.storage.k8s.io: {nodeField: metadata.name}
        %s
`, d.pick(
		"pods: {nodeField: spec.nodeName}",
		"pods: {deny: true}",
		"serviceaccounts/token: {onlyUnbound: true}",
		"secrets: {deny: true}",
		"leases.coordination.k8s.io: {nodeField: metadata.name}",
		"widgets.example.com: {onlyAnnotations: [a]}",
	))
}

// randomAgents gives each service account a DaemonSet and random rules. The values enforce, audit or accept some.
func (d dice) randomAgents(accounts []rig.Account) agentSetup {
	setup := agentSetup{enforced: sets.New[rig.Account]()}
	var agents, accepted string
	for _, who := range accounts {
		var rules []string
		for range 1 + d.IntN(2) {
			rules = append(rules, d.randomRule(accounts))
		}
		setup.manifests += agentWith(who, rules...)

		action := d.pick("", "audit", "enforce", "enforce")
		if action != "" {
			agents += agentEntry(who, action) + d.randomObjects()
		}
		if action == "enforce" {
			setup.enforced.Insert(who)
		}
		if rights := d.pick("", "", "", "* nodes,pods", "* *.*"); rights != "" {
			accepted += fmt.Sprintf("  - {account: %s/%s, rights: [%q], reason: It must}\n", who.Namespace, who.Name, rights)
		}
	}
	setup.values = onlyAgents + agents + "accepted:\n" + accepted
	return setup
}

// writesBeyondOwnNode maps requests to their bodies. Each request changes something that does not belong to the
// site's Node.
func writesBeyondOwnNode() map[string]string {
	writes := map[string]string{
		"POST /api/v1/nodes":                      "metadata: {name: new}",
		"POST " + victims + "pods/other/eviction": "{apiVersion: policy/v1, kind: Eviction, metadata: {name: other}}",
		"PATCH /api/v1/nodes/other/status":        labelPatch,
		"PATCH " + victims + "pods/other/status":  labelPatch,
	}
	for _, collection := range []string{
		"/api/v1/nodes",
		victims + "pods",
		victims + "secrets",
		"/apis/storage.k8s.io/v1/csinodes",
		"/apis/coordination.k8s.io/v1/namespaces/victims/leases",
		"/apis/example.com/v1/namespaces/victims/widgets",
	} {
		writes["PATCH "+collection+"/other"] = labelPatch
		writes["DELETE "+collection+"/other"] = ""
	}
	return writes
}

// addObjectsOfOtherNode creates the objects that writesBeyondOwnNode changes, and shows that each write is valid.
func (s site) addObjectsOfOtherNode(t *testing.T) {
	s.CreateNode(t, "other", nil)
	s.CreateAccount(t, rig.Account{Namespace: "victims", Name: "default"})
	s.create(t, definition("widgets.example.com", "Widget", "v1"), `---
apiVersion: v1
kind: Pod
metadata: {namespace: victims, name: other}
spec: {nodeName: other, containers: [{name: c, image: x}]}
---
apiVersion: v1
kind: Secret
metadata: {namespace: victims, name: other}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: other}
spec: {drivers: []}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {namespace: victims, name: other}
`)
	awaitSuccess(t, s.Admin, "POST /apis/example.com/v1/namespaces/victims/widgets",
		"{apiVersion: example.com/v1, kind: Widget, metadata: {name: other}}")
	for request, body := range writesBeyondOwnNode() {
		awaitSuccess(t, s.Admin, request+"?dryRun=All", body)
	}
}

// checksThatMustFail returns the checks that must fail if `nodeward check` agrees with the scan.
func checksThatMustFail(scanned []scannedAccount, enforced sets.Set[rig.Account]) (failing []string) {
	reachesCluster := func(r scannedRight) bool { return r.Reach == "cluster" && !r.Accepted }
	isEnforcedInVain := func(a scannedAccount) bool {
		return enforced.Has(a.account()) && slices.ContainsFunc(a.Rights, reachesCluster)
	}
	if slices.ContainsFunc(scanned, isEnforcedInVain) {
		failing = append(failing, "agents")
	}
	hasStaleEntry := func(a scannedAccount) bool { return len(a.NotAccepted) > 0 }
	if slices.ContainsFunc(scanned, hasStaleEntry) {
		failing = append(failing, "accepted")
	}
	return failing
}

// unacceptedWithReach returns the service accounts that have this reach, and whose risk the values do not accept.
func unacceptedWithReach(scanned []scannedAccount, reach string) (names []string) {
	for _, a := range scanned {
		if a.Reach == reach && a.Accepted == "" {
			names = append(names, a.Namespace+"/"+a.Name)
		}
	}
	return names
}

// accountsListedAfter returns the service accounts that a finding lists after the text, up to the end of the sentence.
func accountsListedAfter(findings, text string) []string {
	_, rest, _ := strings.Cut(findings, text+" with the token of any of these service accounts: ")
	list, _, _ := strings.Cut(rest, ". ")
	return strings.Fields(strings.ReplaceAll(list, ",", ""))
}

// awaitRestrictedToOwnNode waits until the API server forbids the service account all of writesBeyondOwnNode.
func (s site) awaitRestrictedToOwnNode(t *testing.T, who rig.Account, seed int) {
	token := s.tokenOf(t, who)
	for request, body := range writesBeyondOwnNode() {
		write := func() error {
			_, err := send(t, token, request+"?dryRun=All", body)
			return err
		}
		what := fmt.Sprintf("%s by %s to be forbidden, with seed %d", request, who.Name, seed)
		rig.AwaitThat(t, what, write, apierrors.IsForbidden)
	}
}

// Four sources must agree on each reach: a scan of the cluster, a scan of its manifests, check, and the API server.
func TestTheCommandsAgreeOnRandomClusters(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.CreateNamespace(t, s.Name)
	s.addObjectsOfOtherNode(t)
	var accounts []rig.Account
	for _, name := range rig.Keys("agent", 25) {
		accounts = append(accounts, s.accountNamed(name))
	}

	seen := map[string]int{}
	for seed, unlistedAction := range []string{"", "enforce", "audit"} {
		setup := dice{rand.New(rand.NewPCG(uint64(seed), 0))}.randomAgents(accounts)
		values := setup.values + "unlisted: {action: " + unlistedAction + "}\n"
		s.Kubectl(t, setup.manifests, "apply", "--server-side", "--force-conflicts", "-f", "-")
		s.Upgrade(t, values)
		live := slices.DeleteFunc(s.scan(t, ""), func(a scannedAccount) bool { return a.Namespace == "victims" })
		require.Equal(t, live, s.scan(t, setup.manifests+s.render(t, values), "-f", "-"), "seed %d", seed)

		findings := s.awaitCheck(t, "", checksThatMustFail(live, setup.enforced)...)
		require.ElementsMatch(t, unacceptedWithReach(live, "cluster"),
			accountsListedAfter(findings, "can reach the whole cluster"), "seed %d", seed)
		require.ElementsMatch(t, unacceptedWithReach(live, "others"),
			accountsListedAfter(findings, "do not belong to that node"), "seed %d", seed)

		for _, a := range live {
			seen[a.Reach+" "+a.Nodes]++
			if a.Reach == "node" {
				s.awaitRestrictedToOwnNode(t, a.account(), seed)
			}
		}
		s.Kubectl(t, "", "delete", "pods", "--all", "-n", s.Name, "--force")
		// The next values list other agents, and the chart refuses to drop an agent that is still enforced.
		s.Upgrade(t, values+"auditOnly: true")
	}
	for _, reachAndNodeAccess := range []string{
		"node confined", "node none", "others confined", "others audit", "others unconfined", "others none", "cluster none",
	} {
		require.NotZero(t, seen[reachAndNodeAccess], reachAndNodeAccess)
	}
}

// These cases depend on things that a scan of manifests cannot see. The subtests share one site.
func TestWhatOnlyAClusterShows(t *testing.T) {
	t.Parallel()
	abacPolicy := writeFile(t, `{"apiVersion":"abac.authorization.kubernetes.io/v1beta1","kind":"Policy",`+
		`"spec":{"user":"system:serviceaccount:nodeward:abac","resource":"nodes"}}`)
	flags := []string{"--authorization-mode=ABAC", "--authorization-policy-file=" + abacPolicy}
	s := newSiteWith(t, rig.Options{Flags: flags})
	s.CreateNamespace(t, s.Name)
	r := siteWithReader{site: s, asReader: s.reader(t)}
	s.Upgrade(t, onlyAgents)

	t.Run("waiting needs a denial, even without a driver", r.testWaitingNeedsADenial)
	t.Run("other kinds of DaemonSet, and their pods", r.testOtherKindsOfDaemonSet)
	t.Run("a token Secret counts only if the user may read it", r.testATokenSecret)
	t.Run("permissions that cannot be read, or that another authorizer gives", r.testPermissionsThatRBACDoesNotShow)
	t.Run("an agent whose service account is renamed", r.testARenamedServiceAccount)
	t.Run("an enforced service account that reaches the cluster, until it is accepted", r.testAnAcceptedRisk)
	t.Run("a service account in audit that another release's policy still denies", r.testALeftoverPolicy)
}

// siteWithReader is a site that has a user with the read-only role.
type siteWithReader struct {
	site
	// asReader is the --kubeconfig flag for that user.
	asReader string
}

// createForTest creates the objects of these manifests, and deletes them when the test ends.
func (s site) createForTest(t *testing.T, manifests ...string) {
	s.create(t, manifests...)
	t.Cleanup(func() { s.Kubectl(t, strings.Join(manifests, ""), "delete", "--ignore-not-found", "-f", "-") })
}

func (s siteWithReader) testWaitingNeedsADenial(t *testing.T) {
	require.Contains(t, s.awaitCheck(t, "--wait 1m"), "pass in-force")
	require.Contains(t, s.awaitCheck(t, s.asReader+" --wait 1s", "in-force"), "could not send the dry-run request")

	s.create(t, `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: operator}
rules:
  - {apiGroups: ["*"], resources: ["*"], verbs: [get, list, create]}
  - apiGroups: ["", authentication.k8s.io]
    resources: [serviceaccounts, userextras/authentication.kubernetes.io/node-name]
    verbs: [impersonate]
`)
	operator := s.user(t, "operators", "operator")
	require.Contains(t, s.awaitCheck(t, operator+" --wait 1s", "in-force"), "impersonate the group system:masters")

	out := rig.Must(s.nodeward("", "check"))(t)
	const ending = "the service accounts in enforce mode,\nand any CSI driver.\n\n" +
		"Passed. The checks found 0 failures and 1 warning. Some parts were skipped.\n"
	require.True(t, strings.HasSuffix(out, ending), out)
}

func (s siteWithReader) testOtherKindsOfDaemonSet(t *testing.T) {
	s.create(t, definition("daemonsets.apps.kruise.io", "DaemonSet", "v1alpha1"))
	s.Kubectl(t, "", "wait", "--for=condition=Established", "crd/daemonsets.apps.kruise.io")
	kruise := strings.Replace(agentWith(s.accountNamed("kruise"), patchNodes), "apps/v1", "apps.kruise.io/v1alpha1", 1)
	s.createForTest(t, kruise, accountWith(s.accountNamed("datadog"), patchNodes), `---
apiVersion: v1
kind: Pod
metadata:
  name: a
  namespace: nodeward
  labels: {extendeddaemonset.datadoghq.com/name: agent}
  ownerReferences:
    - {apiVersion: datadoghq.com/v1alpha1, kind: ExtendedDaemonSetReplicaSet, name: agent-1, uid: "1", controller: true}
spec: {serviceAccountName: datadog, containers: [{name: c, image: x}]}
`)
	require.Equal(t, []string{"datadog unconfined own-node", "kruise unconfined own-node"}, s.nodeAccess(t, s.asReader))
	require.Contains(t, s.awaitCheck(t, ""),
		"with the token of any of these service accounts: nodeward/datadog, nodeward/kruise")
}

// The DaemonSet has no permissions of its own, but mounts the token of a service account that may read all Secrets.
func (s siteWithReader) testATokenSecret(t *testing.T) {
	who := s.accountNamed("a")
	daemonSet := strings.Replace(workload("DaemonSet", "a", who, "x"),
		"containers:", "volumes: [{name: v, secret: {secretName: s}}], containers:", 1)
	s.createForTest(t, accountWith(s.accountNamed("powerful"), getSecrets), daemonSet, `---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: s
  namespace: nodeward
  annotations: {kubernetes.io/service-account.name: powerful}
`)
	require.Equal(t, "cluster", findAccount(t, s.scan(t, ""), who).Reach)
	require.Equal(t, "node", findAccount(t, s.scan(t, "", s.asReader), who).Reach)
	require.Contains(t, rig.Must(s.nodeward("", "scan", "-o", "json", s.asReader))(t), "Secrets that were not read")
}

func (s siteWithReader) testPermissionsThatRBACDoesNotShow(t *testing.T) {
	s.createForTest(t,
		workload("DaemonSet", "a", s.accountNamed("abac"), "x"),
		clusterRole("viewer", `{apiGroups: ["", apps], resources: [pods, daemonsets], verbs: [list]}`))
	require.Equal(t, "node", s.scan(t, "")[0].Reach)
	require.Contains(t, s.awaitCheck(t, ""),
		"do not belong to that node with the token of any of these service accounts: nodeward/abac")

	viewer := s.user(t, "viewers", "viewer")
	rig.Await(t, "the viewer's role", func() error {
		// The scan fails for this user, but it prints a report once the role has taken effect.
		if out, err := s.nodeward("", "scan", viewer); out == "" {
			return fmt.Errorf("the scan printed nothing: %w", err)
		}
		return nil
	})
	require.Equal(t, "unknown", s.scan(t, "", viewer)[0].Reach)
	_, err := s.nodeward("", "scan", "-o", "values", viewer)
	require.ErrorContains(t, err, "could not be read")
}

// The name of each case is the clue by which check can tell that the DaemonSet has changed its service account.
func (s siteWithReader) testARenamedServiceAccount(t *testing.T) {
	const oldPod = `---
apiVersion: v1
kind: Pod
metadata:
  name: a-old
  namespace: nodeward
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: a, uid: "1", controller: true}]
spec: {serviceAccountName: old, containers: [{name: c, image: x}]}
`
	oldAccount := s.accountNamed("old")
	for _, c := range []struct {
		name, profile, image string
		hasOldPod            bool
		wantFailing          []string
		wantText             string
	}{
		{
			name:        "its image",
			profile:     "flannel",
			image:       "flannel",
			wantFailing: []string{"agents"},
			wantText:    "runs the image of the profile flannel",
		},
		{
			name:        "an old pod",
			profile:     "own-node",
			image:       "example.com/agent",
			hasOldPod:   true,
			wantFailing: []string{"agents"},
			wantText:    "One DaemonSet has pods with both",
		},
		// This case only warns, because it looks the same as an agent that is listed before it is installed.
		{
			name:     "only its namespace",
			profile:  "own-node",
			image:    "example.com/agent",
			wantText: "warn agents No DaemonSet runs as nodeward/old. Judging by names",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			s.createForTest(t,
				accountWith(oldAccount, patchNodes),
				accountWith(s.accountNamed("new"), patchNodes),
				workload("DaemonSet", "a", oldAccount, c.image))
			values := onlyAgents + strings.Replace(agentEntry(oldAccount, "enforce"), "own-node", c.profile, 1)
			s.Upgrade(t, values)
			defer s.Upgrade(t, values+"auditOnly: true")
			require.Contains(t, s.awaitCheck(t, "--wait 1m"),
				"pass agents These agents are restricted to their own node: nodeward/old")

			if c.hasOldPod {
				s.createForTest(t, oldPod)
			}
			s.Kubectl(t, "", "set", "serviceaccount", "daemonset/a", "new", "-n", s.Name)
			findings := s.awaitCheck(t, "", c.wantFailing...)
			require.Contains(t, findings, c.wantText)
			require.Contains(t, findings, "namespace nodeward and name new")
			require.NotContains(t, findings, "are restricted to their own node")
		})
	}
}

func (s siteWithReader) testAnAcceptedRisk(t *testing.T) {
	who := s.accountNamed("a")
	s.createForTest(t, agentWith(who, patchNodes, getNodesProxy))
	enforced := onlyAgents + agentEntry(who, "enforce")
	s.Upgrade(t, enforced)
	require.Contains(t, s.awaitCheck(t, "", "agents"), "ClusterRoleBinding a (get nodes/proxy)")

	for staleFields, why := range map[string]string{
		"reach: cluster": "it has only a reach",
		"rights: [get nodes/proxy], expires: 2020-01-31": "it expired on 2020-01-31",
		"rights: [get secrets]":                          "does not list. These are not accepted: get nodes/proxy.",
	} {
		s.Upgrade(t, enforced+"accepted: [{account: 'system:serviceaccount:nodeward:a', reason: It must, "+staleFields+"}]")
		require.Regexp(t, "fail accepted .*"+why+".*nodeward scan -o accepted", s.awaitCheck(t, "", "agents", "accepted"))
		_, err := s.nodeward("", "scan", s.asReader)
		require.ErrorContains(t, err, "failed for 1 service account")
	}

	s.Upgrade(t, enforced+rig.Must(s.nodeward("", "scan", "-o", "accepted", s.asReader))(t))
	require.Contains(t, s.awaitCheck(t, ""), "info reach These service accounts can act beyond their own node, "+
		"and the values accept that risk: nodeward/a (reach: cluster)")
	require.Contains(t, rig.Must(s.nodeward("", "check"))(t), "Although they passed, 1 DaemonSet service account")
	require.Contains(t, rig.Must(s.nodeward("", "scan", "nodeward/a", s.asReader))(t), "Accepted because: It must")
}

func (s siteWithReader) testALeftoverPolicy(t *testing.T) {
	who := s.accountNamed("a")
	s.createForTest(t, agentWith(who, patchNodes))
	enforced := writeFile(t, onlyAgents+agentEntry(who, "enforce"))
	rig.Must(s.Helm("install", "earlier", rig.Chart(t), "-n", s.Name, "-f", enforced))(t)
	rig.Must(s.Helm("uninstall", "earlier", "-n", s.Name))(t)

	s.Upgrade(t, onlyAgents+agentEntry(who, "audit"))
	require.Contains(t, s.awaitCheck(t, "--release nodeward", "agents"),
		"policy earlier-nodeward of the release earlier in namespace nodeward still denies")
	s.Kubectl(t, "", "delete", "validatingadmissionpolicybinding", "earlier-nodeward")
	s.awaitCheck(t, "--release nodeward")
}
