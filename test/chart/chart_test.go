// Package chart tests what the chart renders, with no cluster.
package chart

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/test/internal/rig"
)

type object struct {
	metav1.PartialObjectMetadata
	text []byte
}

var recordedValues = regexp.MustCompile(`(?m)^ *nodeward.io/values: .*\n`)

// template leaves out the record of the values, by which any two differ that mean the same.
func template(t *testing.T, helm, chart string, flags ...string) (string, error) {
	out, err := rig.Output(exec.Command(rig.Tool(t, "helm", helm), append([]string{"template", "r", chart, "-n", "ns", "--kube-version", "1.30.0"}, flags...)...))
	return recordedValues.ReplaceAllString(out, ""), err
}

func parse(t *testing.T, manifests string) (objects []object) {
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		o := object{text: []byte(strings.TrimSpace(document))}
		if require.NoError(t, yaml.Unmarshal(o.text, &o.PartialObjectMetadata)); o.Kind != "" {
			objects = append(objects, o)
		}
	}
	return objects
}

func render(t *testing.T, flags ...string) []object {
	return parse(t, rig.Must(template(t, "", rig.Chart(t), flags...))(t))
}

func all[T any](t *testing.T, objects []object, kind string) (typed []T) {
	for _, o := range objects {
		if o.Kind == kind {
			var value T
			require.NoError(t, yaml.UnmarshalStrict(o.text, &value))
			typed = append(typed, value)
		}
	}
	return typed
}

func pod(t *testing.T, objects []object) corev1.PodSpec {
	return all[appsv1.DaemonSet](t, objects, "DaemonSet")[0].Spec.Template.Spec
}

const everything = "monitoring.podMonitor.enabled=true,monitoring.rules.enabled=true,monitoring.dashboard.enabled=true,priorityClass.quota=true,restrictions.confineKubelets=true,driver.transitionalGrant=true," +
	"agents.a.profile=kured,agents.a.action=enforce,agents.b.profile=flannel,agents.b.action=audit"

func TestDefaultsAreTheBinarys(t *testing.T) {
	t.Parallel()
	// Laid over nothing, so that a field missing from the chart would show.
	var got settings.Settings
	require.NoError(t, yaml.UnmarshalStrict([]byte(all[corev1.ConfigMap](t, render(t), "ConfigMap")[0].Data["settings.yaml"]), &got))
	want := settings.Default()
	want.PolicyName = "r-nodeward"
	require.Equal(t, want, got)
}

func TestEveryObjectCarriesTheLabels(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"daemonset", "sidecar", "policyOnly"} {
		objects := render(t, "--set", everything+",mode="+mode+`,commonLabels.nodeward\.io/system=no`, "--set-string", "commonLabels.team=7")
		for _, set := range all[appsv1.DaemonSet](t, objects, "DaemonSet") {
			objects = append(objects, object{PartialObjectMetadata: metav1.PartialObjectMetadata{ObjectMeta: set.Spec.Template.ObjectMeta}})
		}
		for _, o := range objects {
			require.Subset(t, o.Labels, map[string]string{
				"nodeward.io/system": "true", "team": "7", "app.kubernetes.io/instance": "r", "app.kubernetes.io/managed-by": "Helm",
			}, "%s %s", o.Kind, o.Name)
		}
	}
}

func TestRightsOfEachMode(t *testing.T) {
	t.Parallel()
	const nodes, volumes, events = "nodes: get watch patch", "persistentvolumes: get", "events: create"
	const own, fluid = "ns/r-nodeward ", "fluid-system/fluid-csi "
	for values, want := range map[string][]string{
		"mode=daemonset":  {own + nodes, own + volumes, own + events},
		"mode=sidecar":    {fluid + nodes, fluid + volumes, fluid + events},
		"mode=policyOnly": nil,
		"driver.enabled=false,driver.transitionalGrant=true": nil,
		"startupTaint.key=x":                                  {own + nodes, own + volumes, own + events, own + "csinodes: get"},
		"driver.transitionalGrant=true":                       {own + nodes, own + volumes, own + events, fluid + nodes},
		"mode=policyOnly,driver.transitionalGrant=true":       {fluid + nodes},
		"rbac.nodeAccess=false,driver.transitionalGrant=true": {own + volumes, own + events},
	} {
		objects := render(t, "--set", values)
		roles := slices.Concat(all[rbacv1.Role](t, objects, "ClusterRole"), all[rbacv1.Role](t, objects, "Role"))
		bindings := slices.Concat(all[rbacv1.RoleBinding](t, objects, "ClusterRoleBinding"), all[rbacv1.RoleBinding](t, objects, "RoleBinding"))
		var got []string
		for i, role := range roles {
			subject := bindings[i].Subjects[0]
			require.Equal(t, role.Name, bindings[i].RoleRef.Name)
			require.Contains(t, string(objects[slices.IndexFunc(objects, func(o object) bool { return o.Kind == "ValidatingAdmissionPolicy" && o.Name == "r-nodeward" })].text),
				`"system:serviceaccount:`+subject.Namespace+":"+subject.Name+`"`, "rights without the policy")
			for _, rule := range role.Rules {
				got = append(got, subject.Namespace+"/"+subject.Name+" "+strings.Join(rule.Resources, " ")+": "+strings.Join(rule.Verbs, " "))
			}
		}
		require.ElementsMatch(t, want, got, values)
		for _, o := range objects {
			if strings.HasPrefix(o.Kind, "ValidatingAdmissionPolicy") {
				require.Equal(t, "-1", o.Annotations["argocd.argoproj.io/sync-wave"])
				require.Equal(t, strings.Contains(values, "policyOnly"), o.Annotations["helm.sh/resource-policy"] == "keep")
			}
		}
	}
	require.Empty(t, render(t, "--set", everything+",enabled=false"))
}

func TestThePodIsHardened(t *testing.T) {
	t.Parallel()
	spec := pod(t, render(t))
	serving := spec.Containers[0]
	require.Equal(t, &corev1.SecurityContext{
		RunAsNonRoot: new(true), RunAsUser: new(int64(65532)), RunAsGroup: new(int64(65532)), AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem: new(true), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}, serving.SecurityContext)
	require.Equal(t, []corev1.Capability{"CHOWN"}, spec.InitContainers[0].SecurityContext.Capabilities.Add)
	require.False(t, *spec.AutomountServiceAccountToken)
	require.EqualValues(t, 3600, *spec.Volumes[0].Projected.Sources[0].ServiceAccountToken.ExpirationSeconds)
	require.Equal(t, "system-node-critical", spec.PriorityClassName)
	require.Equal(t, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}, spec.Tolerations)
	require.Len(t, serving.Resources.Requests, 2)
	require.False(t, serving.Resources.Limits.Memory().IsZero())

	// The injected sidecar is held to the same.
	injected := pod(t, parse(t, string(rig.Must(os.ReadFile(rig.Root(t, "manifests/kustomize/sidecar.yaml")))(t))))
	serving.SecurityContext.SeccompProfile = spec.SecurityContext.SeccompProfile
	require.Equal(t, serving.SecurityContext, injected.InitContainers[0].SecurityContext)
	require.Equal(t, serving.Resources, injected.InitContainers[0].Resources)
	require.Equal(t, spec.Volumes[0].Projected, injected.Volumes[0].Projected)
}

func TestValuesReachThePod(t *testing.T) {
	t.Parallel()
	digest := "sha256:" + strings.Repeat("ab", 32)
	spec := pod(t, render(t, "--set", "image.repository=example.com/nw,image.digest="+digest+",image.pullSecrets={a},image.pullSecrets[1].name=b,"+
		"seLinuxOptions.type=spc_t,stateDir=/run/other/,kubeletDir=/data/kubelet/", "--set-string", "nodeSelector.gpu=true"))
	require.Equal(t, "example.com/nw@"+digest, spec.Containers[0].Image)
	require.Equal(t, []corev1.LocalObjectReference{{Name: "a"}, {Name: "b"}}, spec.ImagePullSecrets)
	require.Equal(t, "spc_t", spec.SecurityContext.SELinuxOptions.Type)
	require.Equal(t, "true", spec.NodeSelector["gpu"])
	require.Equal(t, "/run/other", spec.Volumes[2].HostPath.Path)
	require.Equal(t, "/data/kubelet/pods", spec.Volumes[3].HostPath.Path)

	require.NotContains(t, string(rig.Must(json.Marshal(pod(t, render(t, "--set", "mounts.enabled=false"))))(t)), "/kubelet")
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"mode=deamonset":                                         "mode",
		"restrictions.maxLables=3":                               "maxLables",
		"restrictions.maxLabels=1000000":                         "maxLabels",
		"restrictions.allowedLabels={a*b}":                       "allowedLabels",
		`driver.labels.prefixes={a'b}`:                           "prefixes",
		"driver.labels.prefixes={}":                              "prefixes",
		"driver.labels.prefixes={node}":                          "the policy self-test needs it to be forbidden",
		`restrictions.pools[0].nodeSelector.fluid\.io/f-a=yes`:   "could choose its own pool",
		"restrictions.pools[0].maxLabels=1":                      "nodeSelector",
		"startupTaint.key=node.kubernetes.io/unschedulable":      "a taint that Kubernetes itself manages",
		"startupTaint.key=example.com/not-ready,mode=policyOnly": "nothing would remove",
		"stateDir=/var/lib/kubelet/pki":                          "needs a directory of its own",
		`restrictions.confineKubelets=true,restrictions.pools[0].nodeSelector.topology\.gke\.io/zone=a`: "must be free to change",
		"ports.http=9741":           "Give each its own port",
		"stateDir=/run/":            "needs a directory of its own",
		"stateDir=/var/lib/kubelet": "needs a directory of its own",
		"stateDir=run/nodeward":     "stateDir",
		"proof.interval=10":         "interval",
	} {
		_, err := template(t, "", rig.Chart(t), "--set", values)
		require.ErrorContains(t, err, want, values)
	}
	_, err := template(t, "", rig.Chart(t), "--kube-version", "1.29.4")
	require.ErrorContains(t, err, "needs Kubernetes 1.30 or later")
	rig.Must(template(t, "", rig.Chart(t), "--kube-version", "v1.30.2-eks-1552ad0"))(t)
}

// Flux gives the chart the commit as its version.
func TestAnotherVersionOfTheChartRestartsNoPod(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	rig.Run(t, rig.Tool(t, "helm"), "package", rig.Chart(t), "--version", "0.2.0+a1b2c3", "--destination", dir)
	committed := rig.Must(template(t, "", filepath.Join(dir, "nodeward-0.2.0+a1b2c3.tgz")))(t)
	require.Contains(t, committed, "a1b2c3")
	require.Equal(t, all[appsv1.DaemonSet](t, render(t), "DaemonSet")[0].Spec, daemonSet(t, committed).Spec)
}

func TestKubeletsAreHeldWhereverTheDriverIs(t *testing.T) {
	t.Parallel()
	for values, held := range map[string]bool{
		"mode=daemonset": true, "mode=policyOnly": true, "mode=policyOnly,driver.action=audit": false,
		"driver.enabled=false": false, "driver.enabled=false,restrictions.confineKubelets=true": true,
		`restrictions.pools[0].nodeSelector.topology\.gke\.io/zone=a`: true,
	} {
		require.Equal(t, held, strings.Contains(strings.Join(names(render(t, "--set", values)), ""), "Binding r-nodeward-kubelets "), values)
	}
}

func TestHelm3And4RenderTheSame(t *testing.T) {
	t.Parallel()
	texts := func(helm string) (documents []string) {
		for _, o := range parse(t, rig.Must(template(t, helm, rig.Chart(t), "--set", everything))(t)) {
			documents = append(documents, string(rig.Must(yaml.YAMLToJSON(o.text))(t)))
		}
		return documents
	}
	require.ElementsMatch(t, texts("3.19.0"), texts("4.2.0"))
}

func TestAsASubchart(t *testing.T) {
	t.Parallel()
	parent := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(parent, "charts/nodeward"), os.DirFS(rig.Root(t, "manifests/chart"))))
	rig.Replace(t, filepath.Join(parent, "Chart.yaml"), []byte(`
{apiVersion: v2, name: parent, version: 1.0.0, dependencies: [{name: nodeward, version: "*", condition: nodeward.enabled}]}`))
	rig.Replace(t, filepath.Join(parent, "values.yaml"), []byte("global: {region: north}"))
	require.Len(t, parse(t, rig.Must(template(t, "", parent))(t)), len(render(t)))
	require.Empty(t, parse(t, rig.Must(template(t, "", parent, "--set", "nodeward.enabled=false"))(t)))
}

// testdata/values-v0.1.0.yaml sets every value of that release. Later charts must take it.
func TestReleasedValuesAndExamplesRender(t *testing.T) {
	t.Parallel()
	for _, file := range append(rig.Must(filepath.Glob(rig.Root(t, "manifests/examples/values-*.yaml")))(t), "testdata/values-v0.1.0.yaml") {
		objects := render(t, "--values", file)
		rig.Must(settings.Parse([]byte(all[corev1.ConfigMap](t, objects, "ConfigMap")[0].Data["settings.yaml"])))(t)
		require.True(t, pod(t, objects).HostNetwork, file)
	}
}

func TestAlertsFire(t *testing.T) {
	t.Parallel()
	rig.Promtool(t, "testdata/alerts_test.yaml")
}
