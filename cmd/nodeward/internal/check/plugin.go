package check

import (
	"fmt"
	"path"
	"slices"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fleet"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/hostpath"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
)

// setupMatch says where a DaemonSet has a certain setup: in its template, or in pods from an older template.
type setupMatch struct {
	set        *fleet.DaemonSet
	inTemplate bool
	// oldPodNodes are the nodes whose pod has the setup. It is empty if the template has the setup.
	oldPodNodes []string
}

func findSetup(set *fleet.DaemonSet, matches func(fluid.Setup) bool) setupMatch {
	if matches(set.Setup) {
		return setupMatch{set: set, inTemplate: true}
	}
	match := setupMatch{set: set}
	for _, pod := range set.Pods {
		if matches(pod.Setup) {
			match.oldPodNodes = append(match.oldPodNodes, pod.Node)
		}
	}
	return match
}

func (m setupMatch) found() bool { return m.inTemplate || len(m.oldPodNodes) > 0 }

// message takes what the DaemonSet or its pods do, such as "mounts a key". oldPodNodes must follow the result.
func (m setupMatch) message(does string) string {
	if m.inTemplate {
		return fmt.Sprintf("The DaemonSet %s %s.", m.set, does)
	}
	return fmt.Sprintf("An old pod of the DaemonSet %s %s. These nodes have such a pod: ", m.set, does)
}

func (m setupMatch) fail(does, fix string) Finding {
	return fail(m.message(does), fix, m.oldPodNodes...)
}

// howToUpgradeFluid returns the step that makes Fluid use the release.
func howToUpgradeFluid(release installed.Release) string {
	switch release.Mode {
	case installed.SidecarMode:
		return "Upgrade Fluid with `nodeward inject` as its post-renderer, and wait for the rollout."
	case installed.PolicyOnlyMode:
		return "Upgrade Fluid with csi.useNodeAuthorization=false, and wait for the rollout."
	}
	return fmt.Sprintf("Upgrade Fluid with csi.useNodeAuthorization=true, csi.kubelet.kubeConfigFile=%s/kubeconfig "+
		"and csi.kubelet.certDir=%[1]s, and wait for the rollout.", release.StateDir)
}

// checkKubeletKey checks that the CSI plugin no longer uses the kubelet's credential. Only sidecar mode can also remove
// the plugin's access to the kubelet's private key.
func checkKubeletKey(f facts) (findings []Finding) {
	const mountsKey = "mounts the kubelet's pki directory, which contains its private key"
	fix := howToUpgradeFluid(f.release)
	for _, set := range f.fleet.Plugins {
		credential := findSetup(set, func(s fluid.Setup) bool { return s.UsesKubeletCredential })
		key := findSetup(set, func(s fluid.Setup) bool { return s.MountsKubeletKey })
		switch {
		case credential.found():
			findings = append(findings, credential.fail("still mounts the kubelet's credential", fix))
		case key.found() && f.release.Mode == installed.SidecarMode:
			findings = append(findings, key.fail(mountsKey, fix))
		case key.found():
			const advice = "That is expected in this mode. To remove the mount, use sidecar mode."
			findings = append(findings,
				pass("The DaemonSet "+set.String()+" does not mount the kubelet's kubeconfig."),
				info(key.message(mountsKey), advice, key.oldPodNodes...))
		default:
			findings = append(findings,
				pass("The DaemonSet "+set.String()+" mounts neither the kubelet's kubeconfig nor its pki directory."))
		}
	}
	return findings
}

// checkPluginKubeconfig checks that the CSI plugin gets its credential in the way that the release's mode provides.
func checkPluginKubeconfig(f facts) (findings []Finding) {
	expected := []fluid.Source{fluid.GeneratedKubeconfig, fluid.Socket}
	problem := "does not mount the kubeconfig that nodeward generates"
	switch f.release.Mode {
	case installed.SidecarMode:
		expected = []fluid.Source{fluid.InjectedKubeconfig}
	case installed.PolicyOnlyMode:
		// The check kubelet-key reports a plugin that uses the kubelet's kubeconfig.
		expected = []fluid.Source{fluid.ServiceAccountToken, fluid.KubeletKubeconfig}
		problem = "relies on nodeward's sidecar, but policyOnly mode has no sidecar"
	}
	for _, set := range f.fleet.Plugins {
		unexpected := findSetup(set, func(s fluid.Setup) bool { return !slices.Contains(expected, s.Source) })
		if unexpected.found() {
			findings = append(findings, unexpected.fail(problem, howToUpgradeFluid(f.release)))
		} else if f.release.Mode != installed.PolicyOnlyMode {
			findings = append(findings, pass("The DaemonSet "+set.String()+" labels its Node through nodeward."))
		}
	}
	return findings
}

// checkPluginProxy finds plugins that would call the sidecar through an HTTP proxy. The generated kubeconfig cannot
// turn off a proxy that the environment sets. The check reads the pods, because a webhook may have added the variables.
func checkPluginProxy(f facts) []Finding {
	var nodes []string
	for _, pod := range f.fleet.Pods() {
		if pod.UsesProxy {
			nodes = append(nodes, pod.Node)
		}
	}
	if len(nodes) == 0 {
		return nil
	}
	return []Finding{warn(
		"The CSI plugin has HTTPS_PROXY set, and its NO_PROXY does not appear to include its node's address. "+
			"Its requests to nodeward go to the proxy on these nodes: ",
		"Add the nodes' address range to the plugin's NO_PROXY, or use sidecar mode.", nodes...)}
}

// checkMounts finds settings that keep nodeward's DaemonSet from seeing which volumes are mounted in pods.
func checkMounts(f facts) (findings []Finding) {
	for _, own := range f.fleet.Own {
		podsDir := hostpath.Of(own.Spec.Template.Spec, "pods")
		if podsDir == "" {
			continue // The value mounts.enabled is false.
		}
		for _, plugin := range f.fleet.Plugins {
			findings = append(findings, invisibleMounts(plugin, path.Dir(podsDir))...)
		}
	}
	return findings
}

// invisibleMounts warns if nodeward cannot find the plugin's mounts under what it takes to be the kubelet's directory.
func invisibleMounts(plugin *fleet.DaemonSet, ownKubeletDir string) []Finding {
	const consequence = "nodeward cannot see which volumes are in use, and cannot protect their labels from removal."
	if fluid.PublishesBySymlink(plugin.Spec.Template.Spec) {
		return []Finding{warn(
			"The DaemonSet "+plugin.String()+" gives pods their volumes as symlinks, not as mounts. So "+consequence,
			setValues("mounts.enabled=false")+" Reading the mounts gains nothing with symlinks.")}
	}
	if dir := fluid.KubeletDir(plugin.Spec.Template.Spec); dir != "" && dir != ownKubeletDir {
		return []Finding{warn(
			fmt.Sprintf("The DaemonSet %s has the kubelet's directory at %s, but nodeward looks in %s. So %s",
				plugin, dir, ownKubeletDir, consequence),
			setValues("kubeletDir="+dir))}
	}
	return nil
}
