// Package policy tests the chart's admission policies on a real API server. The requests use real tokens that are bound
// to pods. RBAC allows every service account everything, so only a policy can deny a request.
//
// Most of the tests are data: cases/ is about Nodes, objects/ is about other objects, and profiles/ has the requests
// of each known agent.
package policy

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

var seed = flag.Uint64("seed", 1, "the seed of the property tests")

// cluster is set once, by TestMain. The tests do not run in parallel, because their releases list the same agents.
var cluster *rig.Cluster

func TestMain(m *testing.M) {
	os.Exit(rig.Main(func(t rig.T) int {
		if plugin := os.Getenv(pluginVariable); plugin != "" {
			cluster = startWithPlugin(t, plugin)
		} else {
			cluster = rig.StartCluster(t, rig.Options{})
		}
		_, err := cluster.RbacV1().ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: "everything"},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
			Subjects:   []rbacv1.Subject{{Kind: "Group", Name: "system:serviceaccounts"}},
		}, metav1.CreateOptions{})
		require.NoError(t, err)
		return m.Run()
	}))
}

func load[T caseFile | objectFile | profileFile](t *testing.T, path string) (file T) {
	require.NoError(t, yaml.UnmarshalStrict(rig.Must(os.ReadFile(path))(t), &file), path)
	return file
}

// skipBefore skips the test if the API server is older than the release. An empty release skips nothing.
func skipBefore(t *testing.T, release string) {
	if release == "" {
		return
	}
	server := rig.Must(cluster.Discovery().ServerVersion())(t)
	if version.MustParse(server.GitVersion).LessThan(version.MustParse(release)) {
		t.Skip("this case needs Kubernetes " + release)
	}
}

// accountOf takes NAMESPACE/NAME, or "sidecar" or "driver" for the release's own service accounts.
func accountOf(release *rig.Release, user string) rig.Account {
	switch user {
	case "sidecar":
		return release.Account
	case "driver":
		return release.Driver
	}
	namespace, name, _ := strings.Cut(user, "/")
	return rig.Account{Namespace: namespace, Name: name}
}

// podClient returns a client with the token of a pod on the node. If the node is "", the token is bound to nothing.
func podClient(t *testing.T, account rig.Account, node string) kubernetes.Interface {
	cluster.CreateAccount(t, account)
	return rig.Client(t, cluster.WithToken(cluster.Token(t, account, node)))
}

func kubeletClient(t *testing.T, node string) kubernetes.Interface {
	return rig.Client(t, cluster.AsKubelet(t, node))
}

// pass takes the place of a rule when a request must be admitted.
const pass policy.Rule = "pass"

// requireVerdict checks that the rule has denied the request, with a message that contains the text.
func requireVerdict(t *testing.T, err error, rule policy.Rule, text string) {
	t.Helper()
	if rule == pass {
		require.NoError(t, err)
		return
	}
	denial, denied := policy.DenialOf(err)
	require.True(t, denied, "want a denial by rule %s, got: %v", rule, err)
	require.Equal(t, rule, denial.Rule, denial.Message)
	require.Contains(t, denial.Message, text)
}

// flowList returns the entries as a YAML list on one line.
func flowList(entries []string) string { return "[" + strings.Join(entries, ", ") + "]" }

// unexpectedAnswer tells rig.Await that a request did not get the error that the test is waiting for.
func unexpectedAnswer(err error) error {
	if err == nil {
		return errors.New("the last request was admitted")
	}
	return fmt.Errorf("the last request failed for another reason: %w", err)
}
