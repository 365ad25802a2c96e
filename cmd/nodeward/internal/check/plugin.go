package check

import (
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fleet"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/hostpath"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
)

// findShape returns a message if the DaemonSet's template or one of its pods has such a shape, and "" otherwise. If
// only old pods have it, their nodes complete the message.
func findShape(set *fleet.DaemonSet, does string, has func(fluid.Setup) bool) (message string, nodes []string) {
	if has(set.Setup) {
		return fmt.Sprintf("The DaemonSet %s %s.", set, does), nil
	}
	for _, pod := range set.Pods {
		if has(pod.Setup) {
			nodes = append(nodes, pod.Node)
		}
	}
	if len(nodes) == 0 {
		return "", nil
	}
	return fmt.Sprintf("An old pod of the DaemonSet %s %s. These nodes have such a pod: ", set, does), nodes
}

// howToUpgradeFluid returns the step that makes Fluid use this release.
func (f facts) howToUpgradeFluid() string {
	switch f.release.Mode {
	case installed.SidecarMode:
		return "Upgrade Fluid with `nodeward inject` as its post-renderer, and wait for the rollout."
	case installed.PolicyOnlyMode:
		return "Upgrade Fluid with csi.useNodeAuthorization=false, and wait for the rollout."
	}
	return fmt.Sprintf("Upgrade Fluid with csi.useNodeAuthorization=true, csi.kubelet.kubeConfigFile=%s/kubeconfig "+
		"and csi.kubelet.certDir=%[1]s, and wait for the rollout.", f.release.StateDir)
}

func (f facts) kubeletKey(context.Context) (findings []Finding, err error) {
	for _, set := range f.fleet.Plugins {
		usesCredential, credentialNodes := findShape(set, "still mounts the kubelet's credential",
			func(s fluid.Setup) bool { return s.UsesKubeletCredential })
		seesKey, keyNodes := findShape(set, "mounts the kubelet's pki directory, which contains its private key",
			func(s fluid.Setup) bool { return s.MountsKubeletKey })
		switch {
		case usesCredential != "":
			findings = append(findings, fail(usesCredential, f.howToUpgradeFluid(), credentialNodes...))
		case seesKey != "" && f.release.Mode == installed.SidecarMode:
			findings = append(findings, fail(seesKey, f.howToUpgradeFluid(), keyNodes...))
		case seesKey != "":
			findings = append(findings,
				pass("The DaemonSet "+set.String()+" does not mount the kubelet's kubeconfig."),
				info(seesKey, "That is expected in this mode. To remove the mount, use sidecar mode.", keyNodes...))
		default:
			findings = append(findings,
				pass("The DaemonSet "+set.String()+" mounts neither the kubelet's kubeconfig nor its pki directory."))
		}
	}
	return findings, nil
}

func (f facts) pluginKubeconfig(context.Context) (findings []Finding, err error) {
	wanted := []fluid.Source{fluid.GeneratedKubeconfig, fluid.Socket}
	problem := "does not mount the kubeconfig that nodeward generates"
	switch f.release.Mode {
	case installed.SidecarMode:
		wanted = []fluid.Source{fluid.InjectedKubeconfig}
	case installed.PolicyOnlyMode:
		wanted = []fluid.Source{fluid.ServiceAccountToken, fluid.KubeletKubeconfig}
		problem = "relies on nodeward's sidecar, but policyOnly mode has no sidecar"
	}
	for _, set := range f.fleet.Plugins {
		message, nodes := findShape(set, problem,
			func(s fluid.Setup) bool { return !slices.Contains(wanted, s.Source) })
		if message != "" {
			findings = append(findings, fail(message, f.howToUpgradeFluid(), nodes...))
		} else if f.release.Mode != installed.PolicyOnlyMode {
			findings = append(findings, pass("The DaemonSet "+set.String()+" labels its Node through nodeward."))
		}
	}
	return findings, nil
}

// pluginProxy finds plugins that would call the sidecar through an HTTP proxy. The generated kubeconfig cannot turn off
// a proxy that the environment sets. The check reads the pods, because a webhook may have added the variables.
func (f facts) pluginProxy(context.Context) ([]Finding, error) {
	var nodes []string
	for _, pod := range f.fleet.Pods() {
		if pod.UsesProxy {
			nodes = append(nodes, pod.Node)
		}
	}
	if len(nodes) == 0 {
		return nil, nil
	}
	return []Finding{warn(
		"The CSI plugin has HTTPS_PROXY set, and its NO_PROXY does not appear to include its node's address. "+
			"Its requests to nodeward go to the proxy on these nodes: ",
		"Add the nodes' address range to the plugin's NO_PROXY, or use sidecar mode.", nodes...)}, nil
}

// mounts finds settings that keep nodeward's DaemonSet from seeing which volumes are mounted in pods.
func (f facts) mounts(context.Context) (findings []Finding, err error) {
	const consequence = "nodeward cannot see which volumes are in use, and cannot protect their labels from removal."
	for _, own := range f.fleet.Own {
		podsDir := hostpath.Of(own.Spec.Template.Spec, "pods")
		if podsDir == "" {
			continue // The value mounts.enabled is false.
		}
		for _, set := range f.fleet.Plugins {
			switch dir := fluid.KubeletDir(set.Spec.Template.Spec); {
			case fluid.PublishesBySymlink(set.Spec.Template.Spec):
				findings = append(findings, warn(
					"The DaemonSet "+set.String()+" gives pods their volumes as symlinks, not as mounts. "+
						"So "+consequence,
					setValues("mounts.enabled=false")+" Reading the mounts gains nothing with symlinks."))
			case dir != "" && dir != path.Dir(podsDir):
				findings = append(findings, warn(
					fmt.Sprintf("The DaemonSet %s has the kubelet's directory at %s, but nodeward looks in %s. So %s",
						set, dir, path.Dir(podsDir), consequence),
					setValues("kubeletDir="+dir)))
			}
		}
	}
	return findings, nil
}
