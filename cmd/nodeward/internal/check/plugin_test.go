package check

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
)

// withSetup gives the plugin's template and its pod the setup.
func withSetup(setup fluid.Setup) func(*facts) {
	return func(f *facts) {
		f.fleet.Plugins[0].Setup = setup
		f.fleet.Plugins[0].Pods[0].Setup = setup
	}
}

// withOldPod gives only the plugin's pod the setup, as during a rollout.
func withOldPod(setup fluid.Setup) func(*facts) {
	return func(f *facts) { f.fleet.Plugins[0].Pods[0].Setup = setup }
}

func TestCheckKubeletKey(t *testing.T) {
	runScenarios(t, checkKubeletKey, map[string]scenario{
		"healthy": {want: expect(passes("mounts neither"))},
		"the template uses the kubelet's credential": {
			facts: withSetup(fluid.Setup{UsesKubeletCredential: true, MountsKubeletKey: true}),
			want:  expect(fails("The DaemonSet fluid-system/plugin still mounts the kubelet's credential. Upgrade")),
		},
		"an old pod uses the kubelet's credential": {
			facts: withOldPod(fluid.Setup{UsesKubeletCredential: true}),
			want:  expect(fails("These nodes have such a pod: node-a.")),
		},
		"the key is mounted in daemonset mode": {
			facts: withSetup(fluid.Setup{MountsKubeletKey: true}),
			want:  expect(passes("does not mount the kubelet's kubeconfig"), informs("expected in this mode")),
		},
		"the key is mounted in sidecar mode": {
			release: inMode(installed.SidecarMode),
			facts:   withSetup(fluid.Setup{MountsKubeletKey: true}),
			want:    expect(fails("its private key. Upgrade Fluid with `nodeward inject`")),
		},
	})
}

func TestCheckPluginKubeconfig(t *testing.T) {
	runScenarios(t, checkPluginKubeconfig, map[string]scenario{
		"healthy": {want: expect(passes("labels its Node through nodeward"))},
		"the socket": {
			facts: withSetup(fluid.Setup{Source: fluid.Socket}),
			want:  expect(passes("labels its Node through nodeward")),
		},
		"an old pod with its own token": {
			facts: withOldPod(fluid.Setup{Source: fluid.ServiceAccountToken}),
			want:  expect(fails("csi.kubelet.kubeConfigFile=/run/nodeward/kubeconfig")),
		},
		"sidecar mode": {
			release: inMode(installed.SidecarMode),
			facts:   withSetup(fluid.Setup{Source: fluid.InjectedKubeconfig}),
			want:    expect(passes("labels its Node through nodeward")),
		},
		"sidecar mode without the injection": {
			release: inMode(installed.SidecarMode),
			want:    expect(fails("does not mount the kubeconfig that nodeward generates")),
		},
		"policyOnly mode": {
			release: inMode(installed.PolicyOnlyMode),
			facts:   withSetup(fluid.Setup{Source: fluid.ServiceAccountToken}),
		},
		"policyOnly mode with the generated kubeconfig": {
			release: inMode(installed.PolicyOnlyMode),
			want:    expect(fails("policyOnly mode has no sidecar")),
		},
	})
}

func TestCheckPluginProxy(t *testing.T) {
	runScenarios(t, checkPluginProxy, map[string]scenario{
		"healthy": {},
		"a pod uses a proxy": {
			facts: func(f *facts) { f.fleet.Plugins[0].Pods[0].UsesProxy = true },
			want:  expect(warns("go to the proxy on these nodes: node-a.")),
		},
	})
}

func TestCheckMounts(t *testing.T) {
	withKubeletDir := func(dir string) func(*facts) {
		return func(f *facts) {
			source := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir}}
			volume := corev1.Volume{Name: fluid.KubeletDirVolume, VolumeSource: source}
			f.fleet.Plugins[0].Spec.Template.Spec.Volumes = []corev1.Volume{volume}
		}
	}
	runScenarios(t, checkMounts, map[string]scenario{
		"the same kubelet directory": {facts: withKubeletDir("/var/lib/kubelet")},
		"another kubelet directory": {
			facts: withKubeletDir("/data/kubelet"),
			want:  expect(warns("Set kubeletDir=/data/kubelet")),
		},
		"another kubelet directory, but nodeward does not read the mounts": {
			facts: func(f *facts) {
				withKubeletDir("/data/kubelet")(f)
				f.fleet.Own[0].Spec.Template.Spec.Volumes = nil
			},
		},
		"symlinks": {
			facts: func(f *facts) {
				env := []corev1.EnvVar{{Name: "NODEPUBLISH_METHOD", Value: "symlink"}}
				f.fleet.Plugins[0].Spec.Template.Spec.Containers = []corev1.Container{{Env: env}}
			},
			want: expect(warns("Set mounts.enabled=false")),
		},
	})
}
