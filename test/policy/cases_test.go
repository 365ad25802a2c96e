package policy

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// caseFile is the form of the files in cases/.
type caseFile struct {
	// Values are the chart's.
	Values json.RawMessage
	// Users, Node and History hold for each case that has none of its own.
	setting
	Cases []testCase
}

type setting struct {
	// Users each send the write, to a Node of their own.
	Users []string
	Node  *corev1.Node
	// History is what an administrator has written to the Node since it registered.
	History []write
}

type testCase struct {
	Name string
	// Since is the first release of Kubernetes that has what the case needs.
	Since string
	setting
	// Target is the token's own Node unless it is "other" or "absent".
	Target string
	// Unbound has the token name no node.
	Unbound bool
	write
	// Rule denies the write, or is "pass". The denial's message holds Names.
	Rule  policy.Rule
	Names string
}

const (
	pass policy.Rule = "pass"
	// kubelet is the user that stands for the Node's own.
	kubelet = "kubelet"
)

func skipBefore(t *testing.T, since string) {
	if since != "" && version.MustParse(rig.Must(cluster.Discovery().ServerVersion())(t).GitVersion).LessThan(version.MustParse(since)) {
		t.Skip("it needs Kubernetes " + since)
	}
}

func load[T caseFile | objectFile | replayFile](t *testing.T, path string) (file T) {
	require.NoError(t, yaml.UnmarshalStrict(rig.Must(os.ReadFile(path))(t), &file), path)
	return file
}

func TestCases(t *testing.T) {
	for _, path := range rig.Must(filepath.Glob("cases/*.yaml"))(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			file := load[caseFile](t, path)
			release := cluster.Install(t, string(file.Values))
			if slices.Contains(file.Users, kubelet) {
				awaitKubeletPolicy(t, release)
			}
			for _, c := range file.Cases {
				c.setting = c.or(file.setting)
				require.NotEmpty(t, c.Users, c.Name)
				for _, user := range c.Users {
					t.Run(c.Name+"/"+user, func(t *testing.T) { c.run(t, release, user) })
				}
			}
		})
	}
}

func (s setting) or(defaults setting) setting {
	if s.Users == nil {
		s.Users = defaults.Users
	}
	if s.Node == nil {
		s.Node = defaults.Node
	}
	if s.History == nil {
		s.History = defaults.History
	}
	return s
}

func (s setting) newNode(t *testing.T) string { return s.register(t, rig.Name("node")) }

// register makes the Node, and gives it its history.
func (s setting) register(t *testing.T, name string) string {
	node := &corev1.Node{}
	if s.Node != nil {
		node = s.Node.DeepCopy()
	}
	node.Name = name
	rig.Must(cluster.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{FieldManager: "kubelet"}))(t)
	for _, w := range s.History {
		require.NoError(t, w.send(t, cluster, node.Name))
	}
	return node.Name
}

func (c testCase) run(t *testing.T, release *rig.Release, user string) {
	skipBefore(t, c.Since)
	require.Contains(t, []string{"", "other", "absent"}, c.Target)
	target := rig.Name("absent")
	if c.Target != "absent" {
		target = c.newNode(t)
	}
	bound := target
	switch {
	case c.Unbound:
		bound = ""
	case c.Target == "other":
		bound = c.newNode(t)
	}
	var client kubernetes.Interface
	if user == kubelet {
		client = rig.Client(t, cluster.AsKubelet(t, bound))
	} else {
		client = bearer(t, account(release, user), bound)
	}
	requireVerdict(t, c.send(t, client, target), c.Rule, c.Names)
}

// bearer returns a client with the token of the account's pod on the node, or on none.
func bearer(t *testing.T, user rig.Account, node string) kubernetes.Interface {
	cluster.CreateAccount(t, user)
	return rig.Client(t, cluster.WithToken(cluster.Token(t, user, node)))
}

func requireVerdict(t *testing.T, err error, rule policy.Rule, names string) {
	t.Helper()
	if rule == pass {
		require.NoError(t, err)
		return
	}
	denial, denied := policy.DenialOf(err)
	require.True(t, denied, "want a denial by rule %s, got: %v", rule, err)
	require.Equal(t, rule, denial.Rule, denial.Message)
	require.Contains(t, denial.Message, names)
}
