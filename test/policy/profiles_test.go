package policy

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// replayFile is the form of the files in profiles/: what one agent sends.
type replayFile struct {
	// User is the agent's usual account.
	User  string
	Cases []struct {
		// Its Rule is pass unless it says otherwise.
		testCase
		// AlsoBy names the other profiles that allow the same write.
		AlsoBy []string
	}
	// Objects are its other writes. One that passes must be denied from another node, unless it is Shared.
	Objects []struct {
		objectCase
		Shared bool
	}
}

func loadReplays(t *testing.T) map[string]replayFile {
	replays := map[string]replayFile{}
	for _, path := range rig.Must(filepath.Glob("profiles/*.yaml"))(t) {
		replays[strings.TrimSuffix(filepath.Base(path), ".yaml")] = load[replayFile](t, path)
	}
	require.ElementsMatch(t, rig.Profiles(t), slices.Collect(maps.Keys(replays)), "each profile needs its writes")
	return replays
}

func TestProfiles(t *testing.T) {
	replays := loadReplays(t)
	release := cluster.Install(t, rig.AllAgents(t, "enforce"))
	objectCase{objectSetting: objectSetting{"kube-system/kured", "daemonsets.apps", replays["kured"].Objects[0].Object}, Verb: "delete"}.awaitDenial(t, release)
	node, clients := rig.Name("node"), map[string]kubernetes.Interface{}
	for name, replay := range replays {
		clients[name] = bearer(t, account(release, replay.User), node)
	}
	for name, replay := range replays {
		for _, c := range replay.Objects {
			t.Run(name+"/"+c.Name, func(t *testing.T) {
				c.User = replay.User
				requireVerdict(t, c.send(t, release), cmp.Or(c.Rule, pass), c.Names)
				if c.Stolen = true; c.Rule == "" && !c.Shared {
					requireVerdict(t, c.send(t, release), policy.OwnNode, "")
				}
			})
		}
		for _, c := range replay.Cases {
			t.Run(name+"/"+c.Name, func(t *testing.T) {
				c.Rule = cmp.Or(c.Rule, pass)
				c.run(t, release, replay.User)

				stolen := c.testCase
				stolen.Target, stolen.Rule = "other", policy.OwnNode
				stolen.Names = ""
				stolen.run(t, release, replay.User)

				// The tokens outlast the Node.
				c.register(t, node)
				t.Cleanup(func() {
					rig.Must(cluster.CoreV1().Nodes().Patch(context.Background(), node, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{}))(t)
					require.NoError(t, cluster.CoreV1().Nodes().Delete(context.Background(), node, metav1.DeleteOptions{}))
				})
				for other, theirs := range clients {
					// Canal is Calico and flannel.
					if other != name && !slices.Contains(c.AlsoBy, other) && other != "canal" {
						err := c.send(t, theirs, node)
						denial, _ := policy.DenialOf(err)
						require.Contains(t, []policy.Rule{policy.Spec, policy.Annotations, policy.Metadata, policy.LabelKey, policy.Status}, denial.Rule, "as %s: %v", other, err)
					}
				}
			})
		}
	}
}
