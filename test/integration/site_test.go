package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// site is a cluster with one Node that belongs to a single test. The commands check, scan and nodes look at a whole
// cluster, so their tests cannot share one. A site runs no controllers, so the tests create the pods of DaemonSets.
// The release and its namespace are both named nodeward, and neither exists at first.
type site struct {
	*rig.Release
	node string
}

func newSite(t *testing.T) site { return newSiteWith(t, rig.Options{}) }

func newSiteWith(t *testing.T, options rig.Options) site {
	ownCluster := rig.StartCluster(t, options)
	s := site{Release: &rig.Release{Cluster: ownCluster, Name: "nodeward"}, node: ownCluster.NewNode(t, nil)}
	s.Account = s.accountNamed(s.Name)
	s.Driver = s.accountNamed("fluid-csi")
	return s
}

// newHealthySite returns a site that has nodeward and the driver, and on which no check fails.
func newHealthySite(t *testing.T) site {
	s := newSite(t)
	s.installAll(t)
	return s
}

// installAll installs or upgrades the driver and nodeward as the guide does, and waits until no check fails.
func (s site) installAll(t *testing.T) {
	s.CreateNamespace(t, s.Name)
	s.installDriver(t, useGeneratedKubeconfig)
	s.Upgrade(t, "")
	s.rollOut(t)
	s.awaitCheck(t, "")
}

// accountNamed refers to a service account in the release's namespace.
func (s site) accountNamed(name string) rig.Account {
	return rig.Account{Namespace: s.Name, Name: name}
}

// tokenOf returns the configuration of a pod that runs as the service account on the site's Node.
func (s site) tokenOf(t *testing.T, who rig.Account) *rest.Config {
	return s.WithToken(s.Token(t, who, s.node))
}

// create creates the objects of these manifests.
func (s site) create(t *testing.T, manifests ...string) {
	t.Helper()
	s.Kubectl(t, strings.Join(manifests, ""), "create", "-f", "-")
}

// render returns the manifests that the chart renders for the release with these values.
func (s site) render(t *testing.T, values string, flags ...string) string {
	args := []string{"template", s.Name, rig.Chart(t), "-n", s.Name, "--kube-version", "1.30.0"}
	args = append(args, "-f", writeFile(t, values))
	return rig.Must(s.Helm(append(args, flags...)...))(t)
}

// useGeneratedKubeconfig is the driver's values with which its plugin reads the kubeconfig that the sidecar generates.
const useGeneratedKubeconfig = "csi.kubelet.kubeConfigFile=/run/nodeward/kubeconfig,csi.kubelet.certDir=/run/nodeward"

// installDriver installs or upgrades the test driver's chart. The values have the form that helm's --set takes.
func (s site) installDriver(t *testing.T, values string) {
	rig.Must(s.Helm("upgrade", "--install", "fluid", rig.Root(t, "test/driver/chart"),
		"--reset-values", "--set", "namespace="+s.Name+","+values))(t)
}

// rollOut replaces the pods in the release's namespace with one ready pod for each DaemonSet.
func (s site) rollOut(t *testing.T) { s.replacePods(t, true) }

// rollOutUnready is rollOut with pods that are not ready.
func (s site) rollOutUnready(t *testing.T) { s.replacePods(t, false) }

func (s site) replacePods(t *testing.T, ready bool) {
	pods := s.CoreV1().Pods(s.Name)
	atOnce := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}
	require.NoError(t, pods.DeleteCollection(t.Context(), atOnce, metav1.ListOptions{}))
	for _, set := range rig.Must(s.AppsV1().DaemonSets(s.Name).List(t.Context(), metav1.ListOptions{}))(t).Items {
		pod := s.addPod(t, set.Name, s.node)
		pod.Status.HostIP = "192.0.2.7"
		for _, container := range pod.Spec.Containers {
			status := corev1.ContainerStatus{Name: container.Name, Ready: ready}
			pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, status)
		}
		rig.Must(pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{}))(t)
	}
}

// addPod makes the DaemonSet's pod on the node, and leaves it pending.
func (s site) addPod(t *testing.T, daemonSet, node string) *corev1.Pod {
	template := rig.Must(s.AppsV1().DaemonSets(s.Name).Get(t.Context(), daemonSet, metav1.GetOptions{}))(t).Spec.Template
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name = daemonSet + "-" + node
	pod.Spec.NodeName = node
	return rig.Must(s.CoreV1().Pods(s.Name).Create(t.Context(), pod, metav1.CreateOptions{}))(t)
}

// awaitCheck runs `nodeward check` with the flags until exactly the checks in failing fail. It returns the findings
// of the last run, with one line for each: "STATUS CHECK MESSAGE FIX".
func (s site) awaitCheck(t *testing.T, flags string, failing ...string) (findings string) {
	t.Helper()
	rig.Await(t, fmt.Sprint("exactly these checks to fail: ", failing), func() error {
		var failed []string
		findings, failed = s.runCheck(t, flags)
		if !slices.Equal(failed, failing) {
			return fmt.Errorf("the findings were:\n%s", findings)
		}
		return nil
	})
	return findings
}

// runCheck runs `nodeward check` once. It returns the findings, and the names of the checks that failed.
func (s site) runCheck(t *testing.T, flags string) (findings string, failed []string) {
	t.Helper()
	out, err := s.nodeward("", strings.Fields("check -o json -n "+s.Name+" "+flags)...)
	var report struct {
		OK       bool
		Findings []struct{ Check, Status, Message, Cure string }
	}
	require.NoError(t, json.Unmarshal([]byte(out), &report), err)
	require.Equal(t, report.OK, err == nil)
	for _, f := range report.Findings {
		findings += fmt.Sprintln(f.Status, f.Check, f.Message, f.Cure)
		if f.Status == "fail" {
			require.NotEmpty(t, f.Cure)
			failed = append(failed, f.Check)
		}
	}
	require.Equal(t, len(failed) == 0, report.OK)
	return findings, slices.Compact(failed)
}

// awaitNoWarning runs `nodeward check` until no check fails or warns.
func (s site) awaitNoWarning(t *testing.T) {
	t.Helper()
	rig.AwaitThat(t, "findings without a warning",
		func() string { return s.awaitCheck(t, "") },
		func(findings string) bool { return !strings.Contains(findings, "warn ") })
}

// nodeward runs the command as the administrator, unless the arguments say otherwise.
func (s site) nodeward(stdin string, args ...string) (string, error) {
	command := s.Command(binary, args...)
	command.Stdin = strings.NewReader(stdin)
	return rig.Output(command)
}

// user binds the ClusterRole to the group, and returns the --kubeconfig flag for a user in that group.
func (s site) user(t *testing.T, group, role string) string {
	s.Kubectl(t, "", "create", "clusterrolebinding", group, "--clusterrole", role, "--group", group)
	return "--kubeconfig=" + rig.WriteKubeconfig(t, s.As(t, group, group))
}

// reader returns the --kubeconfig flag for a user with the read-only role that the manual describes.
func (s site) reader(t *testing.T) string {
	s.Kubectl(t, "", "apply", "-f", rig.Root(t, "manifests/reader.yaml"))
	flag := s.user(t, "readers", "nodeward-reader")
	rig.Await(t, "the read role", func() error {
		_, err := s.nodeward("", "scan", "-o", "values", flag)
		return err
	})
	return flag
}

// grant gives the service account a ClusterRole with this rule, until the test ends.
func (s site) grant(t *testing.T, who rig.Account, rule string) {
	name := rig.Name("grant")
	s.create(t, clusterRole(name, rule))
	s.Kubectl(t, "", "create", "clusterrolebinding", name,
		"--clusterrole", name, "--serviceaccount", who.Namespace+":"+who.Name)
	t.Cleanup(func() {
		require.NoError(t, s.RbacV1().ClusterRoleBindings().Delete(context.Background(), name, metav1.DeleteOptions{}))
	})
}
