package check

import (
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fleet"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
)

// where says which of the DaemonSet's template and pods have such a shape, as a
// message that the nodes follow. It is empty if none has.
func where(set *fleet.DaemonSet, does string, has func(fluid.Shape) bool) (message string, nodes []string) {
	if has(set.Shape) {
		return fmt.Sprintf("DaemonSet %s %s", set, does), nil
	}
	for _, pod := range set.Pods {
		if has(pod.Shape) {
			message, nodes = fmt.Sprintf("an old pod of DaemonSet %s %s, on ", set, does), append(nodes, pod.Node)
		}
	}
	return message, nodes
}

// fluidsSide is the step that makes Fluid use this release.
func (f facts) fluidsSide() string {
	switch f.release.Mode {
	case installed.SidecarMode:
		return "upgrade Fluid with `nodeward inject` as its post-renderer, and let it roll out"
	case installed.PolicyOnlyMode:
		return "upgrade Fluid with csi.useNodeAuthorization=false, and let it roll out"
	}
	return fmt.Sprintf("upgrade Fluid with csi.useNodeAuthorization=true, csi.kubelet.kubeConfigFile=%s/kubeconfig and csi.kubelet.certDir=%[1]s, and let it roll out", f.release.StateDir)
}

func (f facts) kubeletKey(context.Context) (findings []Finding, err error) {
	for _, set := range f.fleet.Plugins {
		borrows, borrowers := where(set, "still mounts the kubelet's credential", func(s fluid.Shape) bool { return s.BorrowsCredential })
		sees, nodes := where(set, "mounts the kubelet's pki directory, which only sidecar mode takes away", func(s fluid.Shape) bool { return s.SeesKey })
		switch {
		case borrows != "":
			findings = append(findings, fail(borrows, f.fluidsSide(), borrowers...))
		case sees != "" && f.release.Mode == installed.SidecarMode:
			findings = append(findings, fail(sees, f.fluidsSide(), nodes...))
		case sees != "":
			findings = append(findings, pass(set.String()+" does not mount the kubelet's kubeconfig"), info(sees, nodes...))
		default:
			findings = append(findings, pass(set.String()+" mounts neither the kubelet's kubeconfig nor its pki directory"))
		}
	}
	return findings, nil
}

func (f facts) pluginKubeconfig(context.Context) (findings []Finding, err error) {
	wanted, otherwise := []fluid.Source{fluid.Generated, fluid.Socket}, "does not mount the generated kubeconfig"
	switch f.release.Mode {
	case installed.SidecarMode:
		wanted = []fluid.Source{fluid.Injected}
	case installed.PolicyOnlyMode:
		wanted, otherwise = []fluid.Source{fluid.OwnAccount, fluid.Borrowed}, "relies on a sidecar, and this mode has none"
	}
	for _, set := range f.fleet.Plugins {
		if astray, nodes := where(set, otherwise, func(s fluid.Shape) bool { return !slices.Contains(wanted, s.Source) }); astray != "" {
			findings = append(findings, fail(astray, f.fluidsSide(), nodes...))
		} else if f.release.Mode != installed.PolicyOnlyMode {
			findings = append(findings, pass(set.String()+" reaches its Node through nodeward"))
		}
	}
	return findings, nil
}

// pluginProxy reads the pods, since a webhook may have added the variables. A
// kubeconfig can name a proxy, but cannot turn the environment's off.
func (f facts) pluginProxy(context.Context) ([]Finding, error) {
	var nodes []string
	for _, pod := range f.fleet.Pods() {
		if pod.Proxied {
			nodes = append(nodes, pod.Node)
		}
	}
	if len(nodes) == 0 {
		return nil, nil
	}
	return []Finding{warn("the plugin has HTTPS_PROXY, and its NO_PROXY is not seen to cover its node, so its calls to nodeward go to the proxy on ",
		"add the nodes' address range to the plugin's NO_PROXY, or use sidecar mode", nodes...)}, nil
}

// mounts finds what keeps nodeward's DaemonSet from seeing the pods' mounts.
func (f facts) mounts(context.Context) (findings []Finding, err error) {
	for _, own := range f.fleet.Own {
		follows := fluid.HostPath(own.Spec.Template.Spec, "pods")
		for _, set := range f.fleet.Plugins {
			switch dir := fluid.KubeletDir(set.Spec.Template.Spec); {
			case follows == "":
			case fluid.PublishesBySymlink(set.Spec.Template.Spec):
				findings = append(findings, warn(set.String()+" publishes by symlink, so labels in use are not protected, and reading the mounts gains nothing", setValues("mounts.enabled=false")))
			case dir != "" && dir != path.Dir(follows):
				findings = append(findings, warn(fmt.Sprintf("%s has the kubelet's directory at %s and nodeward at %s, so labels in use are not protected", set, dir, path.Dir(follows)),
					setValues("kubeletDir="+dir)))
			}
		}
	}
	return findings, nil
}
