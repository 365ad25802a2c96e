package mounttable

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A path is taken for a pod's mount only if it is exactly the kubelet's.
func FuzzClassify(f *testing.F) {
	const pods = "/k/pods/"
	f.Add(pods + "uid/volumes/kubernetes.io~csi/pv/mount")
	f.Add(pods + "uid/volume-subpaths/pv/main/0")
	f.Add(pods + "uid/volumes/kubernetes.io~empty-dir/x/k/pods/u/volumes/kubernetes.io~csi/pv/mount")
	f.Fuzz(func(t *testing.T, path string) {
		kind, use := classify(pods, path)
		require.NotContains(t, use.Pod+use.Volume, "/")
		switch kind {
		case csiMount:
			require.Equal(t, pods+use.Pod+"/volumes/kubernetes.io~csi/"+use.Volume+"/mount", path)
		case subPathMount:
			require.True(t, strings.HasPrefix(path, pods+use.Pod+"/volume-subpaths/"+use.Volume+"/"))
		default:
			require.Zero(t, use)
		}
	})
}
