package verdict_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fixture"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

// These tests judge manifests. test/integration compares the same logic with a real API server's authorizer.

func read(t *testing.T, input string) snapshot.Snapshot {
	t.Helper()
	manifests, err := snapshot.NewManifests("")
	require.NoError(t, err)
	require.NoError(t, manifests.Add("input", strings.NewReader(input)))
	s, err := manifests.Snapshot()
	require.NoError(t, err)
	require.Empty(t, s.Unread)
	return s
}

func judge(t *testing.T, input string) verdict.Verdict {
	t.Helper()
	s := read(t, input)
	v, err := verdict.Judge(s, verdict.GateOfReleases(s, time.Now()))
	require.NoError(t, err)
	return v
}

// outcome returns the reach of the service account, followed by the name of its worst danger if it has one.
func outcome(v verdict.Verdict, a verdict.Account) string {
	findings := v.Findings(a.Account)
	if len(findings) == 0 {
		return string(a.Reach)
	}
	return string(a.Reach) + " " + findings[0].Danger.Name
}

// worstOutcome returns the outcome for the worst service account in the manifests.
func worstOutcome(t *testing.T, input string) string {
	t.Helper()
	v := judge(t, input)
	return outcome(v, v.Accounts[0])
}

func passes(v verdict.Verdict, failOn rbac.Reach) bool {
	for _, a := range v.Accounts {
		if !a.Passes(failOn) {
			return false
		}
	}
	return true
}

func TestReachOfPermissions(t *testing.T) {
	const (
		approval    = "update certificatesigningrequests/approval certificates.k8s.io"
		nodeClient  = "certificatesigningrequests/nodeclient certificates.k8s.io"
		asAnyUser   = "impersonate:user-info users authentication.k8s.io; "
		asAnyNode   = "impersonate:arbitrary-node nodes authentication.k8s.io; "
		asItsOwnOne = "impersonate:associated-node nodes authentication.k8s.io; "
	)
	// Each text is one role, with semicolons between its rules.
	rolesByOutcome := map[string][]string{
		"node": {
			"get,list,watch pods,nodes,configmaps,pods/logs,nodes/logs,nodes/metrics",
			"* events core,events.k8s.io",
			"create tokenreviews,subjectaccessreviews authentication.k8s.io,authorization.k8s.io",
			"patch nodes storage.k8s.io",
			"update pods/finalizers,pods/*",
			"use securitycontextconstraints security.openshift.io",
			"deletecollection configmaps core a",
			"impersonate:user-info users authentication.k8s.io",
			asAnyUser + "impersonate-on:user-info:list pods",
			asAnyUser + "impersonate-on:serviceaccount:get secrets",
			asItsOwnOne + "impersonate-on:associated-node:patch nodes",
		},

		"others nodes": {"patch nodes/status"},
		"others writes": {
			"patch nodes longhorn.io",
			"create events example.com",
			"* widgets example.com",
			"update */status example.com",
			"create widgets example.com a",
			"update configmaps core settings",
			approval,
			"create " + nodeClient,
		},
		"others evictions":      {"create pods/eviction"},
		"others pod-status":     {"patch pods/status"},
		"others leases":         {"update leases coordination.k8s.io"},
		"others traffic":        {"update endpoints"},
		"others namespaces":     {"patch namespaces"},
		"others pod-ports":      {"get pods/proxy"},
		"others logs":           {"get pods/log", "get nodes/log"},
		"others impersonate-on": {asAnyNode + "impersonate-on:arbitrary-node:patch nodes"},

		"cluster admin":       {"* * *"},
		"cluster kubelet-api": {"get *", "get */proxy"},
		"cluster secrets":     {"patch secrets", "deletecollection secrets"},
		"cluster workloads":   {"create pods core a", "update daemonsets apps.kruise.io"},
		"cluster controllers": {
			"create helmcharts helm.cattle.io",
			"patch helmreleases helm.toolkit.fluxcd.io a",
			"update * source.toolkit.fluxcd.io",
			"create applications,workflows argoproj.io",
			"create taskruns tekton.dev",
			"create scaledjobs keda.sh",
			"create plans upgrade.cattle.io",
		},
		"cluster pod-certificates": {"create podcertificaterequests certificates.k8s.io"},
		"cluster service-accounts": {"patch serviceaccounts"},
		"cluster scheduling":       {"create bindings"},
		"cluster aws-auth":         {"update configmaps", "update configmaps core settings,aws-auth"},
		"cluster tokens":           {"create serviceaccounts/token"},
		"cluster approval":         {approval + "; approve signers certificates.k8s.io"},
		"cluster node-certs":       {"create certificatesigningrequests," + nodeClient},
		"cluster impersonate-on":   {asAnyUser + "impersonate-on:user-info:get secrets"},
	}
	for want, roles := range rolesByOutcome {
		for _, rules := range roles {
			v := judge(t, fixture.Agent(strings.Split(rules, ";")...))
			agent := v.Accounts[0]
			require.Equal(t, want, outcome(v, agent), rules)
			require.Equal(t, want == "node", agent.Passes(rbac.Others), rules)
			for _, finding := range v.Findings(agent.Account) {
				require.NotEmpty(t, finding.Danger.Fix, rules)
			}
		}
	}
}

func TestReachOfPermissionsInANamespace(t *testing.T) {
	for _, c := range []struct{ namespace, rule, want string }{
		{"tools", "patch nodes,persistentvolumes", "node"},
		{"tools", "get nodes/proxy", "node"},
		{"tools", "update configmaps", "others writes"},
		{"kube-system", "update configmaps", "cluster aws-auth"},
		{"tools", "patch namespaces", "others namespaces"},
		{"tools", "get secrets", "cluster secrets"},
	} {
		require.Equal(t, c.want, worstOutcome(t, fixture.InNamespace(c.namespace, fixture.Agent(c.rule))), c)
	}
}

func TestAMissingRoleMayGrantAnything(t *testing.T) {
	v := judge(t, fixture.DaemonSet("a")+fixture.Bound("a", "elsewhere"))
	agent := v.Accounts[0]
	require.Equal(t, "unknown missing-role", outcome(v, agent))
	require.Equal(t, verdict.Unrestricted, agent.Nodes)
	require.Contains(t, v.Findings(agent.Account)[0].Danger.Fix, "Add the role to the input")
}

func initContainerWith(field string) string { return "initContainers: [{name: i, " + field + "}]" }

func TestChangingTheConfigurationOfADaemonSetReachesTheCluster(t *testing.T) {
	for _, use := range []string{
		"volumes: [{name: v, configMap: {name: c}}]",
		"volumes: [{name: v, projected: {sources: [{configMap: {name: c}}]}}]",
		initContainerWith("env: [{name: T, valueFrom: {configMapKeyRef: {name: c, key: k}}}]"),
		initContainerWith("envFrom: [{configMapRef: {name: c}}]"),
	} {
		for _, c := range []struct{ namespace, rule, want string }{
			{"tools", "update configmaps", "cluster agent-config"},
			{"tools", "patch * core c", "cluster"},
			{"", "patch configmaps core c", "cluster agent-config"},
			{"tools", "update configmaps core lock", "others writes"},
			{"other", "update configmaps", "others writes"},
		} {
			grant := fixture.Granted("a", c.rule)
			if c.namespace != "" {
				grant = fixture.InNamespace(c.namespace, grant)
			}
			daemonSet := fixture.Workload{Account: "a", PodFields: use}.String()
			require.Contains(t, worstOutcome(t, daemonSet+grant), c.want, "%s: %v", use, c)
		}
	}
}

func TestOnlyWhatRunsOnEveryNodeCanFail(t *testing.T) {
	for _, c := range []struct {
		apiVersion, kind string
		isOnEveryNode    bool
	}{
		{"apps.kruise.io/v1alpha1", "DaemonSet", true},
		{"datadoghq.com/v1alpha1", "ExtendedDaemonSet", true},
		{"apps/v1", "Deployment", false},
		{"argoproj.io/v1alpha1", "Rollout", false},
	} {
		workload := strings.Replace(fixture.Workload{Kind: c.kind, Account: "a"}.String(), "apps/v1", c.apiVersion, 1)
		v := judge(t, workload+fixture.Granted("a", "patch nodes"))
		require.Equal(t, c.isOnEveryNode, v.Accounts[0].HasDaemonSet(), c.kind)
		require.Equal(t, !c.isOnEveryNode, passes(v, rbac.Others), c.kind)
	}
}

func TestAWriterOfNodesIsReportedWithoutAWorkload(t *testing.T) {
	grant := fixture.Granted("a", "patch nodes")
	writer := judge(t, grant).Accounts[0]
	require.Equal(t, "tools/a", writer.String())
	require.Equal(t, verdict.Unrestricted, writer.Nodes)

	toGroup := fixture.BoundAs("kind: Group, name: 'system:serviceaccounts:ci'", grant)
	require.Contains(t, judge(t, toGroup).Notes[0], "Every service account in ci may write Nodes")
}

func TestTheProfileGoesByTheImage(t *testing.T) {
	for profile, images := range map[string][]string{
		"aws-ebs-csi-driver": {"public.ecr.aws/ebs-csi-driver/aws-ebs-csi-driver:v1"},
		"kured":              {"localhost:5000/a/b/kured@sha256:00"},
		"calico-node":        {"example.com/rancher/mirrored-calico-node:v3", "calico/node", "rancher/hardened-calico:v3"},
		"cilium":             {"mcr.microsoft.com/containernetworking/cilium/cilium-distroless:v1"},
		"own-node":           {"node:22", "example.com/not-kured", "example.com/kured/exporter:1"},
	} {
		for _, image := range images {
			daemonSet := fixture.Workload{Account: "a", Image: image}
			require.Equal(t, profile, profileOf(t, daemonSet.String()), image)
			deployment := fixture.Workload{Kind: "Deployment", Account: "a", Image: image}
			require.Empty(t, profileOf(t, deployment.String()), image)
		}
	}
}

func TestTheProfileOfAPodWithTwoImages(t *testing.T) {
	for _, c := range []struct{ first, second, want string }{
		{"rancher/hardened-calico", "rancher/hardened-flannel", "canal"},
		{"flannel", "calico/node", "canal"},
		{"flannel", "busybox", "flannel"},
		{"flannel", "kured", "own-node"},
	} {
		daemonSet := fixture.Workload{Account: "a", Image: c.first}.String()
		daemonSet = strings.Replace(daemonSet, "containers: [", "containers: [{image: "+c.second+"}, ", 1)
		require.Equal(t, c.want, profileOf(t, daemonSet), c)
	}
}

// profileOf returns the profile for a workload that may write Nodes.
func profileOf(t *testing.T, workload string) string {
	return judge(t, workload+fixture.Bound("a", "system:node")).Accounts[0].Profile
}

func TestAMountOfTheKubeletsCredentialIsANote(t *testing.T) {
	notes := func(image, volume, path string) string {
		volumes := "volumes: [{name: v, hostPath: {path: " + path + "}}]"
		daemonSet := fixture.Workload{Account: "a", Image: image, PodFields: volumes}.String()
		v := judge(t, strings.ReplaceAll(daemonSet, "{name: v", "{name: "+volume))
		require.True(t, passes(v, rbac.Others))
		return strings.Join(v.Accounts[0].Notes, "")
	}
	for _, path := range []string{
		"/", "/var/lib/kubelet", "/etc/kubernetes/kubelet.conf", "/var/lib/kubelet/pki/kubelet.key",
		"/var/lib/k0s/kubelet.conf", "/var/lib/k0s/kubelet-bootstrap.conf", "/var/lib/k0s/kubelet/pki",
	} {
		want := "mount " + path + " from the host, so they can read the kubelet's kubeconfig or keys. Nothing is needed"
		require.Contains(t, notes("x", "v", path), want)
	}
	require.Empty(t, notes("x", "v", "/var/lib/kubelet/pods"))

	const fluid = "fluid-csi:v1"
	require.Regexp(t, "/srv/config .* Move Fluid to nodeward", notes(fluid, "kubelet-kube-config", "/srv/config"))
	require.Regexp(t, "/srv/kubelet .* use nodeward's sidecar mode", notes(fluid, "kubelet-dir", "/srv/kubelet"))
	require.Empty(t, notes(fluid, "kubelet-kube-config", "/run/nodeward/kubeconfig"))
}
