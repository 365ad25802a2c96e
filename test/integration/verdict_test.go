package integration

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// randomAgents returns their manifests, and values that enforce, audit or accept some of them.
func randomAgents(random *rand.Rand, accounts []rig.Account) (manifests, values string) {
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	var agents, accepted string
	for _, who := range accounts {
		var rules string
		for range 1 + random.IntN(2) {
			resource, group, _ := strings.Cut(pick("nodes", "nodes", "nodes", "nodes/status", "events", "pods", "pods/status", "pods/eviction", "secrets",
				"serviceaccounts/token", "leases coordination.k8s.io", "csinodes storage.k8s.io", "widgets example.com", "*/status"), " ")
			names := pick("", "", "", "other")
			if resource == "serviceaccounts/token" {
				names = accounts[random.IntN(len(accounts))].Name
			}
			rules += fmt.Sprintf("{apiGroups: [%q], resources: [%q], verbs: [%q], resourceNames: [%s]},", group, resource, pick("list", "patch", "patch", "create", "delete", "*"), names)
		}
		manifests += agentWith(who, rules)
		if action := pick("", "audit", "enforce", "enforce"); action != "" {
			entry := pick("pods: {nodeField: spec.nodeName}", "pods: {deny: true}", "serviceaccounts/token: {onlyUnbound: true}", "secrets: {deny: true}",
				"leases.coordination.k8s.io: {nodeField: metadata.name}", "widgets.example.com: {onlyAnnotations: [a]}")
			agents += strings.Replace(agentValues(who, action), "}\n", ", objects: {resources: {"+entry+", csinodes.storage.k8s.io: {nodeField: metadata.name}}}}\n", 1)
		}
		if rights := pick("", "", "", "* nodes,pods", "* *.*"); rights != "" {
			accepted += fmt.Sprintf("  - {account: %s/%s, rights: [%q], reason: It must}\n", who.Namespace, who.Name, rights)
		}
	}
	return manifests, "driver: {enabled: false}\nagents:\n" + agents + "accepted:\n" + accepted
}

// writesOfOthers are requests, with their bodies, that change what belongs to the Node "other".
func writesOfOthers() map[string]string {
	writes := map[string]string{
		"POST /api/v1/nodes":                      "metadata: {name: new}",
		"POST " + victims + "pods/other/eviction": "{apiVersion: policy/v1, kind: Eviction, metadata: {name: other}}",
		"PATCH /api/v1/nodes/other/status":        relabel,
		"PATCH " + victims + "pods/other/status":  relabel,
	}
	for _, collection := range []string{
		"/api/v1/nodes", victims + "pods", victims + "secrets", "/apis/storage.k8s.io/v1/csinodes",
		"/apis/coordination.k8s.io/v1/namespaces/victims/leases", "/apis/example.com/v1/namespaces/victims/widgets",
	} {
		writes["PATCH "+collection+"/other"], writes["DELETE "+collection+"/other"] = relabel, ""
	}
	return writes
}

func TestTheCommandsAgreeOnRandomClusters(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.CreateNamespace(t, s.Name)
	s.CreateNode(t, "other", nil)
	s.CreateAccount(t, rig.Account{Namespace: "victims", Name: "default"})
	s.Kubectl(t, definition("widgets.example.com", "Widget", "v1")+`---
{apiVersion: v1, kind: Pod, metadata: {namespace: victims, name: other}, spec: {nodeName: other, `+anyImage+`}}
---
{apiVersion: v1, kind: Secret, metadata: {namespace: victims, name: other}}
---
{apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: other}, spec: {drivers: []}}
---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: victims, name: other}}
`, "create", "-f", "-")
	await(t, s.Admin, "POST /apis/example.com/v1/namespaces/victims/widgets", "{apiVersion: example.com/v1, kind: Widget, metadata: {name: other}}", "")
	for request, body := range writesOfOthers() {
		await(t, s.Admin, request+"?dryRun=All", body, "")
	}
	var accounts []rig.Account
	for _, name := range rig.Keys("agent", 25) {
		accounts = append(accounts, rig.Account{Namespace: s.Name, Name: name})
	}

	seen := map[string]int{}
	for seed, unlisted := range []string{"", "enforce", "audit"} {
		manifests, values := randomAgents(rand.New(rand.NewPCG(uint64(seed), 0)), accounts)
		values += "unlisted: {action: " + unlisted + "}\n"
		s.Kubectl(t, manifests, "apply", "--server-side", "--force-conflicts", "-f", "-")
		s.Upgrade(t, values)
		live := slices.DeleteFunc(s.scan(t, ""), func(a scanned) bool { return a.Namespace == "victims" })
		rendered := rig.Must(s.Helm("template", s.Name, rig.Chart(t), "-n", s.Name, "--kube-version", "1.30.0", "-f", writeFile(t, values)))(t)
		require.Equal(t, live, s.scan(t, manifests+rendered, "-f", "-"), "seed %d", seed)

		var failing []string
		named := map[string][]string{}
		hasStaleEntry := false
		for _, a := range live {
			who := rig.Account{Namespace: a.Namespace, Name: a.Name}
			hasStaleEntry = hasStaleEntry || len(a.NotAccepted) > 0
			reachesCluster := slices.ContainsFunc(a.Rights, func(r scannedRight) bool { return r.Reach == "cluster" && !r.Accepted })
			if reachesCluster && strings.Contains(values, strings.TrimSuffix(agentValues(who, "enforce"), "}\n")) {
				failing = []string{"agents"}
			}
			if a.Accepted == "" && a.Reach != "node" {
				named[a.Reach] = append(named[a.Reach], a.Namespace+"/"+a.Name)
			}
			seen[a.Reach+" "+a.Nodes]++
		}
		if hasStaleEntry {
			failing = append(failing, "accepted")
		}
		said := s.await(t, "", failing...)
		require.ElementsMatch(t, named["cluster"], namesAfter(said, "can reach the whole cluster with the token of any of these service accounts: "), "seed %d", seed)
		require.ElementsMatch(t, named["others"], namesAfter(said, "do not belong to that node with the token of any of these service accounts: "), "seed %d", seed)

		for _, a := range live {
			if a.Reach != "node" {
				continue
			}
			token := s.WithToken(s.Token(t, rig.Account{Namespace: a.Namespace, Name: a.Name}, s.node))
			for request, body := range writesOfOthers() {
				rig.Until(t, fmt.Sprintf("%s of seed %d to be refused %s", a.Name, seed, request), func() bool {
					_, err := send(t, token, request+"?dryRun=All", body)
					return apierrors.IsForbidden(err)
				})
			}
		}
		s.Kubectl(t, "", "delete", "pods", "--all", "-n", s.Name, "--force")
		s.Upgrade(t, values+"auditOnly: true") // The next values list other agents.
	}
	for _, kind := range []string{"node confined", "node none", "others confined", "others audit", "others unconfined", "others none", "cluster none"} {
		require.NotZero(t, seen[kind], kind)
	}
}

// namesAfter returns the list that follows the text, up to the finding's cure.
func namesAfter(said, text string) []string {
	_, rest, _ := strings.Cut(said, text)
	list, _, _ := strings.Cut(rest, ". ")
	return strings.Fields(strings.ReplaceAll(list, ",", ""))
}

func TestWhatOnlyAClusterShows(t *testing.T) {
	t.Parallel()
	authorized := writeFile(t, `{"apiVersion":"abac.authorization.kubernetes.io/v1beta1","kind":"Policy","spec":{"user":"system:serviceaccount:nodeward:abac","resource":"nodes"}}`)
	s := newSiteWith(t, rig.Options{Flags: []string{"--authorization-mode=ABAC", "--authorization-policy-file=" + authorized}})
	s.CreateNamespace(t, s.Name)
	reader := s.reader(t)
	account := func(name string) rig.Account { return rig.Account{Namespace: s.Name, Name: name} }
	const patchNodes, noDriver = `{apiGroups: [""], resources: [nodes], verbs: [patch]},`, "driver: {enabled: false}\nagents:\n"
	create := func(t *testing.T, objects string) {
		s.Kubectl(t, objects, "create", "-f", "-")
		t.Cleanup(func() { s.Kubectl(t, objects, "delete", "--ignore-not-found", "-f", "-") })
	}
	s.Upgrade(t, noDriver)

	t.Run("waiting needs a denial, also with no driver and no right to try", func(t *testing.T) {
		require.Contains(t, s.await(t, "--wait 1m"), "pass in-force")
		require.Contains(t, s.await(t, reader+" --wait 1s", "in-force"), "could not send the dry-run request")
		s.Kubectl(t, `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: operator}, rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get, list, create]},
			{apiGroups: ["", authentication.k8s.io], resources: [serviceaccounts, userextras/authentication.kubernetes.io/node-name], verbs: [impersonate]}]}`, "create", "-f", "-")
		require.Contains(t, s.await(t, s.user(t, "operators", "operator")+" --wait 1s", "in-force"), "impersonate the group system:masters")
		out := rig.Must(s.nodeward("", "check"))(t)
		require.True(t, strings.HasSuffix(out, "the service accounts in enforce mode,\nand any CSI driver.\n\nPassed. The checks found 0 failures and 1 warning. Some parts were skipped.\n"), out)
	})

	t.Run("other kinds of DaemonSet, and their pods", func(t *testing.T) {
		s.Kubectl(t, definition("daemonsets.apps.kruise.io", "DaemonSet", "v1alpha1"), "create", "-f", "-")
		s.Kubectl(t, "", "wait", "--for=condition=Established", "crd/daemonsets.apps.kruise.io")
		create(t, strings.Replace(agentWith(account("kruise"), patchNodes), "apps/v1", "apps.kruise.io/v1alpha1", 1)+grantTo(account("datadog"), patchNodes)+`---
{apiVersion: v1, kind: Pod, spec: {serviceAccountName: datadog, `+anyImage+`}, metadata: {name: a, namespace: nodeward, labels: {extendeddaemonset.datadoghq.com/name: agent},
  ownerReferences: [{apiVersion: datadoghq.com/v1alpha1, kind: ExtendedDaemonSetReplicaSet, name: agent-1, uid: "1", controller: true}]}}`)
		require.Equal(t, []string{"datadog unconfined own-node", "kruise unconfined own-node"}, s.states(t, reader))
		require.Contains(t, s.await(t, ""), "with the token of any of these service accounts: nodeward/datadog, nodeward/kruise")
	})

	t.Run("a token Secret counts for whoever may see it", func(t *testing.T) {
		create(t, grantTo(account("powerful"), `{apiGroups: [""], resources: [secrets], verbs: [get]}`)+
			strings.Replace(workload("DaemonSet", "a", account("a"), "x"), "containers:", "volumes: [{name: v, secret: {secretName: s}}], containers:", 1)+`---
{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: s, namespace: nodeward, annotations: {kubernetes.io/service-account.name: powerful}}}`)
		require.Equal(t, "cluster", find(t, s.scan(t, ""), account("a")).Reach)
		require.Equal(t, "node", find(t, s.scan(t, "", reader), account("a")).Reach)
		require.Contains(t, rig.Must(s.nodeward("", "scan", "-o", "json", reader))(t), "Secrets that were not read")
	})

	t.Run("rights that cannot be read, or that another authorizer gives", func(t *testing.T) {
		create(t, workload("DaemonSet", "a", account("abac"), "x")+`---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: viewer}, rules: [{apiGroups: ["", apps], resources: [pods, daemonsets], verbs: [list]}]}`)
		require.Equal(t, "node", s.scan(t, "")[0].Reach)
		require.Contains(t, s.await(t, ""), "do not belong to that node with the token of any of these service accounts: nodeward/abac")
		viewer := s.user(t, "viewers", "viewer")
		rig.Until(t, "the viewer's role", func() bool { out, _ := s.nodeward("", "scan", viewer); return out != "" })
		require.Equal(t, "unknown", s.scan(t, "", viewer)[0].Reach)
		_, err := s.nodeward("", "scan", "-o", "values", viewer)
		require.ErrorContains(t, err, "could not be read")
	})

	t.Run("an agent whose account is renamed", func(t *testing.T) {
		for _, c := range []struct {
			name, profile string
			hasOldPod     bool
			failing       []string
			says          string
		}{
			{"its image", "flannel", false, []string{"agents"}, "runs the image of the profile flannel"},
			{"an old pod", "own-node", true, []string{"agents"}, "One DaemonSet has pods with both"},
			// This looks the same as an agent that is listed before it is installed.
			{"only its namespace", "own-node", false, nil, "warn agents No DaemonSet runs as nodeward/old. Judging by names"},
		} {
			t.Run(c.name, func(t *testing.T) {
				image := map[string]string{"own-node": "example.com/agent", "flannel": "flannel"}[c.profile]
				create(t, grantTo(account("old"), patchNodes)+grantTo(account("new"), patchNodes)+workload("DaemonSet", "a", account("old"), image))
				values := noDriver + strings.Replace(agentValues(account("old"), "enforce"), "own-node", c.profile, 1)
				s.Upgrade(t, values)
				defer s.Upgrade(t, values+"auditOnly: true")
				require.Contains(t, s.await(t, "--wait 1m"), "pass agents These agents are restricted to their own node: nodeward/old")
				if c.hasOldPod {
					create(t, `---
{apiVersion: v1, kind: Pod, metadata: {name: a-old, namespace: nodeward,
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: a, uid: "1", controller: true}]},
  spec: {serviceAccountName: old, containers: [{name: c, image: x}]}}`)
				}
				s.Kubectl(t, "", "set", "serviceaccount", "daemonset/a", "new", "-n", s.Name)
				said := s.await(t, "", c.failing...)
				require.Contains(t, said, c.says)
				require.Contains(t, said, "namespace nodeward and name new")
				require.NotContains(t, said, "are restricted to their own node")
			})
		}
	})

	t.Run("an enforced account that reaches the cluster, until it is accepted", func(t *testing.T) {
		create(t, agentWith(account("a"), patchNodes+`{apiGroups: [""], resources: [nodes/proxy], verbs: [get]}`))
		s.Upgrade(t, noDriver+agentValues(account("a"), "enforce"))
		require.Contains(t, s.await(t, "", "agents"), "ClusterRoleBinding a (get nodes/proxy)")
		entry := noDriver + agentValues(account("a"), "enforce") + "accepted: [{account: 'system:serviceaccount:nodeward:a', reason: It must, %s}]"
		for stale, why := range map[string]string{
			"reach: cluster": "it has only a reach",
			"rights: [get nodes/proxy], expires: 2020-01-31": "it expired on 2020-01-31",
			"rights: [get secrets]":                          "does not list. These are not accepted: get nodes/proxy.",
		} {
			s.Upgrade(t, fmt.Sprintf(entry, stale))
			require.Regexp(t, "fail accepted .*"+why+".*nodeward scan -o accepted", s.await(t, "", "agents", "accepted"))
			_, err := s.nodeward("", "scan", reader)
			require.ErrorContains(t, err, "failed for 1 service account")
		}
		s.Upgrade(t, noDriver+agentValues(account("a"), "enforce")+rig.Must(s.nodeward("", "scan", "-o", "accepted", reader))(t))
		require.Contains(t, s.await(t, ""), "info reach These service accounts can act beyond their own node, and the values accept that risk: nodeward/a (reach: cluster)")
		require.Contains(t, rig.Must(s.nodeward("", "check"))(t), "They do not cover 1 DaemonSet service account")
		require.Contains(t, rig.Must(s.nodeward("", "scan", "nodeward/a", reader))(t), "Accepted because: It must")
	})

	t.Run("an account in audit that a policy left by another release denies", func(t *testing.T) {
		create(t, agentWith(account("a"), patchNodes))
		rig.Must(s.Helm("install", "earlier", rig.Chart(t), "-n", s.Name, "-f", writeFile(t, noDriver+agentValues(account("a"), "enforce"))))(t)
		rig.Must(s.Helm("uninstall", "earlier", "-n", s.Name))(t)
		s.Upgrade(t, noDriver+agentValues(account("a"), "audit"))
		require.Contains(t, s.await(t, "--release nodeward", "agents"), "policy earlier-nodeward of the release earlier in namespace nodeward still denies")
		s.Kubectl(t, "", "delete", "validatingadmissionpolicybinding", "earlier-nodeward")
		s.await(t, "--release nodeward")
	})
}
