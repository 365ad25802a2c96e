package policy

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// caseFile is the form of the files in cases/.
type caseFile struct {
	// Values are the chart's values.
	Values json.RawMessage
	// The file's Users, Node and History are the defaults for its cases.
	nodeSetup
	Cases []nodeCase
}

// nodeSetup says who sends a request, and what the Node looks like before it.
type nodeSetup struct {
	// Users each send the request, to a Node of their own. A user is "kubelet", or anything that accountOf takes.
	Users []string
	// Node is the Node as it registers.
	Node *corev1.Node
	// History is what an administrator has written to the Node since it registered.
	History []write
}

// nodeCase is one request about a Node, and what the policy must answer.
type nodeCase struct {
	Name string
	// Since is the first release of Kubernetes that has what the case needs.
	Since string
	nodeSetup
	// Target is empty for the token's own Node, "other" for another Node, and "absent" for an own Node that has not
	// registered yet.
	Target string
	// Unbound makes the request use a token that is bound to no node.
	Unbound bool
	write
	// Rule is the rule that must deny the request, or "pass".
	Rule policy.Rule
	// Message is a part of the denial's message.
	Message string
}

// kubeletUser stands for the kubelet of the case's Node.
const kubeletUser = "kubelet"

func TestCases(t *testing.T) {
	for _, path := range rig.Must(filepath.Glob("cases/*.yaml"))(t) {
		t.Run(filepath.Base(path), func(t *testing.T) { load[caseFile](t, path).run(t) })
	}
}

func (file caseFile) run(t *testing.T) {
	release := cluster.Install(t, string(file.Values))
	if slices.Contains(file.Users, kubeletUser) {
		awaitKubeletPolicy(t, release)
	}
	for _, c := range file.Cases {
		c.nodeSetup = c.withDefaults(file.nodeSetup)
		require.NotEmpty(t, c.Users, c.Name)
		for _, user := range c.Users {
			t.Run(c.Name+"/"+user, func(t *testing.T) { c.run(t, release, user) })
		}
	}
}

func (s nodeSetup) withDefaults(defaults nodeSetup) nodeSetup {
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

func (s nodeSetup) newNode(t *testing.T) string {
	name := rig.Name("node")
	s.createNode(t, name)
	return name
}

// createNode registers the Node, and sends the requests of its history.
func (s nodeSetup) createNode(t *testing.T, name string) {
	node := &corev1.Node{}
	if s.Node != nil {
		node = s.Node.DeepCopy()
	}
	node.Name = name
	rig.Must(cluster.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{FieldManager: "kubelet"}))(t)
	for _, w := range s.History {
		require.NoError(t, w.send(t, cluster, name))
	}
}

func (c nodeCase) run(t *testing.T, release *rig.Release, user string) {
	skipBefore(t, c.Since)
	require.Contains(t, []string{"", "other", "absent"}, c.Target)
	target := rig.Name("absent")
	if c.Target != "absent" {
		target = c.newNode(t)
	}
	tokenNode := target
	switch {
	case c.Unbound:
		tokenNode = ""
	case c.Target == "other":
		tokenNode = c.newNode(t)
	}
	var client kubernetes.Interface
	if user == kubeletUser {
		client = kubeletClient(t, tokenNode)
	} else {
		client = podClient(t, accountOf(release, user), tokenNode)
	}
	requireVerdict(t, c.send(t, client, target), c.Rule, c.Message)
}
