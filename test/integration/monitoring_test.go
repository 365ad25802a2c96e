package integration

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/internal/policy"
	nodewardv1 "github.com/nodeward/nodeward/sidecar/api/v1"
	"github.com/nodeward/nodeward/test/internal/rig"
)

func TestAlertsAndDashboardOnTheServersOwnSeries(t *testing.T) {
	t.Parallel()
	cluster := rig.StartCluster(t, rig.Options{NoAudit: true})
	release := cluster.Install(t, `
monitoring: {dashboard: {enabled: true}}
agents: {a: {profile: kured, action: enforce}, b: {profile: flannel, action: audit}}`)
	shipped := rig.Must(cluster.CoreV1().ConfigMaps(release.Name).Get(t.Context(), release.Name+"-dashboard", metav1.GetOptions{}))(t)
	require.Equal(t, "1", shipped.Labels["grafana_dashboard"])
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(shipped.Data["nodeward.json"]), &dashboard))
	var queries []string
	for _, panel := range dashboard.Panels {
		require.NotEmpty(t, panel.Targets)
		for _, target := range panel.Targets {
			queries = append(queries, strings.NewReplacer("$__rate_interval", "5m", release.Name, "RELEASE").Replace(target.Expr))
		}
	}
	require.NotEmpty(t, queries)

	// A full Node with a list, on which a dry run could fail several rules at once.
	node := cluster.NewNode(t, rig.Labels("kubernetes.io/os"))
	cluster.Annotate(t, node, policy.AllowedLabelsAnnotation, owned)
	cluster.Annotate(t, node, policy.MaxLabelsAnnotation, "0")
	ofServer := func() (series string) {
		for line := range strings.Lines(string(rig.Must(cluster.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context()))(t))) {
			if strings.HasPrefix(line, "apiserver_validating_admission_policy_check_total{") {
				series += strings.ReplaceAll(line, release.Name, "RELEASE")
			}
		}
		return series
	}
	before := ofServer()
	s := release.NewSidecar(t, binary, node).Start(t)
	s.AwaitVerdict(t, nodewardv1.Proof_VERDICT_ENFORCED)
	require.EqualValues(t, 7, s.Metric(t, "nodeward_policy_proof_denials_total"))
	proofsAlone := ofServer() + s.Scrape(t)
	rig.RequireSeriesAfter(t, 25, before, proofsAlone, `absent(ALERTS{alertname=~"NodewardWritesDenied|NodewardAuditFailing"})`)

	for _, who := range []rig.Account{{Namespace: "kube-system", Name: "kured"}, {Namespace: "kube-flannel", Name: "flannel"}} {
		cluster.CreateAccount(t, who)
		cluster.Grant(t, who, []string{"nodes"}, "patch")
		client := rig.Client(t, cluster.WithToken(cluster.Token(t, who, node)))
		require.Equal(t, who.Name == "kured", rig.PatchLabels(t, client, node, rig.Set("a"), metav1.PatchOptions{}) != nil)
	}
	cluster.Annotate(t, node, policy.MaxLabelsAnnotation, "1")
	rig.Await(t, "a stage", func() error { return s.Patch(t, rig.Set(owned)) })
	rig.RequireSeriesAfter(t, 25, before, ofServer()+s.Scrape(t), append(queries, rig.Firing("NodewardWritesDenied"), rig.Firing("NodewardAuditFailing"))...)
}

func TestASoundSidecarRaisesNoAlert(t *testing.T) {
	t.Parallel()
	s := stock.Serve(t, binary, nil)
	first := s.Scrape(t)
	require.NoError(t, s.Patch(t, rig.Set(owned)))
	rig.RequireSeries(t, first, s.Scrape(t), "absent(ALERTS)")
}

func TestAnUnreadableRestrictionRaisesAnAlert(t *testing.T) {
	t.Parallel()
	s := stock.Serve(t, binary, nil)
	cluster.Annotate(t, s.Node, policy.MaxLabelsAnnotation, "1k")
	rig.Until(t, "the gauge", func() bool { return s.Metric(t, "nodeward_restrictions_unreadable") == 1 })
	rig.RequireSeries(t, s.Scrape(t), s.Scrape(t), rig.Firing("NodewardRestrictionsUnreadable"))
}

func TestAChangedPortRaisesAnAlertUntilThePluginGetsThrough(t *testing.T) {
	t.Parallel()
	s := stock.Serve(t, binary, nil)
	s.Listen = "127.0.0.1:" + rig.FreePort(t)
	s.Restart(t)
	s.Restart(t)
	require.ErrorContains(t, s.Patch(t, rig.Set(owned)), "connection refused")
	rig.RequireSeries(t, s.Scrape(t), s.Scrape(t), rig.Firing("NodewardKubeconfigReplaced"))

	s.LoadKubeconfig(t)
	require.NoError(t, s.Patch(t, rig.Set(owned)))
	require.Zero(t, s.Metric(t, "nodeward_credential_replaced"))
	s.Restart(t)
	require.Zero(t, s.Metric(t, "nodeward_credential_replaced"))
}

// To the sidecar, an emptied state directory looks like a boot.
func TestAStaleCredentialRaisesAnAlert(t *testing.T) {
	t.Parallel()
	const stale = "nodeward_stale_credentials_total"
	s := stock.Serve(t, binary, nil)
	s.Stop(syscall.SIGKILL)
	require.NoError(t, os.Remove(s.Kubeconfig()))
	require.NoError(t, os.Remove(filepath.Join(s.StateDir, "credential.json")))
	first := s.Start(t).Scrape(t)
	require.ErrorContains(t, s.Patch(t, rig.Set(owned)), "certificate")
	rig.Until(t, "the counter", func() bool { return s.Metric(t, stale) == 1 })
	rig.RequireSeries(t, first, s.Scrape(t), rig.Firing("NodewardStaleCredential"))

	s.LoadKubeconfig(t)
	s.GeneratedConfig.BearerToken = "old"
	s.Generated = rig.Client(t, s.GeneratedConfig)
	require.True(t, apierrors.IsUnauthorized(s.Patch(t, rig.Set(owned))))
	require.EqualValues(t, 2, s.Metric(t, stale))
}
