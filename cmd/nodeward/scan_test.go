package main

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/manifests"
)

// The integration tests hold the counting of rights to a real API server's. These are about manifests.

type scanned struct {
	OK       bool
	Accounts []scannedAccount
	Unread   []struct{ What, Why, Cure string }
	Notes    []string
}

type scannedAccount struct {
	Namespace, Name, Reach, Accepted, Nodes, Profile string
	DaemonSet                                        bool
	Rights                                           []struct{ Cause, Cure, Namespace, Through string }
	Notes, NotAccepted                               []string
}

func nodeward(stdin string, args ...string) (string, error) {
	var out strings.Builder
	root := newRoot()
	root.SetArgs(args)
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(io.Discard)
	err := root.Execute()
	return out.String(), err
}

func scanOf(t *testing.T, input string, args ...string) (report scanned) {
	t.Helper()
	out, err := nodeward(input, append([]string{"scan", "-o", "json", "-f", "-"}, args...)...)
	require.NoError(t, json.Unmarshal([]byte(out), &report), "%v\n%s", err, input)
	require.Equal(t, report.OK, err == nil, err)
	return report
}

// running returns a workload with no namespace. more are further fields of its pod.
func running(kind, account, image, more string) string {
	return fmt.Sprintf("---\napiVersion: apps/v1\nkind: %s\nmetadata: {name: %s}\nspec: {template: {spec: {serviceAccountName: %[2]s, containers: [{name: c, image: %q, volumeMounts: [{name: v}]}], %s}}}\n",
		kind, account, image, more)
}

func daemonSet(account string) string { return running("DaemonSet", account, "example.com/x", "") }

// bound binds a ClusterRole to the account in namespace tools, for the whole cluster.
func bound(account, role string) string {
	return fmt.Sprintf(`---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %q}
roleRef: {kind: ClusterRole, name: %q}
subjects: [{kind: ServiceAccount, name: %s, namespace: tools}]
`, account+"-"+role, role, account)
}

// granted takes rules as "VERBS RESOURCES [GROUP [NAMES]]", with commas in each and "core" for that group.
func granted(account string, rules ...string) string {
	var written []string
	for _, rule := range rules {
		f := append(strings.Fields(rule), "", "")
		list := func(text string) string { return `["` + strings.ReplaceAll(text, ",", `","`) + `"]` }
		written = append(written, fmt.Sprintf("{verbs: %s, resources: %s, apiGroups: %s, resourceNames: [%s]}", list(f[0]), list(f[1]), list(strings.ReplaceAll(f[2], "core", "")), f[3]))
	}
	return fmt.Sprintf("---\napiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: %s}\nrules: [%s]\n", account, strings.Join(written, ", ")) + bound(account, account)
}

// inNamespace turns the ClusterRoleBindings into RoleBindings there.
func inNamespace(namespace, input string) string {
	return strings.ReplaceAll(input, "kind: ClusterRoleBinding\nmetadata: {", "kind: RoleBinding\nmetadata: {namespace: "+namespace+", ")
}

func (a scannedAccount) verdict() string {
	if len(a.Rights) == 0 {
		return a.Reach
	}
	return a.Reach + " " + a.Rights[0].Cause
}

func TestReachOfRights(t *testing.T) {
	const certificates, authentication = " certificates.k8s.io", " authentication.k8s.io"
	for rules, want := range map[string]string{
		"get,list,watch pods,nodes,configmaps,pods/logs,nodes/logs,nodes/metrics": "node",
		"* events core,events.k8s.io": "node",
		"create tokenreviews,subjectaccessreviews authentication.k8s.io,authorization.k8s.io": "node",
		"patch nodes storage.k8s.io":                           "node",
		"update pods/finalizers,pods/*":                        "node",
		"use securitycontextconstraints security.openshift.io": "node",
		"deletecollection configmaps core a":                   "node",

		"patch nodes/status":                "others nodes",
		"patch nodes longhorn.io":           "others writes",
		"create events example.com":         "others writes",
		"* widgets example.com":             "others writes",
		"update */status example.com":       "others writes",
		"create widgets example.com a":      "others writes",
		"create pods/eviction":              "others evictions",
		"patch pods/status":                 "others pod-status",
		"update leases coordination.k8s.io": "others leases",
		"update endpoints":                  "others traffic",
		"patch namespaces":                  "others namespaces",
		"get pods/proxy":                    "others pod-ports",
		"update configmaps core settings":   "others writes",
		"get pods/log":                      "others logs",
		"get nodes/log":                     "others logs",

		"* * *":                            "cluster admin",
		"get *":                            "cluster kubelet-api",
		"get */proxy":                      "cluster kubelet-api",
		"patch secrets":                    "cluster secrets",
		"deletecollection secrets":         "cluster secrets",
		"create pods core a":               "cluster workloads",
		"update daemonsets apps.kruise.io": "cluster workloads",
		"create helmcharts helm.cattle.io": "cluster controllers",
		"patch helmreleases helm.toolkit.fluxcd.io a":       "cluster controllers",
		"update * source.toolkit.fluxcd.io":                 "cluster controllers",
		"create applications,workflows argoproj.io":         "cluster controllers",
		"create taskruns tekton.dev":                        "cluster controllers",
		"create scaledjobs keda.sh":                         "cluster controllers",
		"create plans upgrade.cattle.io":                    "cluster controllers",
		"create podcertificaterequests certificates.k8s.io": "cluster pod-certificates",
		"patch serviceaccounts":                             "cluster service-accounts",
		"create bindings":                                   "cluster scheduling",
		"update configmaps":                                 "cluster aws-auth",
		"update configmaps core settings,aws-auth":          "cluster aws-auth",
		"create serviceaccounts/token":                      "cluster tokens",

		"update certificatesigningrequests/approval" + certificates:                                           "others writes",
		"update certificatesigningrequests/approval" + certificates + "; approve signers" + certificates:      "cluster approval",
		"create certificatesigningrequests/nodeclient" + certificates:                                         "others writes",
		"create certificatesigningrequests,certificatesigningrequests/nodeclient" + certificates:              "cluster node-certs",
		"impersonate:user-info users" + authentication:                                                        "node",
		"impersonate:user-info users" + authentication + "; impersonate-on:user-info:list pods":               "node",
		"impersonate:user-info users" + authentication + "; impersonate-on:serviceaccount:get secrets":        "node",
		"impersonate:user-info users" + authentication + "; impersonate-on:user-info:get secrets":             "cluster impersonate-on",
		"impersonate:arbitrary-node nodes" + authentication + "; impersonate-on:arbitrary-node:patch nodes":   "others impersonate-on",
		"impersonate:associated-node nodes" + authentication + "; impersonate-on:associated-node:patch nodes": "node",
	} {
		report := scanOf(t, daemonSet("a")+granted("a", strings.Split(rules, ";")...))
		require.Equal(t, want, report.Accounts[0].verdict(), rules)
		require.Equal(t, want == "node", report.OK, rules)
		for _, right := range report.Accounts[0].Rights {
			require.NotEmpty(t, right.Cure, rules)
		}
	}
}

func TestReachOfRightsInANamespace(t *testing.T) {
	for rule, want := range map[string]string{
		"tools patch nodes,persistentvolumes": "node",
		"tools get nodes/proxy":               "node",
		"tools update configmaps":             "others writes",
		"kube-system update configmaps":       "cluster aws-auth",
		"tools patch namespaces":              "others namespaces",
		"tools get secrets":                   "cluster secrets",
	} {
		namespace, rule, _ := strings.Cut(rule, " ")
		require.Equal(t, want, scanOf(t, daemonSet("a")+inNamespace(namespace, granted("a", rule))).Accounts[0].verdict(), rule)
	}
}

// installYAML enforces the account fluid-system/fluid-csi, and accepts these entries, in JSON.
func installYAML(t *testing.T, accepted string) string {
	install, err := fs.ReadFile(manifests.FS(), "install.yaml")
	require.NoError(t, err)
	require.Contains(t, string(install), `\"accepted\":[]`)
	return "---\n" + strings.Replace(string(install), `\"accepted\":[]`, `\"accepted\":[`+strings.ReplaceAll(accepted, `"`, `\"`)+`]`, 1)
}

func asEnforced(input string) string {
	return strings.ReplaceAll(input, "namespace: tools", "namespace: fluid-system")
}

func TestATokenReachesAsFarAsItsAccount(t *testing.T) {
	const makes = "create serviceaccounts/token core "
	for others, want := range map[string]string{
		"": "unknown tokens",
		"---\n{kind: ServiceAccount, metadata: {name: b}}":    "node",
		granted("b", "get pods"):                              "node",
		granted("b", "delete pods"):                           "others tokens",
		granted("b", "get secrets"):                           "cluster tokens",
		granted("c", "get secrets"):                           "unknown tokens",
		granted("b", makes+"a"):                               "node",
		bound("b", "elsewhere"):                               "unknown tokens",
		granted("b", makes+"c") + granted("c", "get secrets"): "cluster tokens",
		strings.ReplaceAll(granted("b", "get secrets"), "namespace: tools", "namespace: other"): "cluster tokens",
	} {
		require.Equal(t, want, scanOf(t, daemonSet("a")+granted("a", makes+"b")+others).Accounts[0].verdict(), others)
	}

	// A token that it makes for itself may name any node.
	own := installYAML(t, "") + daemonSet("fluid-csi") + asEnforced(granted("fluid-csi", "patch nodes", makes+"fluid-csi"))
	report := scanOf(t, own, "--fail-on", "cluster")
	require.Equal(t, "confined others tokens", report.Accounts[0].Nodes+" "+report.Accounts[0].verdict())
	require.Equal(t, "may patch nodes as fluid-system/fluid-csi", report.Accounts[0].Rights[0].Through)
	require.False(t, report.OK)
}

func TestATokenSecretCounts(t *testing.T) {
	const secret = "---\n{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: s, annotations: {kubernetes.io/service-account.name: b}}}\n"
	withEnv := func(env string) string { return "initContainers: [{name: i, " + env + "}]" }
	for _, use := range []string{
		"volumes: [{name: v, secret: {secretName: s}}]", "volumes: [{name: v, projected: {sources: [{secret: {name: s}}]}}]",
		withEnv("env: [{name: T, valueFrom: {secretKeyRef: {name: s, key: token}}}]"), withEnv("envFrom: [{secretRef: {name: s}}]"),
	} {
		input := running("DaemonSet", "a", "x", use) + granted("b", "patch nodes")
		report := scanOf(t, input+secret)
		require.Equal(t, []string{"b others nodes", "a others token-secret"},
			[]string{report.Accounts[0].Name + " " + report.Accounts[0].verdict(), report.Accounts[1].Name + " " + report.Accounts[1].verdict()}, use)
		require.True(t, report.Accounts[0].DaemonSet)

		report = scanOf(t, input)
		require.True(t, report.OK, "an unread Secret leaves the reach alone")
		require.Contains(t, report.Notes[0], "Secrets that were not read")
		require.True(t, scanOf(t, input+strings.Replace(secret, "kubernetes.io/service-account-token", "Opaque", 1)).OK)
	}
}

func TestAMountOfTheKubeletsCredentialIsANote(t *testing.T) {
	notes := func(image, volume, path string) string {
		input := strings.ReplaceAll(running("DaemonSet", "a", image, "volumes: [{name: v, hostPath: {path: "+path+"}}]"), "{name: v", "{name: "+volume)
		report := scanOf(t, input)
		require.True(t, report.OK)
		return strings.Join(report.Accounts[0].Notes, "")
	}
	for _, path := range []string{"/", "/var/lib/kubelet", "/etc/kubernetes/kubelet.conf", "/var/lib/kubelet/pki/kubelet.key",
		"/var/lib/k0s/kubelet.conf", "/var/lib/k0s/kubelet-bootstrap.conf", "/var/lib/k0s/kubelet/pki"} {
		require.Contains(t, notes("x", "v", path), "mount "+path+" from the host, so they can read the kubelet's kubeconfig or keys. Nothing is needed")
	}
	require.Empty(t, notes("x", "v", "/var/lib/kubelet/pods"))
	require.Regexp(t, "/srv/config .* Move Fluid to nodeward", notes("fluid-csi:v1", "kubelet-kube-config", "/srv/config"))
	require.Regexp(t, "/srv/kubelet .* use nodeward's sidecar mode", notes("fluid-csi:v1", "kubelet-dir", "/srv/kubelet"))
	require.Empty(t, notes("fluid-csi:v1", "kubelet-kube-config", "/run/nodeward/kubeconfig"))
}

func TestWhatRunsOnEveryNode(t *testing.T) {
	rights := granted("a", "patch nodes")
	for kind, want := range map[string]bool{
		"apps.kruise.io/v1alpha1 DaemonSet": true, "datadoghq.com/v1alpha1 ExtendedDaemonSet": true, "apps/v1 Deployment": false, "argoproj.io/v1alpha1 Rollout": false,
	} {
		version, kind, _ := strings.Cut(kind, " ")
		report := scanOf(t, strings.Replace(running(kind, "a", "x", ""), "apps/v1", version, 1)+rights, "--allow-no-daemonsets")
		require.Equal(t, []bool{want, !want}, []bool{report.Accounts[0].DaemonSet, report.OK}, kind)
	}
	report := scanOf(t, rights)
	require.Equal(t, "a unconfined", report.Accounts[0].Name+" "+report.Accounts[0].Nodes, "it is listed with no workload in sight")
	require.Contains(t, scanOf(t, strings.Replace(rights, "ServiceAccount, name: a, namespace: tools", "Group, name: 'system:serviceaccounts:ci'", 1)).Notes[0], "Every service account in ci may write Nodes")
}

func TestTheGate(t *testing.T) {
	entry := func(name, permission string) string {
		return fmt.Sprintf(`{"account":{"namespace":"fluid-system","name":%q},"rights":[%q],"reason":"It must"}`, name, permission)
	}
	for _, c := range []struct {
		account, rights, accepted string
		passes                    string
		note                      string
	}{
		{"fluid-csi", granted("fluid-csi", "patch nodes"), "", "others cluster", ""},
		{"fluid-csi", granted("fluid-csi", "patch nodes", "delete pods"), "", "cluster", ""},
		{"a", granted("a", "delete pods"), "", "cluster", ""},
		{"a", granted("a", "patch nodes"), "", "", ""},
		{"a", bound("a", "elsewhere"), "", "", ""},
		{"fluid-csi", granted("fluid-csi", "get secrets"), "", "", ""},
		{"a", granted("a", "get secrets"), entry("a", "get secrets"), "others cluster", ""},
		{"a", granted("a", "get secrets", "delete pods"), entry("a", "get secrets"), "cluster", ""},
		{"a", granted("a", "get secrets", "patch nodes"), entry("a", "get secrets"), "", ""},
		{"a", bound("a", "elsewhere"), entry("a", "unknown clusterroles named elsewhere"), "others cluster", ""},
		{"a", bound("a", "elsewhere"), entry("a", "get secrets"), "", ""},
		{"a", granted("a", "get secrets"), entry("a", "not a permission"), "", ""},
		{"a", granted("a", "get pods"), entry("a", "get secrets"), "others cluster", "are limited to their own node"},
		{"a", granted("a", "get secrets"), entry("typo", "get secrets"), "", "no DaemonSet runs as them"},
	} {
		for _, failOn := range []string{"others", "cluster"} {
			report := scanOf(t, installYAML(t, c.accepted)+daemonSet(c.account)+asEnforced(c.rights), "--fail-on", failOn)
			require.Equal(t, strings.Contains(c.passes, failOn), report.OK, "%+v at %s", c, failOn)
			require.Contains(t, strings.Join(report.Notes, ""), c.note)
			require.Equal(t, c.note == "", len(report.Notes) == 0, report.Notes)
		}
	}
	out, err := nodeward(installYAML(t, entry("a", "get secrets"))+daemonSet("a")+asEnforced(granted("a", "get secrets")), "scan", "-f", "-")
	require.NoError(t, err)
	require.Contains(t, unwrapped(out), "MAIN REASON cluster fluid-system/a reads Secrets (accepted) node")
}

func TestProfilesGoByImage(t *testing.T) {
	for image, profile := range map[string]string{
		"public.ecr.aws/ebs-csi-driver/aws-ebs-csi-driver:v1": "aws-ebs-csi-driver",
		"localhost:5000/a/b/kured@sha256:00":                  "kured",
		"example.com/rancher/mirrored-calico-node:v3":         "calico-node",
		"calico/node":                "calico-node",
		"rancher/hardened-calico:v3": "calico-node",
		"mcr.microsoft.com/containernetworking/cilium/cilium-distroless:v1": "cilium",
		"node:22":                      "own-node",
		"example.com/not-kured":        "own-node",
		"example.com/kured/exporter:1": "own-node",
	} {
		require.Equal(t, profile, scanOf(t, running("DaemonSet", "a", image, "")+bound("a", "system:node")).Accounts[0].Profile, image)
		require.Empty(t, scanOf(t, running("Deployment", "a", image, "")+bound("a", "system:node")).Accounts[0].Profile, image)
	}
	for images, profile := range map[[2]string]string{
		{"rancher/hardened-calico", "rancher/hardened-flannel"}: "canal", {"flannel", "calico/node"}: "canal", {"flannel", "busybox"}: "flannel", {"flannel", "kured"}: "own-node",
	} {
		pod := strings.Replace(running("DaemonSet", "a", images[0], ""), "containers: [", "containers: [{image: "+images[1]+"}, ", 1)
		require.Equal(t, profile, scanOf(t, pod+bound("a", "system:node")).Accounts[0].Profile, images)
	}
}
