package check

import (
	"context"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
)

// source is where a plugin's pod gets its way to the Node.
type source int

const (
	// none: its own service account.
	none source = iota
	// borrowed: a kubeconfig of the host's, which is the kubelet's.
	borrowed
	// generated: the DaemonSet's kubeconfig.
	generated
	// socket: the DaemonSet's state directory, and no kubeconfig.
	socket
	// injected: the kubeconfig of a sidecar in the pod.
	injected
)

func (i *inspector) sourceOf(pod corev1.PodSpec) source {
	found := none
	for _, container := range pod.Containers {
		file, _ := fluid.CutKubeconfigFlag(container.Args)
		for _, mount := range container.VolumeMounts {
			host, holdsFile := fluid.HostPath(pod, mount.Name), fluid.Within(file, mount.MountPath)
			switch ours := host != "" && fluid.Within(host, i.installed.StateDir); {
			case holdsFile && mount.Name == fluid.StateVolume && hasSidecar(pod):
				return injected
			case holdsFile && ours && (path.Base(host) == "kubeconfig" || file == path.Join(mount.MountPath, "kubeconfig")):
				return generated
			case holdsFile && host != "":
				return borrowed
			case host == i.installed.StateDir && mount.Name != fluid.CertDirVolume:
				found = socket
			}
		}
	}
	return found
}

func hasSidecar(pod corev1.PodSpec) bool {
	return slices.ContainsFunc(pod.InitContainers, func(c corev1.Container) bool { return c.Name == fluid.SidecarContainer })
}

// where says which of the workload's template and pods pass the filter, or "".
func where(w workload, filter func(corev1.PodSpec) bool) string {
	if filter(w.Spec.Template.Spec) {
		return "DaemonSet " + w.String()
	}
	var nodes []string
	for _, pod := range w.pods {
		if filter(pod.Spec) {
			nodes = append(nodes, pod.Spec.NodeName)
		}
	}
	if len(nodes) == 0 {
		return ""
	}
	return fmt.Sprintf("an old pod of DaemonSet %s, on %s,", w, some(nodes))
}

// fluidsSide is the step that makes Fluid use this installation.
func (i *inspector) fluidsSide() string {
	switch i.installed.Mode {
	case modeSidecar:
		return "upgrade Fluid with `nodeward inject` as its post-renderer, and let it roll out"
	case modePolicyOnly:
		return "upgrade Fluid with csi.useNodeAuthorization=false, and let it roll out"
	}
	return fmt.Sprintf("upgrade Fluid with csi.useNodeAuthorization=true, csi.kubelet.kubeConfigFile=%s/kubeconfig and csi.kubelet.certDir=%[1]s, and let it roll out", i.installed.StateDir)
}

func (i *inspector) kubeletKey(context.Context) (findings []Finding, err error) {
	for _, w := range i.plugins {
		borrows := where(w, func(pod corev1.PodSpec) bool {
			certDir := fluid.HostPath(pod, fluid.CertDirVolume)
			return i.sourceOf(pod) == borrowed || certDir != "" && certDir != i.installed.StateDir
		})
		sees := where(w, func(pod corev1.PodSpec) bool { container, _ := fluid.KeyExposure(pod); return container != "" })
		switch {
		case borrows != "":
			findings = append(findings, fail(borrows+" still mounts the kubelet's credential", i.fluidsSide())...)
		case sees != "" && i.installed.Mode == modeSidecar:
			findings = append(findings, fail(sees+" still mounts the kubelet's pki directory", i.fluidsSide())...)
		case sees != "":
			findings = append(findings, pass(w.String()+" does not mount the kubelet's kubeconfig")...)
			findings = append(findings, info(sees+" mounts the whole kubelet directory, pki/ included; only sidecar mode narrows it")...)
		default:
			findings = append(findings, pass(w.String()+" mounts neither the kubelet's kubeconfig nor its pki directory")...)
		}
	}
	return findings, nil
}

func (i *inspector) pluginKubeconfig(context.Context) (findings []Finding, err error) {
	wanted := map[string][]source{modeDaemonSet: {generated, socket}, modeSidecar: {injected}, modePolicyOnly: {none, borrowed}}[i.installed.Mode]
	for _, w := range i.plugins {
		switch astray := where(w, func(pod corev1.PodSpec) bool { return !slices.Contains(wanted, i.sourceOf(pod)) }); {
		case astray != "" && i.installed.Mode == modePolicyOnly:
			findings = append(findings, fail(astray+" relies on a sidecar, and this mode has none", i.fluidsSide())...)
		case astray != "":
			findings = append(findings, fail(astray+" does not mount the generated kubeconfig", i.fluidsSide())...)
		case i.installed.Mode != modePolicyOnly:
			findings = append(findings, pass(w.String()+" reaches its Node through nodeward")...)
		}
	}
	return findings, nil
}

func (i *inspector) symlinks(context.Context) (findings []Finding, err error) {
	follows := slices.ContainsFunc(i.own, func(w workload) bool {
		return slices.ContainsFunc(w.Spec.Template.Spec.Containers[0].Args, fluid.FollowsMounts)
	})
	for _, w := range i.plugins {
		if follows && fluid.PublishesBySymlink(w.Spec.Template.Spec) {
			findings = append(findings, warn(w.String()+" publishes by symlink, so labels in use would be shown as idle", "set the chart's mounts.enabled=false")...)
		}
	}
	return findings, nil
}
