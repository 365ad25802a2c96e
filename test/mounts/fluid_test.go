//go:build linux

package mounts

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// looseCRD is enough of a definition for the plugin to read objects of that kind.
const looseCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.data.fluid.io}
spec:
  group: data.fluid.io
  scope: Namespaced
  names: {plural: %[1]s, kind: %[2]s}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
`

func TestRealFluidStagesAndUnstages(t *testing.T) {
	plugin := os.Getenv("NODEWARD_FLUID_CSI")
	if plugin == "" {
		t.Skip("set NODEWARD_FLUID_CSI to the path of Fluid's CSI binary")
	}
	for _, kind := range []string{"Dataset", "AlluxioRuntime"} {
		plural := strings.ToLower(kind) + "s"
		cluster.Kubectl(t, fmt.Sprintf(looseCRD, plural, kind), "create", "-f", "-")
		cluster.Kubectl(t, "", "wait", "--for=condition=Established", "crd/"+plural+".data.fluid.io")
	}
	// These are the permissions of Fluid's own role, which has none on Nodes.
	cluster.Kubectl(t, "", "create", "clusterrole", "fluid",
		"--verb=get,list,watch", "--resource=pv,pvc,datasets,alluxioruntimes")
	cluster.Kubectl(t, "", "create", "clusterrolebinding", "fluid",
		"--clusterrole=fluid", "--user="+defaultRelease.Driver.Username())
	dataset := rig.Dataset("imagenet")
	cluster.CreateDataset(t, dataset, "/runtime-mnt")
	cluster.CreateRuntime(t, dataset)

	s := defaultRelease.Serve(t, binary, nil)
	dir := rig.TempDir(t)
	socket := filepath.Join(dir, "csi.sock")
	// Before an unstage the plugin runs a script of its image, which looks for pods' mounts.
	command := exec.Command("unshare", "--mount", "sh", "-ec", `
		mount -t tmpfs tmpfs /usr/local/bin
		printf '#!/bin/sh\ngrep -F "csi/$1/mount" /proc/self/mountinfo\n' >/usr/local/bin/check_bind_mounts.sh
		chmod +x /usr/local/bin/*
		exec /proc/self/fd/3 "$@"`, "sh",
		"start",
		"--nodeid", s.Node,
		"--endpoint", "unix://"+socket,
		"--metrics-addr", "0",
		"--kubelet-kube-config", s.Kubeconfig())
	command.ExtraFiles = []*os.File{rig.Must(os.Open(plugin))(t)}
	token := cluster.Token(t, defaultRelease.Driver, s.Node)
	command.Env = append(os.Environ(), "KUBECONFIG="+rig.WriteKubeconfig(t, cluster.WithToken(token)))
	conn := rig.Dial(t, socket)
	rig.Start(t, filepath.Join(dir, "fluid.log"), command).AwaitUp(t, "the plugin", func() error {
		_, err := csi.NewIdentityClient(conn).Probe(t.Context(), &csi.ProbeRequest{})
		return err
	})

	for range 2 {
		require.NoError(t, rig.Stage(t.Context(), conn, dataset.Volume(), dataset.Attributes("/runtime-mnt")))
		require.Equal(t, rig.Labels(dataset.Key()), cluster.Node(t, s.Node).Labels)
		require.NoError(t, rig.Unstage(t.Context(), conn, dataset.Volume()))
		require.Empty(t, cluster.Node(t, s.Node).Labels)
		require.EqualValues(t, 2, s.Metric(t, `nodeward_writes_total{result="success"}`))
		// The plugin goes on with the kubeconfig that it loaded.
		s.Restart(t)
	}
	cluster.Annotate(t, s.Node, policy.MaxLabelsAnnotation, "0")
	s.AwaitAnnotation(t, policy.MaxLabelsAnnotation, "0")
	err := rig.Stage(t.Context(), conn, dataset.Volume(), dataset.Attributes("/runtime-mnt"))
	require.ErrorContains(t, err, "nodeward.io/max-labels on this Node is 0")
}
