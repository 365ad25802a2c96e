package integration

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/nodeward/nodeward/internal/policy"
	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
	"github.com/nodeward/nodeward/test/internal/rig"
)

const (
	firstRelease = "4f296ae"
	// secondRelease is the last that was called 0.1.0.
	secondRelease = "9b7eacc"
	lastRelease   = "0732f2f"
)

// checkOut returns a directory with the files of that commit.
func checkOut(t *testing.T, commit string) string {
	dir := t.TempDir()
	archive := filepath.Join(dir, "source.tar")
	if _, err := rig.Output(exec.Command("git", "-C", rig.Root(t), "archive", "--output", archive, commit)); err != nil {
		t.Skipf("this test needs the repository's history: %v", err)
	}
	rig.Run(t, "tar", "-x", "-f", archive, "-C", dir)
	return dir
}

// With --reuse-values, Helm gives the new chart the old one's defaults and none of its own.
func TestUpgradeFromEachRelease(t *testing.T) {
	t.Parallel()
	for _, commit := range []string{firstRelease, secondRelease, lastRelease} {
		t.Run(commit, func(t *testing.T) { upgradeFrom(t, checkOut(t, commit)) })
	}
}

func upgradeFrom(t *testing.T, dir string) {
	chart := filepath.Join(dir, "manifests", "chart")
	released := rig.BuildIn(t, dir, "./cmd/nodeward", false)
	release := cluster.NewRelease(t)
	t.Cleanup(release.Remove)
	rig.Must(release.Helm("install", release.Name, chart, "--namespace", release.Name,
		"--set", "driver.serviceAccount.namespace="+release.Name+",restrictions.maxLabels=1"))(t)
	release.AwaitPolicy(t, true)
	s := release.Serve(t, released, nil)
	settings := string(release.Settings(t))

	release.Upgrade(t, "", "--reuse-values")
	release.Upgrade(t, fmt.Sprintf(`
agents:
  kured:
    profile: kured
    action: enforce
    serviceAccount: {namespace: %s}
`, release.Name), "--reuse-values")
	require.Equal(t, settings, string(release.Settings(t)), "released sidecars parse their settings strictly")

	kured := rig.Account{Namespace: release.Name, Name: "kured"}
	cluster.CreateAccount(t, kured)
	cluster.Grant(t, kured, []string{"nodes"}, "patch")
	elsewhere := rig.Client(t, cluster.WithToken(cluster.Token(t, kured, cluster.NewNode(t, nil))))
	rig.AwaitError(t, "a denial by the new policy", func() error { return mergePatch(t, elsewhere, s.Node, `{}`) })
	requireDenied(t, mergePatch(t, elsewhere, s.Node, `{}`), policy.OwnNode)

	// The released sidecar's policy self-test passes with the new policy.
	s.Restart(t)
	s.AwaitVerdict(t, nodewardv1.Proof_VERDICT_ENFORCED)
	require.NoError(t, s.Patch(t, rig.Set(ownedLabel)))
	const secondLabel = `{"metadata":{"labels":{"fluid.io/f-second":"true"}}}`
	requireDenied(t, mergePatch(t, release.Bearer(t, s.Node), s.Node, secondLabel), policy.MaxLabels)

	// The state and the kubeconfig carry over from the released sidecar to the current one, and back again.
	for _, nextBinary := range []string{binary, released} {
		s.Binary = nextBinary
		require.NoError(t, s.Patch(t, rig.Remove(ownedLabel)))
		pv := rig.Name("pv")
		cluster.CreatePV(t, rig.PV{Name: pv, Attributes: rig.KeyAttribute(ownedLabel)})
		require.NoError(t, rig.Stage(t.Context(), s.Conn, pv, nil))
		s.Restart(t)
		require.NoError(t, rig.Unstage(t.Context(), s.Conn, pv))
		requireLabels(t, s.Node)
	}
}

// Users upgrade the nodeward command before they upgrade the chart.
func TestCheckOfTheLastRelease(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, commit := range []string{secondRelease, lastRelease} {
		rig.Must(s.Helm("upgrade", "--install", s.Name, filepath.Join(checkOut(t, commit), "manifests/chart"),
			"--namespace", s.Name, "--create-namespace", "--set", "restrictions.confineKubelets=true"))(t)
		require.Contains(t, s.awaitCheck(t, "--policy"), "warn policy-rules The installed chart is another version")
	}
}

func TestNoAgentIsUnrestrictedDuringAnUpgrade(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	kured := rig.Account{Namespace: "kube-system", Name: "kured"}
	s.CreateAccount(t, kured)
	s.Grant(t, kured, []string{"nodes", "pods"}, "patch", "delete")
	values := writeFile(t, noDriver+"agents: {kured: {profile: kured, action: enforce}}")
	rig.Must(s.Helm("install", "nodeward", filepath.Join(checkOut(t, lastRelease), "manifests/chart"),
		"--namespace", "nodeward-system", "--create-namespace", "--values", values))(t)

	s.Kubectl(t, "", "run", "victim", "-n", "kube-system", "--image", "none", "--overrides",
		`{"spec":{"nodeName":"`+s.node+`","serviceAccountName":"kured"}}`)
	deleteVictim := func(attacker kubernetes.Interface) error {
		options := metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}
		return attacker.CoreV1().Pods("kube-system").Delete(context.Background(), "victim", options)
	}
	attacker := rig.Client(t, s.WithToken(s.Token(t, kured, s.NewNode(t, nil))))
	rig.AwaitError(t, "the old policies to deny the deletion", func() error { return deleteVictim(attacker) })
	rig.AwaitError(t, "the old policies to deny the patch", func() error { return mergePatch(t, attacker, s.node, `{}`) })
	s.keepTryingToTaint(t, kured)
	s.keepTrying(t, kured, "delete another node's pod", deleteVictim)

	require.ErrorContains(t, s.runScript(t, rig.ManualStep(t, "apply")), "kube-system/kured (agents.kured)")
	require.NoError(t, s.runScript(t, "nodeward scan -o values >values.yaml\n"+rig.ManualStep(t, "apply")))
	rig.AwaitValue(t, "the policy that denies the deletion", "nodeward-pod-deletion", func() string {
		denial, _ := policy.DenialOf(deleteVictim(attacker))
		return denial.Policy
	})
}
