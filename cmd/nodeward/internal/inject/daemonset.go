package inject

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/manifest"
	"github.com/nodeward/nodeward/internal/settings"
)

//go:embed sidecar.yaml
var sidecarPatch string

const (
	stateDir         = settings.DefaultStateDir
	csiPluginsVolume = "kubelet-csi-plugins"
)

// kubeletSubdir is a subdirectory of the kubelet's directory that a CSI plugin needs. Each one is mounted separately.
// The alternative, a mount over pki/ that hides the kubelet's keys, would propagate to the host.
type kubeletSubdir struct{ volume, dir string }

func kubeletSubdirs() []kubeletSubdir {
	return []kubeletSubdir{
		{volume: fluid.PodsVolume, dir: "pods"},
		{volume: "kubelet-plugins", dir: "plugins"},
		{volume: csiPluginsVolume, dir: "csi-plugins"},
	}
}

// podTemplate has the parts of a DaemonSet's pod template that an injection changes.
type podTemplate struct {
	Metadata struct{ Labels map[string]string }
	Spec     struct {
		InitContainers, Containers []item[corev1.Container]
		Volumes                    []item[corev1.Volume]
	}
}

// injectInto returns the DaemonSet with the sidecar added, and without the mounts of the kubelet's credential.
func (o Options) injectInto(set manifest.Object) (json.RawMessage, error) {
	before, err := podSpec(set)
	if err != nil {
		return nil, err
	}
	var parsed struct {
		Spec struct{ Template podTemplate }
	}
	if err := json.Unmarshal(set.JSON, &parsed); err != nil {
		return nil, fmt.Errorf("DaemonSet %s is malformed: %w", o.DaemonSet, err)
	}
	kubeletDir := fluid.KubeletDir(before)
	isPlugin := func(c corev1.Container) bool { return c.Name == fluid.PluginContainer }
	if kubeletDir == "" || !slices.ContainsFunc(before.Containers, isPlugin) {
		return nil, fmt.Errorf("DaemonSet %s lacks the container %q or the hostPath volume %q. "+
			"Use the manifests of Fluid's chart, v1.0.0 or later",
			o.DaemonSet, fluid.PluginContainer, fluid.KubeletDirVolume)
	}

	// A volume that is published by a symbolic link is not in the mount table, so its label would look idle.
	readsMounts := o.Mounts && !fluid.PublishesBySymlink(before)
	added, err := additions(o.Image, kubeletDir, readsMounts)
	if err != nil {
		return nil, err
	}
	pod := &parsed.Spec.Template
	if err := pod.add(added); err != nil {
		return nil, err
	}
	if set.JSON, err = pod.writeInto(set.JSON); err != nil {
		return nil, err
	}

	after, err := podSpec(set)
	if err != nil {
		return nil, err
	}
	if container, volume := fluid.KeyExposure(after); container != "" {
		return nil, fmt.Errorf("container %q could still read the kubelet's private key through volume %q. "+
			"Mount a narrower directory, or remove that mount", container, volume)
	}
	return set.JSON, nil
}

// writeInto returns the DaemonSet with the template's fields in place of its own. All other fields stay as they are.
func (pod *podTemplate) writeInto(set json.RawMessage) (json.RawMessage, error) {
	set, err := manifest.With(set, pod.Spec.InitContainers, "spec", "template", "spec", "initContainers")
	if err != nil {
		return nil, err
	}
	if set, err = manifest.With(set, pod.Spec.Containers, "spec", "template", "spec", "containers"); err != nil {
		return nil, err
	}
	if set, err = manifest.With(set, pod.Spec.Volumes, "spec", "template", "spec", "volumes"); err != nil {
		return nil, err
	}
	return manifest.With(set, pod.Metadata.Labels, "spec", "template", "metadata", "labels")
}

func podSpec(set manifest.Object) (corev1.PodSpec, error) {
	typed, err := manifest.Decode[appsv1.DaemonSet](set)
	return typed.Spec.Template.Spec, err
}

// add adds the sidecar to the pod template, and adapts the other containers to it. It first removes what an earlier run
// added, so that it is idempotent.
func (pod *podTemplate) add(added corev1.PodTemplateSpec) error {
	spec := &pod.Spec
	spec.InitContainers = slices.DeleteFunc(spec.InitContainers, func(c item[corev1.Container]) bool {
		return c.typed.Name == fluid.SidecarContainer
	})
	for _, containers := range [][]item[corev1.Container]{spec.InitContainers, spec.Containers} {
		for i := range containers {
			if err := editContainer(&containers[i]); err != nil {
				return err
			}
		}
	}
	spec.InitContainers = slices.Concat(items(added.Spec.InitContainers...), spec.InitContainers)

	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v item[corev1.Volume]) bool {
		isAdded := slices.ContainsFunc(added.Spec.Volumes, func(a corev1.Volume) bool { return a.Name == v.typed.Name })
		return exposesKubeletCredential(v.typed.Name) || isAdded
	})
	spec.Volumes = append(spec.Volumes, items(added.Spec.Volumes...)...)

	labels := map[string]string{}
	maps.Copy(labels, pod.Metadata.Labels)
	maps.Copy(labels, added.Labels)
	pod.Metadata.Labels = labels
	return nil
}

// exposesKubeletCredential recognizes the volumes of Fluid's chart that an injection removes.
func exposesKubeletCredential(volume string) bool {
	return volume == fluid.KubeletDirVolume || volume == fluid.KubeconfigVolume || volume == fluid.CertDirVolume
}

// additions returns the sidecar, and the volumes and labels that come with it.
func additions(image, kubeletDir string, readsMounts bool) (corev1.PodTemplateSpec, error) {
	var patch appsv1.DaemonSet
	if err := yaml.UnmarshalStrict([]byte(sidecarPatch), &patch); err != nil {
		return corev1.PodTemplateSpec{}, err
	}
	added := patch.Spec.Template
	sidecar := &added.Spec.InitContainers[0]
	sidecar.Image = image
	if !readsMounts {
		sidecar.Args = slices.DeleteFunc(sidecar.Args,
			func(arg string) bool { return strings.HasPrefix(arg, "--kubelet-dir=") })
		sidecar.VolumeMounts = slices.DeleteFunc(sidecar.VolumeMounts,
			func(m corev1.VolumeMount) bool { return m.Name == fluid.PodsVolume })
	}
	for _, subdir := range kubeletSubdirs() {
		source := &corev1.HostPathVolumeSource{
			Path: path.Join(kubeletDir, subdir.dir),
			Type: new(corev1.HostPathDirectory),
		}
		if subdir.volume == csiPluginsVolume {
			// The CSI plugin creates this directory, so it may not exist yet. The kubelet creates the others.
			source.Type = new(corev1.HostPathDirectoryOrCreate)
		}
		added.Spec.Volumes = append(added.Spec.Volumes, corev1.Volume{
			Name:         subdir.volume,
			VolumeSource: corev1.VolumeSource{HostPath: source},
		})
	}
	return added, nil
}

// editContainer changes a container's mounts. It also makes the plugin's container load the sidecar's kubeconfig.
func editContainer(container *item[corev1.Container]) error {
	var parsed struct{ VolumeMounts []item[corev1.VolumeMount] }
	if err := json.Unmarshal(container.raw, &parsed); err != nil {
		return err
	}
	mounts, err := editMounts(container.typed.Name, parsed.VolumeMounts)
	if err != nil {
		return err
	}
	if container.typed.Name == fluid.PluginContainer {
		_, args := fluid.CutKubeconfigFlag(container.typed.Args)
		args = append(args, fluid.KubeconfigFlag+"="+stateDir+"/kubeconfig")
		if container.raw, err = manifest.With(container.raw, args, "args"); err != nil {
			return err
		}
	}
	if len(parsed.VolumeMounts) == 0 && len(mounts) == 0 {
		return nil // A container without mounts should not gain an empty field.
	}
	container.raw, err = manifest.With(container.raw, mounts, "volumeMounts")
	return err
}

// editMounts removes the mounts of the kubelet's credential, and gives the plugin the sidecar's state directory.
func editMounts(container string, before []item[corev1.VolumeMount]) (after []item[corev1.VolumeMount], err error) {
	isPlugin := container == fluid.PluginContainer
	for _, mount := range before {
		volume := mount.typed.Name
		isFromEarlierRun := isPlugin && volume == fluid.StateVolume
		if volume == fluid.KubeletDirVolume {
			subdirs, err := subdirMounts(container, mount.typed)
			if err != nil {
				return nil, err
			}
			after = append(after, items(subdirs...)...)
		} else if !exposesKubeletCredential(volume) && !isFromEarlierRun {
			after = append(after, mount)
		}
	}
	if isPlugin {
		state := corev1.VolumeMount{Name: fluid.StateVolume, MountPath: stateDir, ReadOnly: true}
		after = append(after, items(state)...)
	}
	return after, nil
}

// subdirMounts returns the mounts that replace a container's mount of the kubelet's whole directory.
func subdirMounts(container string, whole corev1.VolumeMount) ([]corev1.VolumeMount, error) {
	if whole.SubPath != "" || whole.SubPathExpr != "" {
		return nil, fmt.Errorf("container %q mounts a subPath of volume %q, "+
			"but `nodeward inject` removes that volume. Give the container a hostPath volume of its own",
			container, whole.Name)
	}
	var mounts []corev1.VolumeMount
	for _, subdir := range kubeletSubdirs() {
		// The registrar needs only the plugin's socket, and should not be able to read every pod's token.
		if container != fluid.RegistrarContainer || subdir.volume == csiPluginsVolume {
			mount := whole
			mount.Name = subdir.volume
			mount.MountPath = path.Join(whole.MountPath, subdir.dir)
			mounts = append(mounts, mount)
		}
	}
	return mounts, nil
}
