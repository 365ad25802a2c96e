//go:build linux

package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// BenchmarkCommands measures check, scan and nodes in a cluster of 5,000 Nodes. It also counts their requests at 500
// Nodes, to show whether that number grows with the cluster.
func BenchmarkCommands(b *testing.B) {
	hideTimePerOp(b)
	cluster := rig.StartCluster(b, rig.Options{NoAudit: true})
	bed := testbed{Release: cluster.NewRelease(b), binary: rig.Nodeward(b, false)}
	bed.Upgrade(b, "")
	rig.Must(bed.Helm("install", "fluid", rig.Root(b, "test/driver/chart"), "--take-ownership",
		"--values", rig.Root(b, "manifests/fluid-values.yaml"), "--set", "namespace="+bed.Name))(b)
	bed.addWorkloads(b)

	commands := []string{"check", "scan", "nodes"}
	nodes := rig.Keys("node-", 5000)

	bed.addNodes(b, nodes[:500])
	for _, command := range commands {
		b.ReportMetric(float64(bed.recordRequests(b, command).count), command+"-requests-at-500")
	}

	bed.addNodes(b, nodes[500:])
	for _, command := range commands {
		started := time.Now()
		requests := bed.recordRequests(b, command)
		if command == "check" {
			// No sidecar has answered during the recording, so this is the time that check takes in that case.
			b.ReportMetric(time.Since(started).Seconds(), "check-unanswered-s")
		}
		b.ReportMetric(float64(requests.count), command+"-requests-at-5000")
		bed.compareWithListing(b, command, requests.lists)
	}
}

// compareWithListing compares a command's time with the time that client-go needs to list the same objects.
// It also reports the command's peak memory.
func (bed testbed) compareWithListing(b *testing.B, command string, lists []*url.URL) {
	listAll := func() (err error) {
		for _, list := range lists {
			err = errors.Join(err, bed.listWithClientGo(b.Context(), list))
		}
		return err
	}
	var commandTimes, listingTimes samples
	var peakMiB float64
	for range 5 {
		peakMiB = max(peakMiB, measureCommand(b, &commandTimes, bed.Command(bed.binary, command)))
		listingTimes.measure(b, listAll)
	}
	reportComparison(b, command, commandTimes, listingTimes)
	b.ReportMetric(peakMiB, command+"-MiB")
}

// addWorkloads adds 500 DaemonSets and 3,000 ClusterRoleBindings, which are spread over 27 service accounts.
func (bed testbed) addWorkloads(b *testing.B) {
	accounts := rig.Keys("account-", 27)
	for i, name := range rig.Keys("agent-", 500) {
		bed.createDaemonSet(b, name, accounts[i%len(accounts)])
	}
	for i, name := range rig.Keys("binding-", 3000) {
		bed.createHarmlessBinding(b, name, accounts[i%len(accounts)])
	}
}

func (bed testbed) createDaemonSet(b *testing.B, name, serviceAccount string) {
	labels := map[string]string{"app": name}
	daemonSet := &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec: corev1.PodSpec{
					ServiceAccountName: serviceAccount,
					Containers:         []corev1.Container{{Name: "main", Image: "example.com/" + name}},
				},
			},
		},
	}
	rig.Must(bed.AppsV1().DaemonSets(bed.Name).Create(b.Context(), daemonSet, metav1.CreateOptions{}))(b)
}

// createHarmlessBinding binds the service account to a built-in role that does not fail the scan. The role
// system:heapster can only read objects such as pods and Nodes. Unlike the role view, it cannot read pods/log.
func (bed testbed) createHarmlessBinding(b *testing.B, name, serviceAccount string) {
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "system:heapster"},
		Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: bed.Name, Name: serviceAccount}},
	}
	rig.Must(bed.RbacV1().ClusterRoleBindings().Create(b.Context(), binding, metav1.CreateOptions{}))(b)
}

// concurrentCreates is the number of objects that a benchmark creates at a time when it fills a cluster.
const concurrentCreates = 8

// addNodes creates the Nodes. Each gets one running pod of nodeward's DaemonSet, and one of the driver's DaemonSet.
func (bed testbed) addNodes(b *testing.B, names []string) {
	require.NoError(b, forEachConcurrently(names, concurrentCreates, func(name string) error {
		_, err := bed.CoreV1().Nodes().Create(b.Context(), realisticNode(name, unrelatedLabels(20)), metav1.CreateOptions{})
		return err
	}))
	for _, name := range []string{bed.Name, "csi-nodeplugin-fluid"} {
		daemonSet := rig.Must(bed.AppsV1().DaemonSets(bed.Name).Get(b.Context(), name, metav1.GetOptions{}))(b)
		require.NoError(b, forEachConcurrently(names, concurrentCreates, func(node string) error {
			return bed.createRunningPod(b.Context(), daemonSet, node)
		}))
	}
}

// createRunningPod does the work of the DaemonSet controller and the kubelet, which this cluster does not have.
func (bed testbed) createRunningPod(ctx context.Context, daemonSet *appsv1.DaemonSet, node string) error {
	pods := bed.CoreV1().Pods(bed.Name)
	pod := &corev1.Pod{ObjectMeta: daemonSet.Spec.Template.ObjectMeta, Spec: daemonSet.Spec.Template.Spec}
	pod.Name = daemonSet.Name + "-" + node
	pod.Spec.NodeName = node
	pod, err := pods.Create(ctx, pod, metav1.CreateOptions{})
	if err != nil {
		return err
	}

	pod.Status.Phase = corev1.PodRunning
	for _, container := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name:  container.Name,
			Ready: true,
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Unix(1e9, 0)}},
		})
	}
	_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

// recordedRequests describes the requests that a command has sent. All the pages of one list count as one request.
type recordedRequests struct {
	count int
	// lists has the URL of the first page of each list.
	lists []*url.URL
}

func (r *recordedRequests) add(request *url.URL) {
	query := request.Query()
	if isLaterPage := query.Has("continue"); isLaterPage {
		return
	}
	r.count++
	// The commands read their lists in pages of this size.
	if query.Get("limit") == "500" {
		r.lists = append(r.lists, request)
	}
}

// recordRequests runs a command through a proxy that records its requests. The proxy never answers a request that the
// API server would forward to a sidecar.
func (bed testbed) recordRequests(b *testing.B, command string) recordedRequests {
	var lock sync.Mutex
	var recorded recordedRequests
	proxy := rig.NewProxy(b, bed.Admin)
	proxy.Interfere(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		lock.Lock()
		recorded.add(r.URL)
		lock.Unlock()
		if isForSidecar := strings.Contains(r.URL.Path, "/proxy/"); isForSidecar {
			<-r.Context().Done()
			return
		}
		next.ServeHTTP(w, r)
	})
	config := proxy.ClientConfig()
	// Any token will do, because the proxy authenticates to the API server with the administrator's certificate.
	config.BearerToken = "the proxy's own"
	rig.Run(b, bed.binary, command, "--kubeconfig", rig.WriteKubeconfig(b, config))

	lock.Lock()
	defer lock.Unlock()
	return recorded
}

// listWithClientGo reads and decodes a list as cheaply as client-go can, which is in pages and in protobuf.
func (bed testbed) listWithClientGo(ctx context.Context, list *url.URL) error {
	readPage := func(ctx context.Context, page metav1.ListOptions) (runtime.Object, error) {
		return bed.CoreV1().RESTClient().Get().
			AbsPath(list.Path).
			SetHeader("Accept", runtime.ContentTypeProtobuf).
			VersionedParams(&page, metav1.ParameterCodec).
			Do(ctx).
			Get()
	}
	options := metav1.ListOptions{
		LabelSelector: list.Query().Get("labelSelector"),
		FieldSelector: list.Query().Get("fieldSelector"),
	}
	return pager.New(readPage).EachListItem(ctx, options, func(runtime.Object) error { return nil })
}

// measureCommand runs a command, which must succeed. It adds the time to the samples, and returns the peak memory.
func measureCommand(b *testing.B, times *samples, command *exec.Cmd) (peakMiB float64) {
	times.measure(b, func() (err error) {
		peakMiB, err = runAndWatchMemory(command)
		return err
	})
	return peakMiB
}

// runAndWatchMemory runs a command, and polls its peak memory meanwhile. The peak that Linux reports when a process
// exits is of no use here, because it includes the memory of the parent process.
func runAndWatchMemory(command *exec.Cmd) (peakMiB float64, err error) {
	var stderr bytes.Buffer
	command.Stderr = &stderr
	if err := command.Start(); err != nil {
		return 0, err
	}
	exited := make(chan error)
	go func() { exited <- command.Wait() }()

	poll := time.Tick(10 * time.Millisecond)
	for {
		select {
		case err := <-exited:
			if err != nil {
				return 0, fmt.Errorf("%w: %s", err, &stderr)
			}
			return peakMiB, nil
		case <-poll:
			// An error means that the process has just exited. The earlier readings then stand.
			latest, _ := processMiB(command.Process.Pid, peakResidentMemory)
			peakMiB = max(peakMiB, latest)
		}
	}
}

// BenchmarkLearn measures learn on a real audit log, which it repeats to reach 128 MiB and 1 GiB.
func BenchmarkLearn(b *testing.B) {
	hideTimePerOp(b)
	binary := rig.Nodeward(b, false)
	log := generateAuditLog(b)
	for _, sizeMiB := range []int{128, 1024} {
		var copies []io.Reader
		for range (sizeMiB << 20) / len(log) {
			copies = append(copies, bytes.NewReader(log))
		}
		command := exec.Command(binary, "learn")
		command.Stdin = io.MultiReader(copies...)
		var times samples
		peakMiB := measureCommand(b, &times, command)
		b.ReportMetric(times.median()/1000, fmt.Sprint(sizeMiB, "MiB-log-s"))
		b.ReportMetric(peakMiB, fmt.Sprint(sizeMiB, "MiB-log-MiB"))
	}
}

const agentInAuditValues = `
agents:
  a:
    serviceAccount:
      namespace: default
      name: a
    action: audit
`

// generateAuditLog returns an API server's audit log. One event in ten is a patch by an agent that is in audit.
func generateAuditLog(b *testing.B) []byte {
	release := rig.StartCluster(b, rig.Options{}).Install(b, agentInAuditValues)
	node := release.NewNode(b, nil)
	agent := rig.Account{Namespace: "default", Name: "a"}
	release.CreateAccount(b, agent)
	release.Grant(b, agent, []string{"nodes"}, "get", "patch")
	client := rig.Client(b, release.WithToken(release.Token(b, agent, node)))

	// The policy annotates no patch until it has taken effect, so each attempt sends further requests.
	const wantedPatches = 100
	rig.Await(b, "the audit log to have enough patches with the policy's annotation", func() error {
		for _, key := range rig.Keys("example.com/key-", 50) {
			change := rig.Changes{key: new(rig.Name("value"))}
			require.NoError(b, rig.PatchLabels(b, client, node, change, metav1.PatchOptions{}))
			for range 9 {
				rig.Must(client.CoreV1().Nodes().Get(b.Context(), node, metav1.GetOptions{}))(b)
			}
		}
		if patches := len(release.AuditOf(b, "-audit/account")); patches < wantedPatches {
			return fmt.Errorf("the log has %d of %d such patches", patches, wantedPatches)
		}
		return nil
	})

	// The API server may be in the middle of writing the last line.
	log := rig.Must(os.ReadFile(release.AuditLog()))(b)
	return log[:bytes.LastIndexByte(log, '\n')+1]
}
