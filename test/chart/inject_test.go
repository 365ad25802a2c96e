package chart

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeward/nodeward/test/internal/rig"
)

const injectedImage = "registry.example.com/nodeward:v0.3.0"

// injector adds the sidecar to the manifests of a CSI driver's chart, in each of the supported ways.
type injector struct{ binary, driverChart string }

func TestEveryWayToInjectGivesTheSamePod(t *testing.T) {
	t.Parallel()
	in := injector{
		binary:      rig.Nodeward(t, false),
		driverChart: cmp.Or(os.Getenv("NODEWARD_FLUID_CHART"), rig.Root(t, "test/driver/chart")),
	}
	// The Kustomize component works only with the default paths of the kubelet.
	for _, c := range []struct {
		set           string
		componentFits bool
	}{
		{set: "csi.useNodeAuthorization=true", componentFits: true},
		{set: "csi.useNodeAuthorization=false", componentFits: true},
		{set: "csi.kubelet.certDir=/etc/kubernetes/pki,csi.kubelet.kubeConfigFile=/var/lib/kubelet/kubeconfig"},
		{set: "csi.kubelet.rootDir=/var/lib/k0s/kubelet,csi.config.hostNetwork=true"},
	} {
		t.Run(c.set, func(t *testing.T) {
			manifests := rig.Must(helmTemplate(t, anyHelm, in.driverChart, "--set", c.set))(t)
			in.requireKustomizeAgrees(t, manifests, c.componentFits)

			// Fluid 1.0.7 and 1.0.8 set imagePullPolicy twice.
			const command = "command: [driver, plugin]"
			repeatedKey := strings.Replace(manifests, command, command+"\n          imagePullPolicy: IfNotPresent", 1)
			in.requireKustomizeAgrees(t, repeatedKey, c.componentFits)
		})
	}

	want := in.inject(t, rig.Must(helmTemplate(t, anyHelm, in.driverChart))(t))
	t.Run("the example for Argo CD", func(t *testing.T) {
		require.Equal(t, sortedDaemonSetIn(t, want), sortedDaemonSetIn(t, in.buildArgoCDExample(t)))
	})
	t.Run("the plugin for Helm 4, which must not disturb Helm 3", func(t *testing.T) {
		helmHome := t.TempDir()
		script := "nodeward chart ./chart\n" + rig.ManualStep(t, "helm-4") +
			`helm template r "$CHART" -n ns --post-renderer nodeward --post-renderer-args inject ` +
			"--post-renderer-args --image=" + injectedImage
		require.Equal(t, daemonSetIn(t, want), daemonSetIn(t, in.shell(t, helm4, helmHome, script)))
		require.NotContains(t, in.shell(t, helm3, helmHome, "helm plugin list 2>&1"), "apiVersion")
	})
}

func (in injector) inject(t *testing.T, manifests string, flags ...string) string {
	command := exec.Command(in.binary, append([]string{"inject", "--image", injectedImage}, flags...)...)
	command.Stdin = strings.NewReader(manifests)
	return rig.Must(rig.Output(command))(t)
}

// requireKustomizeAgrees compares `nodeward inject` with its own patch, and with the Kustomize component.
func (in injector) requireKustomizeAgrees(t *testing.T, manifests string, componentFits bool) {
	want := in.inject(t, manifests)
	patches := in.inject(t, manifests, "--output", "patch")
	require.Equal(t, daemonSetIn(t, want), daemonSetIn(t, kustomizeBesideComponent(t, manifests, patches)))
	if componentFits {
		got := kustomizeBesideComponent(t, manifests, `
components: [kustomize]
images: [{name: localhost/nodeward, newName: registry.example.com/nodeward, newTag: v0.3.0}]
`)
		require.Equal(t, sortedDaemonSetIn(t, want), sortedDaemonSetIn(t, got))
	}
}

// copyOfManifests returns a temporary copy of the repository's directory manifests.
func copyOfManifests(t *testing.T) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(rig.Root(t, "manifests"))))
	return dir
}

// kustomizeBesideComponent builds a kustomization that can refer to the component as "kustomize".
func kustomizeBesideComponent(t *testing.T, resources, kustomization string) string {
	dir := copyOfManifests(t)
	rig.Replace(t, filepath.Join(dir, "fluid.yaml"), []byte(resources))
	rig.Replace(t, filepath.Join(dir, "kustomization.yaml"), []byte("resources: [fluid.yaml]\n"+kustomization))
	return rig.Run(t, rig.Tool(t, "kubectl"), "kustomize", dir)
}

// buildArgoCDExample also checks that the example needs --enable-helm, as its comment says.
func (in injector) buildArgoCDExample(t *testing.T) string {
	example := filepath.Join(copyOfManifests(t), "examples/fluid-sidecar")
	// Kustomize keeps a chart that it has pulled in this directory, so it will not download one.
	require.NoError(t, os.CopyFS(filepath.Join(example, "charts/fluid-1.0.8/fluid"), os.DirFS(in.driverChart)))
	args := []string{"kustomize", example, "--helm-command", rig.Tool(t, "helm", helm3)}
	_, err := rig.Output(exec.Command(rig.Tool(t, "kubectl"), args...))
	require.ErrorContains(t, err, "--enable-helm")
	return rig.Run(t, rig.Tool(t, "kubectl"), append(args, "--enable-helm")...)
}

// shell runs a script with nodeward and that version of Helm on its PATH, and with the driver's chart in $CHART.
func (in injector) shell(t *testing.T, helm, helmHome, script string) string {
	path := []string{filepath.Dir(rig.Tool(t, "helm", helm)), filepath.Dir(in.binary), os.Getenv("PATH")}
	command := exec.Command("bash", "-euc", script)
	command.Dir = t.TempDir()
	command.Env = append(os.Environ(),
		"HELM_DATA_HOME="+helmHome,
		"CHART="+in.driverChart,
		"PATH="+strings.Join(path, ":"))
	return rig.Must(rig.Output(command))(t)
}

// sortedDaemonSetIn sorts the DaemonSet's volumes and mounts, because their order means nothing.
func sortedDaemonSetIn(t *testing.T, manifests string) appsv1.DaemonSet {
	daemonSet := daemonSetIn(t, manifests)
	pod := daemonSet.Spec.Template.Spec
	slices.SortFunc(pod.Volumes, func(a, b corev1.Volume) int { return strings.Compare(a.Name, b.Name) })
	for _, c := range pod.Containers {
		slices.SortFunc(c.VolumeMounts, func(a, b corev1.VolumeMount) int { return strings.Compare(a.Name, b.Name) })
	}
	return daemonSet
}
