package inject

import (
	"errors"
	"fmt"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/fluid"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/manifest"
)

const patchHeader = "# From `nodeward inject --output patch`" +
	`, for a kustomization or a HelmRelease's post-renderer.
# Print it again after a change of Fluid's version, or of its csi values.
`

// kustomizePatch is an entry of a kustomization's patches.
type kustomizePatch struct {
	Target target `json:"target"`
	Patch  string `json:"patch"`
}

type target struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// Patch returns Kustomize patches that do to the input's DaemonSet what Stream does.
func Patch(in io.Reader, options Options) ([]byte, error) {
	daemonSet := target{Kind: "DaemonSet", Name: options.DaemonSet}
	var patches []kustomizePatch
	err := options.eachDocument(in, func(d manifest.Document, edits []edit) error {
		for _, e := range edits {
			if patches != nil {
				return fmt.Errorf(
					"the input has a second DaemonSet named %s. Pass the manifests of only one Fluid release",
					options.DaemonSet)
			}
			texts, err := e.patches(d)
			if err != nil {
				return err
			}
			for _, text := range texts {
				patches = append(patches, kustomizePatch{Target: daemonSet, Patch: text})
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	body, err := yaml.Marshal(map[string][]kustomizePatch{"patches": patches})
	return append([]byte(patchHeader), body...), err
}

// patches returns the texts of the patches that make the edit. The document is the one that contains the DaemonSet.
func (e edit) patches(d manifest.Document) (texts []string, err error) {
	pod, err := podSpec(e.before)
	if err != nil {
		return nil, err
	}
	if fluid.HasSidecar(pod) {
		return nil, errors.New("the DaemonSet has the sidecar already, " +
			"so a patch made from it would not add the sidecar. " +
			"Pass the output of `helm template`, without a post-renderer")
	}
	operations := diff("", e.before.JSON, e.after)
	if repeatsImagePullPolicy(d) {
		merge, restore := withoutRepeatedKey(e.before.Name, pod.Containers)
		texts = append(texts, merge)
		operations = append(operations, restore...)
	}
	text, err := yaml.Marshal(operations)
	return append(texts, string(text)), err
}

func repeatsImagePullPolicy(d manifest.Document) bool {
	_, err := yaml.YAMLToJSONStrict(d.Text)
	return err != nil && strings.Contains(err.Error(), `key "imagePullPolicy" already set`)
}

// withoutRepeatedKey works around Fluid 1.0.7 and 1.0.8, whose plugin container has the key imagePullPolicy twice.
// Kustomize cannot apply a JSON patch to such a manifest. The merge patch removes the key, and the restore operations
// add it again. The merge patch lists every container, because Kustomize would otherwise reorder them.
func withoutRepeatedKey(daemonSet string, containers []corev1.Container) (merge string, restore []operation) {
	merge = fmt.Sprintf("# This chart has a key twice.\napiVersion: apps/v1\nkind: DaemonSet\n"+
		"metadata: {name: %q}\nspec:\n  template:\n    spec:\n      containers:\n", daemonSet)
	for i, c := range containers {
		merge += fmt.Sprintf("        - name: %q\n", c.Name)
		if c.Name == fluid.PluginContainer {
			merge += "          imagePullPolicy: null\n"
			path := fmt.Sprintf("/spec/template/spec/containers/%d/imagePullPolicy", i)
			restore = append(restore, addOp(path, fmt.Appendf(nil, "%q", c.ImagePullPolicy)))
		}
	}
	return merge, restore
}
