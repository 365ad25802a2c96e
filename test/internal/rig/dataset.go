package rig

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Dataset names a Fluid dataset in the default namespace.
type Dataset string

// Volume returns the name of the dataset's PV, which is also the volume handle.
func (d Dataset) Volume() string { return "default-" + string(d) }

// Key returns the Node label that starts the dataset's FUSE pod.
func (d Dataset) Key() string { return "fluid.io/f-" + d.Volume() }

// Attributes returns the volume attributes of the dataset's PV, for a FUSE daemon that mounts below mountRoot.
func (d Dataset) Attributes(mountRoot string) map[string]string {
	return map[string]string{
		"mount_pod_node_selector_key": d.Key(),
		"runtime_namespace":           "default",
		"runtime_name":                string(d),
		"fluid_path":                  mountRoot + "/" + string(d) + "/mount",
		"mount_type":                  "fuse.alluxio-fuse",
	}
}

// Kubectl runs kubectl as the administrator, with input on its stdin.
func (c *Cluster) Kubectl(t T, input string, args ...string) string {
	t.Helper()
	command := c.Command(Tool(t, "kubectl"), args...)
	command.Stdin = strings.NewReader(input)
	return Must(Output(command))(t)
}

// CreateDataset makes the PV and the claim, as Fluid's controllers would.
func (c *Cluster) CreateDataset(t T, d Dataset, mountRoot string) {
	c.CreateVolume(t, d, d, d.Attributes(mountRoot))
}

// CreateVolume is CreateDataset with other attributes. If source differs from d, then d is a reference dataset.
func (c *Cluster) CreateVolume(t T, d, source Dataset, attributes map[string]string) {
	datasetLabel := "fluid.io/s-" + d.Volume()
	c.CreatePV(t, PV{
		Name:       d.Volume(),
		Handle:     source.Volume(),
		Labels:     Labels(datasetLabel),
		Attributes: attributes,
		Claim:      &corev1.ObjectReference{Namespace: "default", Name: string(d)},
	})
	c.Kubectl(t, fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: %s, namespace: default, labels: {%s: "true"}}
spec: {volumeName: %s, accessModes: [ReadOnlyMany], resources: {requests: {storage: 1Gi}}}
`, d, datasetLabel, d.Volume()), "create", "-f", "-")
}

// CreateRuntime adds the objects that the real plugin reads before it removes a label.
func (c *Cluster) CreateRuntime(t T, d Dataset) {
	c.Kubectl(t, fmt.Sprintf(`
apiVersion: data.fluid.io/v1alpha1
kind: Dataset
metadata: {name: %s, namespace: default}
---
apiVersion: data.fluid.io/v1alpha1
kind: AlluxioRuntime
metadata: {name: %[1]s, namespace: default}
spec: {fuse: {cleanPolicy: OnDemand}}
`, d), "create", "-f", "-")
	c.Kubectl(t, "", "patch", "datasets.data.fluid.io", string(d), "--subresource=status", "--type=merge", "--patch",
		fmt.Sprintf(`{"status":{"conditions":[],"runtimes":[{"name":%q,"namespace":"default","type":"alluxio"}]}}`, d))
}
