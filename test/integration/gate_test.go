package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// classifiedResources returns the resources that dangers.yaml and kinds.yaml mention, without their API groups.
func classifiedResources(t *testing.T) sets.Set[string] {
	var dangers struct {
		Harmless, Shared []string
		Dangers          []struct{ Rules []rbacv1.PolicyRule }
	}
	var kinds struct{ EveryNode, SomeNodes map[string]string }
	read := func(path string) []byte { return rig.Must(os.ReadFile(rig.Root(t, "cmd/nodeward/internal", path)))(t) }
	require.NoError(t, yaml.Unmarshal(read("rbac/dangers.yaml"), &dangers))
	require.NoError(t, yaml.Unmarshal(read("kinds/kinds.yaml"), &kinds))

	classified := sets.New(slices.Concat(dangers.Harmless, dangers.Shared)...)
	for _, d := range dangers.Dangers {
		for _, rule := range d.Rules {
			classified.Insert(rule.Resources...)
		}
	}
	for key := range sets.KeySet(kinds.EveryNode).Union(sets.KeySet(kinds.SomeNodes)) {
		classified.Insert(schema.ParseGroupResource(key).Resource)
	}
	return classified
}

// If this fails for a new release of Kubernetes, decide what writing the resource allows, and add it to dangers.yaml.
func TestEveryResourceOfKubernetesIsClassified(t *testing.T) {
	t.Parallel()
	everything := []string{"--runtime-config=api/all=true", "--feature-gates=AllAlpha=true,AllBeta=true"}
	server := rig.StartCluster(t, rig.Options{NoAudit: true, Flags: everything})
	_, lists, err := server.Discovery().ServerGroupsAndResources()
	require.NoError(t, err)

	classified := classifiedResources(t)
	served := sets.New[string]()
	for _, list := range lists {
		for _, resource := range list.APIResources {
			served.Insert(resource.Name)
			parent := strings.TrimSuffix(strings.TrimSuffix(resource.Name, "/status"), "/scale")
			assert.True(t, classified.HasAny(resource.Name, parent), "%s in %s", resource.Name, list.GroupVersion)
		}
	}
	require.True(t, served.HasAll("pods/exec", "storageversions"), "discovery must show subresources and alpha APIs")
}

func TestAServiceAccountIsJudgedByWhereItsPodsRun(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	nodes := []string{s.node, s.NewNode(t, nil), s.NewNode(t, nil)}
	run := func(name, ownerKind string, onNodes []string) {
		who := s.accountNamed(name)
		s.CreateAccount(t, who)
		s.Grant(t, who, []string{"nodes"}, "patch")
		owner := metav1.OwnerReference{APIVersion: "v1", Kind: ownerKind, Name: name, UID: "1", Controller: new(true)}
		for _, node := range onNodes {
			pod := &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{GenerateName: name + "-", OwnerReferences: []metav1.OwnerReference{owner}},
				Spec: corev1.PodSpec{
					ServiceAccountName: name,
					NodeName:           node,
					Containers:         []corev1.Container{{Name: "main", Image: "example.com/x"}},
				},
			}
			rig.Must(s.CoreV1().Pods(s.Name).Create(t.Context(), pod, metav1.CreateOptions{}))(t)
		}
	}
	reader := s.reader(t)
	countedAsDaemonSets := func() (names []string) {
		out, _ := s.nodeward("", "scan", "-o", "json", reader)
		var report struct {
			Accounts []struct {
				Name      string
				DaemonSet bool
			}
		}
		require.NoError(t, json.Unmarshal([]byte(out), &report))
		for _, a := range report.Accounts {
			if a.DaemonSet {
				names = append(names, a.Name)
			}
		}
		return names
	}

	run("deployment", "ReplicaSet", nodes)
	run("one-pod", "Agent", nodes[:1])
	rig.Must(s.nodeward("", "scan", reader))(t)
	run("per-node", "Agent", nodes)
	require.Equal(t, []string{"per-node"}, countedAsDaemonSets())
	_, err := s.nodeward("", "scan", reader)
	require.ErrorContains(t, err, "failed for 1 service account")
	drafted := rig.Must(s.nodeward("", "scan", "-o", "values", reader))(t)
	require.Contains(t, drafted, "nodeward_per-node:")
	require.NotContains(t, drafted, "- nodeward/per-node")
	require.Contains(t, drafted, "- nodeward/deployment")

	for range 17 {
		nodes = append(nodes, s.NewNode(t, nil))
	}
	run("one-pool", "Agent", nodes[:5])
	run("many-replicas", "ReplicaSet", nodes[:6])
	run("most-nodes", "ReplicaSet", nodes[:11])
	require.Equal(t, []string{"most-nodes", "one-pool"}, countedAsDaemonSets())
}

func TestCheckFindsThatNodeRestrictionIsOff(t *testing.T) {
	t.Parallel()
	s := newSiteWith(t, rig.Options{NoNodeRestriction: true})
	s.CreateNamespace(t, s.Name)
	s.Upgrade(t, noDriver)
	require.Contains(t, s.awaitCheck(t, "", "node-restriction"), "The NodeRestriction admission plugin is off")
	s.awaitCheck(t, "--policy")
}

func TestTheScheduledScanFailsForAMissingOrEditedPolicy(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.CreateNamespace(t, s.Name)
	s.Kubectl(t, "", "label", "namespace", s.Name, "pod-security.kubernetes.io/enforce=restricted")
	const values = "driver: {enabled: false}\nscheduledScan: {enabled: true}\n" +
		"agents: {a: {profile: kured, action: enforce}, b: {profile: flannel, action: audit}}"
	s.Upgrade(t, values)
	require.Contains(t, s.awaitCheck(t, ""), "pass node-restriction")

	cronJob := rig.Must(s.BatchV1().CronJobs(s.Name).Get(t.Context(), "nodeward-scan", metav1.GetOptions{}))(t)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "scan"}, Spec: cronJob.Spec.JobTemplate.Spec.Template.Spec}
	_, err := s.CoreV1().Pods(s.Name).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	require.NoError(t, err, "the pod must pass Pod Security's level restricted")

	token := s.Token(t, s.accountNamed(pod.Spec.ServiceAccountName), "")
	kubeconfig := "--kubeconfig=" + rig.WriteKubeconfig(t, s.WithToken(token))
	scan := func() error {
		_, err := s.nodeward("", append(pod.Spec.Containers[0].Args, kubeconfig)...)
		return err
	}
	rig.Await(t, "the scan to pass", scan)

	const dropRule = `[{"op": "remove", "path": "/spec/validations/0"}]`
	for _, suffix := range []string{"", "-audit", "-objects", "-pod-deletion"} {
		name := "nodeward" + suffix
		for _, change := range [][]string{
			{"delete", "validatingadmissionpolicy", name},
			{"delete", "validatingadmissionpolicybinding", name},
			{"patch", "validatingadmissionpolicy", name, "--type=json", "--patch", dropRule},
		} {
			before := s.Kubectl(t, "", "get", change[1], name, "-o", "yaml")
			s.Kubectl(t, "", change...)
			require.Regexp(t, fmt.Sprintf("(policy|release) %s (differs|is missing)", name), scan(), change)
			s.Kubectl(t, before, "replace", "--force", "-f", "-")
		}
	}
	require.NoError(t, scan())
}

func TestAFixIsOfferedOnlyIfEveryKubeletSupportsIt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.CreateNamespace(t, s.Name)
	who := s.accountNamed("datadog")
	s.create(t, accountWith(who, getNodesProxy), workload("DaemonSet", who.Name, who, "gcr.io/datadoghq/agent:7"))
	reader := s.reader(t)
	withKubelet := func(version string) scannedRight {
		awaitSuccess(t, s.Admin, "PATCH /api/v1/nodes/"+s.node+"/status", "status: {nodeInfo: {kubeletVersion: "+version+"}}")
		return findAccount(t, s.scan(t, "", reader), who).Rights[0]
	}
	require.Equal(t, []string{"datadog.kubelet.fineGrainedAuthorization=true"}, withKubelet("v1.33.0-eks-1").Fix.Helm)
	tooOld := withKubelet("v1.32.9")
	require.Empty(t, tooOld.Fix.Helm)
	require.Contains(t, tooOld.Cure, "the oldest version in this cluster is 1.32.9")
}
