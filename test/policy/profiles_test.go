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

// profileFile is the form of the files in profiles/. Each has the requests of the agent whose profile has its name.
// A request must be admitted unless it has a Rule.
type profileFile struct {
	// User is the agent's usual service account, as NAMESPACE/NAME.
	User string
	// Cases are the agent's requests about its Node, and Objects are those about other objects.
	Cases   []agentNodeCase
	Objects []agentObjectCase
}

type agentNodeCase struct {
	nodeCase
	// AlsoBy lists the other profiles that allow the same request. All the rest must deny it.
	AlsoBy []string
}

type agentObjectCase struct {
	objectCase
	// Shared is true if the agent may send the request from any node. Otherwise it must be denied from another node.
	Shared bool
}

// loadProfileFiles returns the files by the name of their profile.
func loadProfileFiles(t *testing.T) map[string]profileFile {
	files := map[string]profileFile{}
	for _, path := range rig.Must(filepath.Glob("profiles/*.yaml"))(t) {
		files[strings.TrimSuffix(filepath.Base(path), ".yaml")] = load[profileFile](t, path)
	}
	require.ElementsMatch(t, rig.Profiles(t), slices.Collect(maps.Keys(files)),
		"each profile that lists writes needs a file in profiles/")
	return files
}

func TestProfiles(t *testing.T) {
	files := loadProfileFiles(t)
	release := cluster.Install(t, rig.AllAgents(t, "enforce"))
	kured := files["kured"]
	deleteDaemonSet := objectCase{
		objectSetup: objectSetup{User: kured.User, Resource: "daemonsets.apps", Object: kured.Objects[0].Object},
		Verb:        "delete",
	}
	deleteDaemonSet.awaitDenial(t, release)

	shared := sharedNode{name: rig.Name("node"), clients: map[string]kubernetes.Interface{}}
	for profile, file := range files {
		shared.clients[profile] = podClient(t, accountOf(release, file.User), shared.name)
	}
	for profile, file := range files {
		for _, c := range file.Objects {
			t.Run(profile+"/"+c.Name, func(t *testing.T) { c.runAs(t, release, file.User) })
		}
		for _, c := range file.Cases {
			t.Run(profile+"/"+c.Name, func(t *testing.T) {
				c.runAs(t, release, file.User)
				shared.requireOtherAgentsAreDenied(t, profile, c)
			})
		}
	}
}

// runAs sends the request from the object's own node, and then from another node.
func (c agentObjectCase) runAs(t *testing.T, release *rig.Release, user string) {
	c.User = user
	requireVerdict(t, c.send(t, release), cmp.Or(c.Rule, pass), c.Message)
	if c.Rule == "" && !c.Shared {
		c.FromOtherNode = true
		requireVerdict(t, c.send(t, release), policy.OwnNode, "")
	}
}

// runAs sends the request to the agent's own Node, and then to another Node.
func (c agentNodeCase) runAs(t *testing.T, release *rig.Release, user string) {
	c.Rule = cmp.Or(c.Rule, pass)
	c.run(t, release, user)

	c.Target = "other"
	c.Rule = policy.OwnNode
	c.Message = ""
	c.run(t, release, user)
}

// sharedNode is a node on which every agent has a pod. Each case creates the Node anew, and the tokens stay valid.
type sharedNode struct {
	name string
	// clients has each agent's client, by the name of its profile.
	clients map[string]kubernetes.Interface
}

// requireOtherAgentsAreDenied shows that no other profile allows the request by accident.
func (n sharedNode) requireOtherAgentsAreDenied(t *testing.T, profile string, c agentNodeCase) {
	c.createNode(t, n.name)
	t.Cleanup(func() {
		nodes := cluster.CoreV1().Nodes()
		noFinalizers := []byte(`{"metadata":{"finalizers":null}}`)
		_, err := nodes.Patch(context.Background(), n.name, types.MergePatchType, noFinalizers, metav1.PatchOptions{})
		require.NoError(t, err)
		require.NoError(t, nodes.Delete(context.Background(), n.name, metav1.DeleteOptions{}))
	})
	// The profile canal includes those of Calico and flannel.
	exempt := append([]string{profile, "canal"}, c.AlsoBy...)
	rulesAboutKeys := []policy.Rule{policy.Spec, policy.Annotations, policy.Metadata, policy.LabelKey, policy.Status}
	for other, client := range n.clients {
		if !slices.Contains(exempt, other) {
			err := c.send(t, client, n.name)
			denial, _ := policy.DenialOf(err)
			require.Contains(t, rulesAboutKeys, denial.Rule, "as %s: %v", other, err)
		}
	}
}
