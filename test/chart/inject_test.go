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

func TestEveryWayToInjectGivesTheSamePod(t *testing.T) {
	t.Parallel()
	binary := rig.Nodeward(t, false)
	inject := func(t *testing.T, input string, flags ...string) string {
		command := exec.Command(binary, append([]string{"inject", "--image", "registry.example.com/nodeward:v0.3.0"}, flags...)...)
		command.Stdin = strings.NewReader(input)
		return rig.Must(rig.Output(command))(t)
	}
	// kustomize builds in a copy of manifests, where the component is.
	kustomize := func(t *testing.T, resources, kustomization string) string {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(rig.Root(t, "manifests"))))
		rig.Replace(t, filepath.Join(dir, "fluid.yaml"), []byte(resources))
		rig.Replace(t, filepath.Join(dir, "kustomization.yaml"), []byte("resources: [fluid.yaml]\n"+kustomization))
		return rig.Run(t, rig.Tool(t, "kubectl"), "kustomize", dir)
	}

	chart := cmp.Or(os.Getenv("NODEWARD_FLUID_CHART"), rig.Root(t, "test/driver/chart"))
	for values, componentFits := range map[string]bool{
		"csi.useNodeAuthorization=true":  true,
		"csi.useNodeAuthorization=false": true,
		"csi.kubelet.certDir=/etc/kubernetes/pki,csi.kubelet.kubeConfigFile=/var/lib/kubelet/kubeconfig": false,
		"csi.kubelet.rootDir=/var/lib/k0s/kubelet,csi.config.hostNetwork=true":                           false,
	} {
		t.Run(values, func(t *testing.T) {
			rendered := rig.Must(template(t, "", chart, "--set", values))(t)
			// As in Fluid 1.0.7 and 1.0.8.
			repeatedKey := strings.Replace(rendered, "command: [driver, plugin]", "command: [driver, plugin]\n          imagePullPolicy: IfNotPresent", 1)
			for _, original := range []string{rendered, repeatedKey} {
				want := inject(t, original)
				require.Equal(t, daemonSet(t, want), daemonSet(t, kustomize(t, original, inject(t, original, "--output", "patch"))))
				if componentFits {
					const component = "components: [kustomize]\nimages: [{name: localhost/nodeward, newName: registry.example.com/nodeward, newTag: v0.3.0}]"
					require.Equal(t, sorted(t, want), sorted(t, kustomize(t, original, component)))
				}
			}
		})
	}

	want := inject(t, rig.Must(template(t, "", chart))(t))
	t.Run("the example for Argo CD", func(t *testing.T) {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(rig.Root(t, "manifests"))))
		example := filepath.Join(dir, "examples/fluid-sidecar")
		// Where Kustomize keeps a chart that it has pulled.
		require.NoError(t, os.CopyFS(filepath.Join(example, "charts/fluid-1.0.8/fluid"), os.DirFS(chart)))
		build := []string{"kustomize", example, "--helm-command", rig.Tool(t, "helm", "3.19.0")}
		_, err := rig.Output(exec.Command(rig.Tool(t, "kubectl"), build...))
		require.ErrorContains(t, err, "--enable-helm")
		require.Equal(t, sorted(t, want), sorted(t, rig.Run(t, rig.Tool(t, "kubectl"), append(build, "--enable-helm")...)))
	})

	t.Run("Helm 4's plugin, which leaves Helm 3 alone", func(t *testing.T) {
		bin, home := filepath.Dir(binary), t.TempDir()
		shell := func(helm, script string) string {
			command := exec.Command("bash", "-euc", script)
			command.Dir = t.TempDir()
			command.Env = append(os.Environ(), "HELM_DATA_HOME="+home, "CHART="+chart, "PATH="+filepath.Dir(rig.Tool(t, "helm", helm))+":"+bin+":"+os.Getenv("PATH"))
			return rig.Must(rig.Output(command))(t)
		}
		got := shell("4.2.0", "nodeward chart ./chart\n"+rig.ManualStep(t, "helm-4")+
			`helm template r "$CHART" -n ns --post-renderer nodeward --post-renderer-args inject --post-renderer-args --image=registry.example.com/nodeward:v0.3.0`)
		require.Equal(t, daemonSet(t, want), daemonSet(t, got))
		require.NotContains(t, shell("3.19.0", "helm plugin list 2>&1"), "apiVersion")
	})
}

func daemonSet(t *testing.T, manifests string) appsv1.DaemonSet {
	return all[appsv1.DaemonSet](t, parse(t, manifests), "DaemonSet")[0]
}

// sorted returns the DaemonSet with the lists in order whose order means nothing.
func sorted(t *testing.T, manifests string) appsv1.DaemonSet {
	set := daemonSet(t, manifests)
	slices.SortFunc(set.Spec.Template.Spec.Volumes, func(a, b corev1.Volume) int { return strings.Compare(a.Name, b.Name) })
	for _, c := range set.Spec.Template.Spec.Containers {
		slices.SortFunc(c.VolumeMounts, func(a, b corev1.VolumeMount) int { return strings.Compare(a.Name, b.Name) })
	}
	return set
}
