package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// site is a cluster of one Node with no controllers, so the tests run its
// DaemonSets' pods themselves. The commands look at a whole cluster, so each test has its own.
type site struct {
	*rig.Release
	node string
}

func newSite(t *testing.T) site { return newSiteWith(t, rig.Options{}) }

func newSiteWith(t *testing.T, options rig.Options) site {
	own := rig.StartCluster(t, options)
	s := site{Release: &rig.Release{Cluster: own, Name: "nodeward"}, node: own.NewNode(t, nil)}
	s.Account, s.Driver = rig.Account{Namespace: s.Name, Name: s.Name}, rig.Account{Namespace: s.Name, Name: "fluid-csi"}
	return s
}

const generatedKubeconfig = "csi.kubelet.kubeConfigFile=/run/nodeward/kubeconfig,csi.kubelet.certDir=/run/nodeward"

func (s site) installDriver(t *testing.T, values string) {
	rig.Must(s.Helm("upgrade", "--install", "fluid", rig.Root(t, "test/driver/chart"), "--reset-values", "--set", "namespace="+s.Name+","+values))(t)
}

// rollOut replaces every DaemonSet's pod with one from its template.
func (s site) rollOut(t *testing.T, ready bool) {
	pods := s.CoreV1().Pods(s.Name)
	require.NoError(t, pods.DeleteCollection(t.Context(), metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}, metav1.ListOptions{}))
	for _, set := range rig.Must(s.AppsV1().DaemonSets(s.Name).List(t.Context(), metav1.ListOptions{}))(t).Items {
		pod := s.addPod(t, set.Name, s.node)
		pod.Status.HostIP = "192.0.2.7"
		for _, c := range pod.Spec.Containers {
			pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{Name: c.Name, Ready: ready})
		}
		rig.Must(pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{}))(t)
	}
}

// addPod makes the DaemonSet's pod on the node, and leaves it pending.
func (s site) addPod(t *testing.T, daemonSet, node string) *corev1.Pod {
	template := rig.Must(s.AppsV1().DaemonSets(s.Name).Get(t.Context(), daemonSet, metav1.GetOptions{}))(t).Spec.Template
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name, pod.Spec.NodeName = daemonSet+"-"+node, node
	return rig.Must(s.CoreV1().Pods(s.Name).Create(t.Context(), pod, metav1.CreateOptions{}))(t)
}

// await runs `check` until exactly these checks fail, and returns all that it said.
func (s site) await(t *testing.T, flag string, failing ...string) (said string) {
	t.Helper()
	rig.Await(t, fmt.Sprint("check to fail at ", failing), func() error {
		out, err := rig.Output(s.Command(binary, strings.Fields("check -o json -n "+s.Name+" "+flag)...))
		var report struct {
			OK       bool
			Findings []struct{ Check, Status, Message, Cure string }
		}
		require.NoError(t, json.Unmarshal([]byte(out), &report), err)
		require.Equal(t, report.OK, err == nil)
		var failed []string
		said = ""
		for _, f := range report.Findings {
			said += fmt.Sprintln(f.Status, f.Check, f.Message, f.Cure)
			if f.Status == "fail" {
				require.NotEmpty(t, f.Cure)
				failed = append(failed, f.Check)
			}
		}
		if require.Equal(t, len(failed) == 0, report.OK); !slices.Equal(slices.Compact(failed), failing) {
			return errors.New(said)
		}
		return nil
	})
	return said
}

// newSoundSite has nodeward and the driver, as the guide leaves them.
func newSoundSite(t *testing.T, options rig.Options) site {
	s := newSiteWith(t, options)
	s.CreateNamespace(t, s.Name)
	s.installDriver(t, generatedKubeconfig)
	s.Upgrade(t, "")
	s.rollOut(t, true)
	s.await(t, "")
	return s
}

// nodeward runs the command as the administrator, unless the arguments say otherwise.
func (s site) nodeward(stdin string, args ...string) (string, error) {
	command := s.Command(binary, args...)
	command.Stdin = strings.NewReader(stdin)
	return rig.Output(command)
}

// user returns the flag for a new user in that group, which has this ClusterRole.
func (s site) user(t *testing.T, group, role string) string {
	s.Kubectl(t, "", "create", "clusterrolebinding", group, "--clusterrole", role, "--group", group)
	return "--kubeconfig=" + rig.WriteKubeconfig(t, s.As(t, group, group))
}

// reader returns the flag for a user with the manual's read role.
func (s site) reader(t *testing.T) string {
	s.Kubectl(t, "", "apply", "-f", rig.Root(t, "manifests/reader.yaml"))
	flag := s.user(t, "readers", "nodeward-reader")
	rig.Await(t, "the read role", func() error { _, err := s.nodeward("", "scan", "-o", "values", flag); return err })
	return flag
}

// grant binds a ClusterRole with these rules, in YAML, until t ends.
func (s site) grant(t *testing.T, who rig.Account, rules string) {
	name := rig.Name("grant")
	s.Kubectl(t, fmt.Sprintf("apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: %s}\nrules: [%s]", name, rules), "create", "-f", "-")
	s.Kubectl(t, "", "create", "clusterrolebinding", name, "--clusterrole", name, "--serviceaccount", who.Namespace+":"+who.Name)
	t.Cleanup(func() {
		require.NoError(t, s.RbacV1().ClusterRoleBindings().Delete(context.Background(), name, metav1.DeleteOptions{}))
	})
}

// workload returns a DaemonSet or a Deployment in YAML.
func workload(kind, name string, who rig.Account, image string) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: %s
metadata: {name: %s, namespace: %s}
spec:
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec: {serviceAccountName: %[4]s, containers: [{name: main, image: %[5]q}]}
`, kind, name, who.Namespace, who.Name, image)
}

// grantTo returns the account, and a ClusterRole of its name with these rules that is bound to it.
func grantTo(who rig.Account, rules string) string {
	return fmt.Sprintf(`---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %s, name: %s}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %[2]s}, rules: [%s]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[2]s},
  roleRef: {kind: ClusterRole, name: %[2]s}, subjects: [{kind: ServiceAccount, namespace: %[1]s, name: %[2]s}]}
`, who.Namespace, who.Name, rules)
}

// agentWith is grantTo with a DaemonSet.
func agentWith(who rig.Account, rules string) string {
	return grantTo(who, rules) + workload("DaemonSet", who.Name, who, "example.com/agent")
}

// agentValues returns an entry of the chart's agents.
func agentValues(who rig.Account, action string) string {
	return fmt.Sprintf("  %s: {profile: own-node, serviceAccount: {namespace: %s, name: %[1]s}, action: %[3]s}\n", who.Name, who.Namespace, action)
}

// definition returns a namespaced CRD that takes any field.
func definition(name, kind, version string) string {
	plural, group, _ := strings.Cut(name, ".")
	return fmt.Sprintf(`---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s}, spec: {group: %s, scope: Namespaced, names: {plural: %s, kind: %s},
  versions: [{name: %s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
`, name, group, plural, kind, version)
}
