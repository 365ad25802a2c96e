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

// kubeletPart is a subdirectory of the kubelet's directory that a CSI plugin needs. Each one is mounted separately. The
// alternative, a mount over pki/ that hides the kubelet's keys, would propagate to the host.
type kubeletPart struct{ volume, dir string }

func kubeletParts() []kubeletPart {
	return []kubeletPart{{fluid.PodsVolume, "pods"}, {"kubelet-plugins", "plugins"}, {csiPluginsVolume, "csi-plugins"}}
}

type template struct {
	Metadata struct{ Labels map[string]string }
	Spec     struct {
		InitContainers, Containers []item[corev1.Container]
		Volumes                    []item[corev1.Volume]
	}
}

func (o Options) daemonSet(set manifest.Object) (json.RawMessage, error) {
	before, err := podSpec(set)
	if err != nil {
		return nil, err
	}
	object := set.JSON
	var parsed struct {
		Spec struct{ Template template }
	}
	if err := json.Unmarshal(object, &parsed); err != nil {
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
	o.Mounts = o.Mounts && !fluid.PublishesBySymlink(before)
	pod := &parsed.Spec.Template
	if err := o.edit(pod, kubeletDir); err != nil {
		return nil, err
	}

	for field, containers := range map[string][]item[corev1.Container]{
		"initContainers": pod.Spec.InitContainers,
		"containers":     pod.Spec.Containers,
	} {
		if object, err = manifest.With(object, containers, "spec", "template", "spec", field); err != nil {
			return nil, err
		}
	}
	if object, err = manifest.With(object, pod.Spec.Volumes, "spec", "template", "spec", "volumes"); err != nil {
		return nil, err
	}
	if object, err = manifest.With(object, pod.Metadata.Labels, "spec", "template", "metadata", "labels"); err != nil {
		return nil, err
	}

	set.JSON = object
	after, err := podSpec(set)
	if container, volume := fluid.KeyExposure(after); container != "" {
		return nil, fmt.Errorf("container %q could still read the kubelet's private key through volume %q. "+
			"Mount a narrower directory, or remove that mount", container, volume)
	}
	return object, err
}

func podSpec(set manifest.Object) (corev1.PodSpec, error) {
	typed, err := manifest.Decode[appsv1.DaemonSet](set)
	return typed.Spec.Template.Spec, err
}

// edit adds the sidecar to the pod template. It first removes what an earlier run added, so that it is idempotent.
func (o Options) edit(pod *template, kubeletDir string) error {
	added, err := o.additions(kubeletDir)
	if err != nil {
		return err
	}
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
		return isRemoved(v.typed.Name) || isAdded
	})
	spec.Volumes = append(spec.Volumes, items(added.Spec.Volumes...)...)

	labels := map[string]string{}
	maps.Copy(labels, pod.Metadata.Labels)
	maps.Copy(labels, added.Labels)
	pod.Metadata.Labels = labels
	return nil
}

func isRemoved(volume string) bool {
	return volume == fluid.KubeletDirVolume || volume == fluid.KubeconfigVolume || volume == fluid.CertDirVolume
}

func (o Options) additions(kubeletDir string) (corev1.PodTemplateSpec, error) {
	var patch appsv1.DaemonSet
	if err := yaml.UnmarshalStrict([]byte(sidecarPatch), &patch); err != nil {
		return corev1.PodTemplateSpec{}, err
	}
	added := patch.Spec.Template
	sidecar := &added.Spec.InitContainers[0]
	sidecar.Image = o.Image
	if !o.Mounts {
		sidecar.Args = slices.DeleteFunc(sidecar.Args,
			func(arg string) bool { return strings.HasPrefix(arg, "--kubelet-dir=") })
		sidecar.VolumeMounts = slices.DeleteFunc(sidecar.VolumeMounts,
			func(m corev1.VolumeMount) bool { return m.Name == fluid.PodsVolume })
	}
	for _, part := range kubeletParts() {
		source := &corev1.HostPathVolumeSource{
			Path: path.Join(kubeletDir, part.dir),
			Type: new(corev1.HostPathDirectory),
		}
		if part.volume == csiPluginsVolume {
			// The CSI plugin creates this directory, so it may not exist yet. The kubelet creates the others.
			source.Type = new(corev1.HostPathDirectoryOrCreate)
		}
		added.Spec.Volumes = append(added.Spec.Volumes, corev1.Volume{
			Name:         part.volume,
			VolumeSource: corev1.VolumeSource{HostPath: source},
		})
	}
	return added, nil
}

func editContainer(container *item[corev1.Container]) (err error) {
	var parsed struct{ VolumeMounts []item[corev1.VolumeMount] }
	if err := json.Unmarshal(container.raw, &parsed); err != nil {
		return err
	}
	name := container.typed.Name
	var mounts []item[corev1.VolumeMount]
	for _, mount := range parsed.VolumeMounts {
		switch volume := mount.typed.Name; {
		case volume == fluid.KubeletDirVolume:
			parts, err := narrow(name, mount.typed)
			if err != nil {
				return err
			}
			mounts = append(mounts, items(parts...)...)
		case !isRemoved(volume) && (volume != fluid.StateVolume || name != fluid.PluginContainer):
			mounts = append(mounts, mount)
		}
	}
	if name == fluid.PluginContainer {
		mounts = append(mounts, items(corev1.VolumeMount{
			Name:      fluid.StateVolume,
			MountPath: stateDir,
			ReadOnly:  true,
		})...)
		_, args := fluid.CutKubeconfigFlag(container.typed.Args)
		args = append(args, fluid.KubeconfigFlag+"="+stateDir+"/kubeconfig")
		if container.raw, err = manifest.With(container.raw, args, "args"); err != nil {
			return err
		}
	}
	if len(mounts)+len(parsed.VolumeMounts) > 0 {
		container.raw, err = manifest.With(container.raw, mounts, "volumeMounts")
	}
	return err
}

// narrow replaces a mount of the kubelet's whole directory with mounts of the subdirectories that the container needs.
func narrow(container string, whole corev1.VolumeMount) ([]corev1.VolumeMount, error) {
	if whole.SubPath != "" || whole.SubPathExpr != "" {
		return nil, fmt.Errorf("container %q mounts a subPath of volume %q, "+
			"but `nodeward inject` removes that volume. Give the container a hostPath volume of its own",
			container, whole.Name)
	}
	var mounts []corev1.VolumeMount
	for _, part := range kubeletParts() {
		// The registrar needs only the plugin's socket, and should not be able to read every pod's token.
		if container != fluid.RegistrarContainer || part.volume == csiPluginsVolume {
			mount := whole
			mount.Name = part.volume
			mount.MountPath = path.Join(whole.MountPath, part.dir)
			mounts = append(mounts, mount)
		}
	}
	return mounts, nil
}
