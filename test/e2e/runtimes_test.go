//go:build e2e

package e2e

import (
	"testing"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// runtimes creates and deletes datasets together with their runtimes. In Fluid, a runtime is the object that
// describes how a dataset is served, and its controller creates the PersistentVolume and the FUSE DaemonSet.
type runtimes interface {
	// create creates a dataset and its runtime.
	create(t *testing.T, dataset rig.Dataset, fuse fuseSpec)
	// createReference creates a reference dataset, which has no runtime of its own and mounts the source dataset.
	createReference(t *testing.T, reference, source rig.Dataset)
	// delete deletes the dataset's runtime. It returns once the PersistentVolume has been deleted, and after that
	// the dataset's label has been removed from the Nodes.
	delete(t *testing.T, dataset rig.Dataset)
}

// fuseSpec is the part of a runtime's spec.fuse that the tests vary.
type fuseSpec struct {
	// cleanPolicy says when the dataset's label is removed from a Node. With OnDemand that happens when the volume is
	// unstaged, and with OnRuntimeDeleted only when the runtime is deleted.
	cleanPolicy string
	// pool limits the dataset to the Nodes whose label "pool" has this value. If it is empty, any Node will do.
	pool string
}

// simulatedRuntimes does the work of Fluid's controllers for the test driver, which has none.
type simulatedRuntimes struct{ *site }

const volumeAffinityPatch = `
spec:
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions:
            - key: pool
              operator: In
              values: ["{{.pool}}"]
`

func (s simulatedRuntimes) create(t *testing.T, dataset rig.Dataset, fuse fuseSpec) {
	attributes := dataset.Attributes(mountRoot)
	attributes["clean_policy"] = fuse.cleanPolicy
	s.CreateVolume(t, dataset, dataset, attributes)
	if fuse.pool != "" {
		patch := render(t, volumeAffinityPatch, map[string]string{"pool": fuse.pool})
		s.Kubectl(t, "", "patch", "pv", dataset.Volume(), "--patch", toJSON(t, patch))
	}
	s.deployFUSE(t, dataset)
}

func (s simulatedRuntimes) createReference(t *testing.T, reference, source rig.Dataset) {
	s.CreateVolume(t, reference, source, source.Attributes(mountRoot))
}

func (s simulatedRuntimes) delete(t *testing.T, dataset rig.Dataset) {
	s.Kubectl(t, "", "delete", "pvc/"+string(dataset), "pv/"+dataset.Volume(), "daemonset/"+string(dataset)+"-fuse")
	s.Kubectl(t, "", "label", "nodes", "--all", dataset.Key()+"-")
}

// thinRuntimes uses Fluid's real controllers. Each dataset gets a ThinRuntime, with bindfs as its FUSE daemon.
type thinRuntimes struct{ *site }

const datasetWithThinRuntime = `
apiVersion: data.fluid.io/v1alpha1
kind: ThinRuntimeProfile
metadata:
  name: {{.name}}
spec:
  fileSystemType: fuse.bindfs
  fuse:
    image: localhost/fluid
    imageTag: e2e
    imagePullPolicy: IfNotPresent
    command:
      - sh
      - -ec
      - >-
        umount -l "$MOUNT_POINT" || true;
        mkdir -p "$MOUNT_POINT";
        exec bindfs -f -o subtype=bindfs,direct_io /srv "$MOUNT_POINT"
---
apiVersion: data.fluid.io/v1alpha1
kind: Dataset
metadata:
  name: {{.name}}
spec:
  mounts:
    - name: data
      mountPoint: bindfs://data
---
apiVersion: data.fluid.io/v1alpha1
kind: ThinRuntime
metadata:
  name: {{.name}}
spec:
  profileName: {{.name}}
  fuse:
    cleanPolicy: {{.cleanPolicy}}
    nodeSelector: {{.nodeSelector}}
`

func (s thinRuntimes) create(t *testing.T, dataset rig.Dataset, fuse fuseSpec) {
	nodeSelector := "{}"
	if fuse.pool != "" {
		nodeSelector = "{pool: " + fuse.pool + "}"
	}
	s.createObjects(t, render(t, datasetWithThinRuntime, map[string]string{
		"name":         string(dataset),
		"cleanPolicy":  fuse.cleanPolicy,
		"nodeSelector": nodeSelector,
	}))
	s.awaitBound(t, dataset)
}

const referenceDataset = `
apiVersion: data.fluid.io/v1alpha1
kind: Dataset
metadata:
  name: {{.name}}
spec:
  mounts:
    - mountPoint: dataset://default/{{.source}}
`

func (s thinRuntimes) createReference(t *testing.T, reference, source rig.Dataset) {
	s.createObjects(t, render(t, referenceDataset, map[string]string{
		"name":   string(reference),
		"source": string(source),
	}))
	s.awaitBound(t, reference)
}

func (s thinRuntimes) awaitBound(t *testing.T, dataset rig.Dataset) {
	object := "datasets.data.fluid.io/" + string(dataset)
	s.Kubectl(t, "", "wait", object, "--for=jsonpath={.status.phase}=Bound", "--timeout=3m")
}

func (s thinRuntimes) delete(t *testing.T, dataset rig.Dataset) {
	s.Kubectl(t, "", "delete", "thinruntime", string(dataset), "--timeout=3m")
}
