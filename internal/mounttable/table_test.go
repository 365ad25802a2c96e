package mounttable

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A path counts as a pod's mount only if it has exactly the form that the kubelet uses.
func FuzzClassify(f *testing.F) {
	const pods = "/k/pods/"
	f.Add(pods + "uid/volumes/kubernetes.io~csi/pv/mount")
	f.Add(pods + "uid/volume-subpaths/pv/main/0")
	f.Add(pods + "uid/volumes/kubernetes.io~empty-dir/x/k/pods/u/volumes/kubernetes.io~csi/pv/mount")
	f.Fuzz(func(t *testing.T, path string) {
		kind, found := classify(pods, path)
		require.NotContains(t, found.Pod+found.Volume, "/")
		switch kind {
		case csiMount:
			require.Equal(t, pods+found.Pod+"/volumes/kubernetes.io~csi/"+found.Volume+"/mount", path)
		case subPathMount:
			require.True(t, strings.HasPrefix(path, pods+found.Pod+"/volume-subpaths/"+found.Volume+"/"))
		default:
			require.Zero(t, found)
		}
	})
}
