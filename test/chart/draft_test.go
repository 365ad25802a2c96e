package chart

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/test/internal/rig"
)

// These tests are about the values that `nodeward scan -o values` drafts when the manifests contain a release.

// nodeWriter returns a DaemonSet in the namespace tools whose service account may patch Nodes.
func nodeWriter(name string) string { return daemonSetWithRole(name, "x", ruleFor("nodes", "patch")) }

// renderRelease returns the manifests of a release. Unlike helmTemplate, it keeps the record of the values.
func renderRelease(t *testing.T, chart, values string) string {
	return rig.Run(t, rig.Tool(t, "helm"), "template", "r", chart, "--kube-version", "1.30.0", valuesFlag(t, values))
}

func TestADraftTakesNothingOutOfEnforce(t *testing.T) {
	t.Parallel()
	const (
		kuredEnforced    = "agents: {kured: {profile: kured, action: enforce}}\n"
		kuredInAudit     = "agents: {kured: {profile: kured, action: audit}}\n"
		unlistedEnforced = "unlisted: {action: enforce}\n"
		installed        = kuredEnforced + unlistedEnforced
	)
	s := newScanner(t)
	flannel := daemonSetWithRole("a", "flannel-io/flannel", ruleFor("nodes", "patch"))
	withRecord := renderRelease(t, rig.Chart(t), installed) + flannel
	withoutRecord := recordedValues.ReplaceAllString(withRecord, "")

	// Without wantValues, the scan must fail and print no values.
	for _, c := range []struct{ manifests, file, wantNote, wantValues string }{
		{
			manifests:  withRecord,
			file:       "{}",
			wantNote:   "its entry was copied from the installed release",
			wantValues: installed,
		},
		{
			manifests:  withRecord,
			file:       installed,
			wantNote:   "The profile flannel fits it",
			wantValues: installed,
		},
		{
			manifests:  withRecord,
			file:       kuredInAudit + unlistedEnforced,
			wantNote:   "kube-system/kured is enforced now",
			wantValues: kuredInAudit + unlistedEnforced,
		},
		{
			manifests: withoutRecord,
			file:      unlistedEnforced,
			wantNote:  "has not recorded the entry for kube-system/kured",
		},
		{
			manifests: withoutRecord,
			file:      kuredEnforced,
			wantNote:  "has not recorded its value for `unlisted`",
		},
	} {
		draft := s.draft(c.manifests, valuesFlag(t, c.file))
		require.Contains(t, draft.stderr, c.wantNote)
		require.Equal(t, c.wantValues == "", draft.err != nil, c.wantNote)
		require.YAMLEq(t, c.wantValues, draft.stdout)
	}
}

func TestADraftRespectsUnlisted(t *testing.T) {
	t.Parallel()
	s := newScanner(t)
	const enforced = "unlisted: {action: enforce, except: [tools/installed]}\n"
	const suspended = enforced + "auditOnly: true"
	release := renderRelease(t, rig.Chart(t), enforced)
	for name, c := range map[string]struct{ manifests, file, want string }{
		"the file's exemptions stay": {
			manifests: release,
			file:      "unlisted: {except: [tools/mine]}",
			want:      "unlisted: {action: enforce, except: [tools/mine]}",
		},
		"a DaemonSet that the file exempts gets no entry": {
			manifests: release + nodeWriter("installed"),
			file:      enforced,
			want:      enforced,
		},
		"a DaemonSet that only the release exempts gets no entry": {
			manifests: release + nodeWriter("installed"),
			file:      "{}",
			want:      enforced,
		},
		"an exempt DaemonSet gets no entry before the first install": {
			manifests: nodeWriter("a"),
			file:      "unlisted: {except: [tools/a]}",
			want:      "unlisted: {action: audit, except: [tools/a]}",
		},
		"a DaemonSet that unlisted restricts gets no entry in audit": {
			manifests: nodeWriter("a"),
			file:      enforced,
			want:      enforced,
		},
		"a DaemonSet gets no entry in audit while auditOnly is true": {
			manifests: renderRelease(t, rig.Chart(t), suspended) + nodeWriter("a"),
			file:      suspended,
			want:      suspended,
		},
	} {
		draft := s.draft(c.manifests, valuesFlag(t, c.file))
		require.NoError(t, draft.err, draft.stderr)
		require.YAMLEq(t, c.want, draft.stdout, name)
	}
}

func TestADraftReadsWhatAnotherVersionOfTheChartHasResolved(t *testing.T) {
	t.Parallel()
	s := newScanner(t)
	// This chart has a profile that the binary lacks, and another service account in one that the binary has.
	chart := filepath.Join(t.TempDir(), "chart")
	require.NoError(t, os.CopyFS(chart, os.DirFS(rig.Chart(t))))
	profiles := filepath.Join(chart, "files", "profiles")
	rig.Replace(t, filepath.Join(profiles, "later.yaml"), []byte("serviceAccount: {namespace: tools, name: a}"))
	rig.Replace(t, filepath.Join(profiles, "kured.yaml"), []byte("serviceAccount: {namespace: tools, name: b}"))

	const values = `
agents:
  a: {profile: later, action: enforce}
  b: {profile: kured, action: enforce}
unlisted: {action: audit}
`
	manifests := renderRelease(t, chart, values) + nodeWriter("a") + nodeWriter("b")
	for _, flags := range [][]string{nil, {valuesFlag(t, values)}, {valuesFlag(t, "{}")}} {
		draft := s.draft(manifests, flags...)
		require.NoError(t, draft.err, draft.stderr)
		require.YAMLEq(t, values, draft.stdout)
		require.NotContains(t, draft.stderr, "Cannot tell")
	}
}

func TestAReleaseIsFoundAfterArgoCDHasOverwrittenItsLabel(t *testing.T) {
	t.Parallel()
	s := newScanner(t)
	const values = "agents: {kured: {profile: kured, action: enforce}}\nunlisted: {action: audit}\n"
	relabel := strings.NewReplacer("app.kubernetes.io/instance: r\n", "app.kubernetes.io/instance: application\n")
	for name, c := range map[string]struct{ values, textToRemove string }{
		"by the name that it has recorded": {values: values + "fullnameOverride: other"},
		"by the name of its policy, because 0.2.0 recorded no name": {
			values:       values,
			textToRemove: `\"releaseName\":\"r\",`,
		},
	} {
		manifests := relabel.Replace(renderRelease(t, rig.Chart(t), c.values))
		require.Contains(t, manifests, "instance: application")
		require.Contains(t, manifests, c.textToRemove)
		manifests = strings.Replace(manifests, c.textToRemove, "", 1)

		draft := s.draft(manifests, "--release", "r")
		require.NoError(t, draft.err, draft.stderr)
		require.YAMLEq(t, c.values, draft.stdout, name)
		require.Contains(t, s.draft(manifests, "--release", "typo").stderr, "No installed release matches")
	}
}

func TestADraftForASubchartGoesUnderItsKey(t *testing.T) {
	t.Parallel()
	s := newScanner(t)
	wrapper := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(wrapper, "charts", "nodeward"), os.DirFS(rig.Chart(t))))
	rig.Replace(t, filepath.Join(wrapper, "Chart.yaml"), []byte(`
apiVersion: v2
name: wrapper
version: 1.0.0
dependencies: [{name: nodeward, alias: guard, version: "*"}]
`))
	const values = "guard: {driver: {enabled: false}}\n"
	manifests := renderRelease(t, wrapper, values) + nodeWriter("a")
	for _, flags := range [][]string{nil, {valuesFlag(t, values+"other: {a: b}")}} {
		draft := s.draft(manifests, flags...)
		require.NoError(t, draft.err, draft.stderr)
		require.Contains(t, draft.stderr, "The new values set guard.agents.tools_a to")
		require.Contains(t, renderRelease(t, wrapper, draft.stdout), `"system:serviceaccount:tools:a"`)
	}
}
