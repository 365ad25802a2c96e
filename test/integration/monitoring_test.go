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

// dashboardQueries returns the PromQL queries of the release's dashboard, with RELEASE in place of the release's name.
func dashboardQueries(t *testing.T, release *rig.Release) []string {
	configMaps := release.CoreV1().ConfigMaps(release.Name)
	configMap := rig.Must(configMaps.Get(t.Context(), release.Name+"-dashboard", metav1.GetOptions{}))(t)
	require.Equal(t, "1", configMap.Labels["grafana_dashboard"])
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(configMap.Data["nodeward.json"]), &dashboard))

	replacer := strings.NewReplacer("$__rate_interval", "5m", release.Name, "RELEASE")
	var queries []string
	for _, panel := range dashboard.Panels {
		require.NotEmpty(t, panel.Targets)
		for _, target := range panel.Targets {
			queries = append(queries, replacer.Replace(target.Expr))
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

// scrapePolicyChecks returns the API server's counters of policy checks, with RELEASE in place of the release's name.
func scrapePolicyChecks(t *testing.T, release *rig.Release) (series string) {
	metrics := rig.Must(release.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context()))(t)
	for line := range strings.Lines(string(metrics)) {
		if strings.HasPrefix(line, "apiserver_validating_admission_policy_check_total{") {
			series += strings.ReplaceAll(line, release.Name, "RELEASE")
		}
	}
	return series
}

func TestAlertsAndDashboardOnTheServersOwnSeries(t *testing.T) {
	t.Parallel()
	cluster := rig.StartCluster(t, rig.Options{NoAudit: true})
	release := cluster.Install(t, `
monitoring: {dashboard: {enabled: true}}
agents: {a: {profile: kured, action: enforce}, b: {profile: flannel, action: audit}}`)
	queries := dashboardQueries(t, release)

	// The denials of the policy self-test must raise no alert. This Node has both an allow list and no room for a
	// label, so one dry run could break several rules at once.
	node := cluster.NewNode(t, rig.Labels("kubernetes.io/os"))
	cluster.Annotate(t, node, policy.AllowedLabelsAnnotation, ownedLabel)
	cluster.Annotate(t, node, policy.MaxLabelsAnnotation, "0")
	before := scrapePolicyChecks(t, release)
	s := release.NewSidecar(t, binary, node).Start(t)
	s.AwaitVerdict(t, nodewardv1.Proof_VERDICT_ENFORCED)
	require.EqualValues(t, 7, s.Metric(t, "nodeward_policy_proof_denials_total"))
	afterSelfTest := scrapePolicyChecks(t, release) + s.Scrape(t)
	rig.RequireSeriesAfter(t, 25, before, afterSelfTest,
		`absent(ALERTS{alertname=~"NodewardWritesDenied|NodewardAuditFailing"})`)

	// Forbidden writes by agents must raise both alerts. The policy denies kured's write, and only audits flannel's.
	for _, who := range []rig.Account{
		{Namespace: "kube-system", Name: "kured"},
		{Namespace: "kube-flannel", Name: "flannel"},
	} {
		cluster.CreateAccount(t, who)
		cluster.Grant(t, who, []string{"nodes"}, "patch")
		client := rig.Client(t, cluster.WithToken(cluster.Token(t, who, node)))
		err := rig.PatchLabels(t, client, node, rig.Set("a"), metav1.PatchOptions{})
		require.Equal(t, who.Name == "kured", err != nil)
	}
	cluster.Annotate(t, node, policy.MaxLabelsAnnotation, "1")
	rig.Await(t, "a label change to succeed", func() error { return s.Patch(t, rig.Set(ownedLabel)) })
	queries = append(queries, rig.Firing("NodewardWritesDenied"), rig.Firing("NodewardAuditFailing"))
	rig.RequireSeriesAfter(t, 25, before, scrapePolicyChecks(t, release)+s.Scrape(t), queries...)
}

func TestAHealthySidecarRaisesNoAlert(t *testing.T) {
	t.Parallel()
	s := defaultRelease.Serve(t, binary, nil)
	first := s.Scrape(t)
	require.NoError(t, s.Patch(t, rig.Set(ownedLabel)))
	rig.RequireSeries(t, first, s.Scrape(t), "absent(ALERTS)")
}

func TestAnUnreadableRestrictionRaisesAnAlert(t *testing.T) {
	t.Parallel()
	s := defaultRelease.Serve(t, binary, nil)
	cluster.Annotate(t, s.Node, policy.MaxLabelsAnnotation, "1k")
	s.AwaitMetric(t, "nodeward_restrictions_unreadable", 1)
	rig.RequireSeries(t, s.Scrape(t), s.Scrape(t), rig.Firing("NodewardRestrictionsUnreadable"))
}

func TestAChangedPortRaisesAnAlertUntilThePluginReconnects(t *testing.T) {
	t.Parallel()
	s := defaultRelease.Serve(t, binary, nil)
	s.Listen = "127.0.0.1:" + rig.FreePort(t)
	s.Restart(t)
	s.Restart(t)
	require.ErrorContains(t, s.Patch(t, rig.Set(ownedLabel)), "connection refused")
	rig.RequireSeries(t, s.Scrape(t), s.Scrape(t), rig.Firing("NodewardKubeconfigReplaced"))

	s.LoadKubeconfig(t)
	require.NoError(t, s.Patch(t, rig.Set(ownedLabel)))
	require.Zero(t, s.Metric(t, "nodeward_credential_replaced"))
	s.Restart(t)
	require.Zero(t, s.Metric(t, "nodeward_credential_replaced"))
}

// To the sidecar, an emptied state directory looks like a reboot of the node.
func TestAStaleCredentialRaisesAnAlert(t *testing.T) {
	t.Parallel()
	const stale = "nodeward_stale_credentials_total"
	s := defaultRelease.Serve(t, binary, nil)
	s.Stop(syscall.SIGKILL)
	require.NoError(t, os.Remove(s.Kubeconfig()))
	require.NoError(t, os.Remove(filepath.Join(s.StateDir, "credential.json")))
	first := s.Start(t).Scrape(t)
	require.ErrorContains(t, s.Patch(t, rig.Set(ownedLabel)), "certificate")
	s.AwaitMetric(t, stale, 1)
	rig.RequireSeries(t, first, s.Scrape(t), rig.Firing("NodewardStaleCredential"))

	s.LoadKubeconfig(t)
	s.GeneratedConfig.BearerToken = "old"
	s.Generated = rig.Client(t, s.GeneratedConfig)
	require.True(t, apierrors.IsUnauthorized(s.Patch(t, rig.Set(ownedLabel))))
	require.EqualValues(t, 2, s.Metric(t, stale))
}
