package chart

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// optionalObjects are values that make the chart render the objects that are off by default.
const optionalObjects = `
monitoring:
  podMonitor: {enabled: true}
  rules: {enabled: true}
  dashboard: {enabled: true}
priorityClass: {quota: true}
restrictions: {confineKubelets: true}
driver: {transitionalGrant: true}
agents:
  a: {profile: kured, action: enforce}
  b: {profile: flannel, action: audit}
`

func TestTheChartAndTheBinaryHaveTheSameDefaults(t *testing.T) {
	t.Parallel()
	// settings.Parse would fill in the defaults, and so hide a field that the chart has left out.
	var got settings.Settings
	require.NoError(t, yaml.UnmarshalStrict(settingsOf(t, render(t)), &got))
	want := settings.Default()
	want.PolicyName = "r-nodeward"
	require.Equal(t, want, got)
}

func TestEveryObjectHasTheLabels(t *testing.T) {
	t.Parallel()
	const commonLabels = `commonLabels: {team: "7", nodeward.io/system: "no"}`
	want := map[string]string{
		"nodeward.io/system":           "true",
		"team":                         "7",
		"app.kubernetes.io/instance":   "r",
		"app.kubernetes.io/managed-by": "Helm",
	}
	for _, mode := range []string{"daemonset", "sidecar", "policyOnly"} {
		objects := render(t, valuesFlag(t, optionalObjects+commonLabels), "--set", "mode="+mode)
		for _, o := range objects {
			require.Subset(t, o.Labels, want, "%s %s", o.Kind, o.Name)
		}
		for _, daemonSet := range ofKind[appsv1.DaemonSet](t, objects, "DaemonSet") {
			require.Subset(t, daemonSet.Spec.Template.Labels, want, "the DaemonSet's pods")
		}
	}
}

func TestThePermissionsOfEachMode(t *testing.T) {
	t.Parallel()
	const (
		own   = "ns/r-nodeward "
		fluid = "fluid-system/fluid-csi "

		nodes    = "nodes: get watch patch"
		volumes  = "persistentvolumes: get"
		events   = "events: create"
		csiNodes = "csinodes: get"
	)
	for _, c := range []struct {
		set  string
		want []string
	}{
		{set: "mode=daemonset", want: []string{own + nodes, own + volumes, own + events}},
		{set: "mode=sidecar", want: []string{fluid + nodes, fluid + volumes, fluid + events}},
		{set: "mode=policyOnly"},
		{set: "driver.enabled=false,driver.transitionalGrant=true"},
		{set: "startupTaint.key=x", want: []string{own + nodes, own + volumes, own + events, own + csiNodes}},
		{set: "driver.transitionalGrant=true", want: []string{own + nodes, own + volumes, own + events, fluid + nodes}},
		{set: "mode=policyOnly,driver.transitionalGrant=true", want: []string{fluid + nodes}},
		{set: "rbac.nodeAccess=false,driver.transitionalGrant=true", want: []string{own + volumes, own + events}},
	} {
		objects := render(t, "--set", c.set)
		require.ElementsMatch(t, c.want, restrictedPermissions(t, objects), c.set)
		for _, o := range objects {
			if o.isPolicyOrBinding() {
				require.Equal(t, "-1", o.Annotations["argocd.argoproj.io/sync-wave"])
				// In policyOnly mode the driver's permissions outlive the release, so the policies must too.
				isKept := o.Annotations["helm.sh/resource-policy"] == "keep"
				require.Equal(t, strings.Contains(c.set, "policyOnly"), isKept)
			}
		}
	}
	require.Empty(t, render(t, valuesFlag(t, optionalObjects), "--set", "enabled=false"))
}

// restrictedPermissions returns each rule of the rendered roles, as "NAMESPACE/NAME RESOURCES: VERBS". It checks that
// the policy for Nodes lists every service account that gets a role.
func restrictedPermissions(t *testing.T, objects []object) (permissions []string) {
	roles := slices.Concat(ofKind[rbacv1.Role](t, objects, "ClusterRole"), ofKind[rbacv1.Role](t, objects, "Role"))
	bindings := slices.Concat(
		ofKind[rbacv1.RoleBinding](t, objects, "ClusterRoleBinding"),
		ofKind[rbacv1.RoleBinding](t, objects, "RoleBinding"))
	isPolicyForNodes := func(o object) bool { return o.Kind == "ValidatingAdmissionPolicy" && o.Name == "r-nodeward" }
	policyText := string(objects[slices.IndexFunc(objects, isPolicyForNodes)].text)

	for i, role := range roles {
		require.Equal(t, role.Name, bindings[i].RoleRef.Name)
		subject := bindings[i].Subjects[0]
		username := rig.Account{Namespace: subject.Namespace, Name: subject.Name}.Username()
		require.Contains(t, policyText, `"`+username+`"`, "the policy does not restrict a user of the role")
		for _, rule := range role.Rules {
			permissions = append(permissions, fmt.Sprintf("%s/%s %s: %s",
				subject.Namespace, subject.Name, strings.Join(rule.Resources, " "), strings.Join(rule.Verbs, " ")))
		}
	}
	return permissions
}

func TestThePodIsHardened(t *testing.T) {
	t.Parallel()
	pod := podIn(t, renderText(t))
	sidecar := pod.Containers[0]
	require.Equal(t, &corev1.SecurityContext{
		RunAsNonRoot:             new(true),
		RunAsUser:                new(int64(65532)),
		RunAsGroup:               new(int64(65532)),
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}, sidecar.SecurityContext)
	require.Equal(t, []corev1.Capability{"CHOWN"}, pod.InitContainers[0].SecurityContext.Capabilities.Add)
	require.False(t, *pod.AutomountServiceAccountToken)
	require.EqualValues(t, 3600, *pod.Volumes[0].Projected.Sources[0].ServiceAccountToken.ExpirationSeconds)
	require.Equal(t, "system-node-critical", pod.PriorityClassName)
	require.Equal(t, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}, pod.Tolerations)
	require.Len(t, sidecar.Resources.Requests, 2)
	require.False(t, sidecar.Resources.Limits.Memory().IsZero())

	// The injected sidecar must have the same settings. It runs in another's pod, so it has a seccompProfile itself.
	injected := podIn(t, readFile(t, "manifests/kustomize/sidecar.yaml"))
	sidecar.SecurityContext.SeccompProfile = pod.SecurityContext.SeccompProfile
	require.Equal(t, sidecar.SecurityContext, injected.InitContainers[0].SecurityContext)
	require.Equal(t, sidecar.Resources, injected.InitContainers[0].Resources)
	require.Equal(t, pod.Volumes[0].Projected, injected.Volumes[0].Projected)
}

func TestValuesReachThePod(t *testing.T) {
	t.Parallel()
	digest := "sha256:" + strings.Repeat("ab", 32)
	pod := podIn(t, renderText(t, valuesFlag(t, `
image:
  repository: example.com/nw
  digest: `+digest+`
  pullSecrets: [a, {name: b}]
seLinuxOptions: {type: spc_t}
stateDir: /run/other/
kubeletDir: /data/kubelet/
nodeSelector: {gpu: "true"}
`)))
	require.Equal(t, "example.com/nw@"+digest, pod.Containers[0].Image)
	require.Equal(t, []corev1.LocalObjectReference{{Name: "a"}, {Name: "b"}}, pod.ImagePullSecrets)
	require.Equal(t, "spc_t", pod.SecurityContext.SELinuxOptions.Type)
	require.Equal(t, "true", pod.NodeSelector["gpu"])
	require.Equal(t, "/run/other", pod.Volumes[2].HostPath.Path)
	require.Equal(t, "/data/kubelet/pods", pod.Volumes[3].HostPath.Path)

	withoutMounts := podIn(t, renderText(t, "--set", "mounts.enabled=false"))
	require.NotContains(t, string(rig.Must(json.Marshal(withoutMounts))(t)), "/kubelet")
}

// poolByZone is a --set argument for a pool that selects on a label that kubelets must be able to change.
const poolByZone = `restrictions.pools[0].nodeSelector.topology\.gke\.io/zone=a`

func TestBadValuesAreRefusedByName(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ set, wantError string }{
		{set: "mode=deamonset", wantError: "mode"},
		{set: "restrictions.maxLables=3", wantError: "maxLables"},
		{set: "restrictions.maxLabels=1000000", wantError: "maxLabels"},
		{set: "restrictions.allowedLabels={a*b}", wantError: "allowedLabels"},
		{set: `driver.labels.prefixes={a'b}`, wantError: "prefixes"},
		{set: "driver.labels.prefixes={}", wantError: "prefixes"},
		{set: "driver.labels.prefixes={node}", wantError: "the policy self-test needs it to be forbidden"},
		{set: `restrictions.pools[0].nodeSelector.fluid\.io/f-a=yes`, wantError: "could choose its own pool"},
		{set: "restrictions.pools[0].maxLabels=1", wantError: "nodeSelector"},
		{set: "restrictions.confineKubelets=true," + poolByZone, wantError: "must be free to change"},
		{set: "startupTaint.key=node.kubernetes.io/unschedulable", wantError: "a taint that Kubernetes itself manages"},
		{set: "startupTaint.key=example.com/not-ready,mode=policyOnly", wantError: "nothing would remove"},
		{set: "ports.http=9741", wantError: "Give each its own port"},
		{set: "stateDir=/run/", wantError: "needs a directory of its own"},
		{set: "stateDir=/var/lib/kubelet", wantError: "needs a directory of its own"},
		{set: "stateDir=/var/lib/kubelet/pki", wantError: "needs a directory of its own"},
		{set: "stateDir=run/nodeward", wantError: "stateDir"},
		{set: "proof.interval=10", wantError: "interval"},
	} {
		t.Run(c.set, func(t *testing.T) { requireRefused(t, c.wantError, "--set", c.set) })
	}
}

func TestTheOldestKubernetesIs130(t *testing.T) {
	t.Parallel()
	requireRefused(t, "needs Kubernetes 1.30 or later", "--kube-version", "1.29.4")
	renderText(t, "--kube-version", "v1.30.2-eks-1552ad0")
}

// Flux puts the commit into the chart's version.
func TestAnotherVersionOfTheChartRestartsNoPod(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	rig.Run(t, rig.Tool(t, "helm"), "package", rig.Chart(t), "--version", "0.2.0+a1b2c3", "--destination", dir)
	otherVersion := rig.Must(helmTemplate(t, anyHelm, filepath.Join(dir, "nodeward-0.2.0+a1b2c3.tgz")))(t)
	require.Contains(t, otherVersion, "a1b2c3")
	require.Equal(t, daemonSetIn(t, renderText(t)).Spec, daemonSetIn(t, otherVersion).Spec)
}

func TestKubeletsAreRestrictedWheneverTheDriverIs(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		set        string
		wantPolicy bool
	}{
		{set: "mode=daemonset", wantPolicy: true},
		{set: "mode=policyOnly", wantPolicy: true},
		{set: "mode=policyOnly,driver.action=audit", wantPolicy: false},
		{set: "driver.enabled=false", wantPolicy: false},
		{set: "driver.enabled=false,restrictions.confineKubelets=true", wantPolicy: true},
		{set: poolByZone, wantPolicy: true},
	} {
		bindings := bindingNames(t, render(t, "--set", c.set))
		require.Equal(t, c.wantPolicy, slices.Contains(bindings, "r-nodeward-kubelets"), c.set)
	}
}

func TestHelm3And4RenderTheSame(t *testing.T) {
	t.Parallel()
	documentsOf := func(helm string) (documents []string) {
		manifests := rig.Must(helmTemplate(t, helm, rig.Chart(t), valuesFlag(t, optionalObjects)))(t)
		for _, o := range parse(t, manifests) {
			documents = append(documents, string(rig.Must(yaml.YAMLToJSON(o.text))(t)))
		}
		return documents
	}
	require.ElementsMatch(t, documentsOf(helm3), documentsOf(helm4))
}

func TestAsASubchart(t *testing.T) {
	t.Parallel()
	parent := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(parent, "charts/nodeward"), os.DirFS(rig.Root(t, "manifests/chart"))))
	rig.Replace(t, filepath.Join(parent, "Chart.yaml"), []byte(`
apiVersion: v2
name: parent
version: 1.0.0
dependencies: [{name: nodeward, version: "*", condition: nodeward.enabled}]
`))
	rig.Replace(t, filepath.Join(parent, "values.yaml"), []byte("global: {region: north}"))
	require.Len(t, parse(t, rig.Must(helmTemplate(t, anyHelm, parent))(t)), len(render(t)))
	require.Empty(t, parse(t, rig.Must(helmTemplate(t, anyHelm, parent, "--set", "nodeward.enabled=false"))(t)))
}

// testdata/values-v0.1.0.yaml sets every value of that release. Later charts must still accept it.
func TestReleasedValuesAndExamplesRender(t *testing.T) {
	t.Parallel()
	examples := rig.Must(filepath.Glob(rig.Root(t, "manifests/examples/values-*.yaml")))(t)
	for _, file := range append(examples, "testdata/values-v0.1.0.yaml") {
		manifests := renderText(t, "--values", file)
		rig.Must(settings.Parse(settingsOf(t, parse(t, manifests))))(t)
		require.True(t, podIn(t, manifests).HostNetwork, file)
	}
}

func TestAlertsFire(t *testing.T) {
	t.Parallel()
	rig.Promtool(t, "testdata/alerts_test.yaml")
}
