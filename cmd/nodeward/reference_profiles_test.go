package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fixes"
)

const profilesIntroduction = `# Known agents

nodeward has a [profile](reference.md#profiles) for each of these agents, and recognizes them by their images.

"Before" is the agent's [reach](concepts.md#reach) when its own chart or manifests are scanned, with their default
settings. "After" is its reach once everything that the scan prints has been applied and enforced. Fluent Bit was
scanned with rbac.nodeAccess=true, and NVIDIA's device plugin with gfd.enabled=true.

"Run" means that the real agent has worked under its restrictions, in a test cluster. "Read" means that the profile
comes from reading the agent's source code or manifests.

| Profile | Before | After | How | Tested | Source |
|---|---|---|---|---|---|
`

func TestReferenceOfProfiles(t *testing.T) {
	embedded, err := chart.Load()
	require.NoError(t, err)
	var overview, fixRows, needRows strings.Builder
	for _, p := range embedded.Profiles {
		if !chart.IsAgentProfile(p.Name) {
			continue
		}
		reach := "Not measured | Not measured"
		if p.Reach.Before != "" {
			reach = fmt.Sprintf("`%s` | `%s`", p.Reach.Before, p.Reach.After)
		}
		fmt.Fprintf(&overview, "| [%s](../manifests/chart/files/profiles/%[1]s.yaml) | %s | %s | %s | %s %s |\n",
			p.Name, reach, howToRestrict(p), strings.ToUpper(p.Tested[:1])+p.Tested[1:], p.Source.Repository, p.Source.Release)
		for _, fix := range p.Fixes {
			fmt.Fprintf(&fixRows, "| %s | %s | %s | %s |\n",
				p.Name, cell(fixes.Describe(&fix)), cell(fix.Cost), cell(fixes.Requirements(&fix)))
		}
		for _, need := range p.Needs {
			fmt.Fprintf(&needRows, "| %s | `%s` | %s |\n", p.Name, strings.Join(need.Resources, "`, `"), cell(need.Because))
		}
	}
	requireGenerated(t, "profiles.md", profilesIntroduction+overview.String()+
		"\n## Fixes\n\n[Fix an agent's permissions](fixes.md) shows how to apply these.\n\n"+
		"| Profile | Fix | Cost | Versions |\n|---|---|---|---|\n"+fixRows.String()+
		"\n## Permissions that have no fix\n\n| Profile | Resources | Why |\n|---|---|---|\n"+needRows.String())
}

func howToRestrict(p chart.Profile) string {
	var ways []string
	if p.ListsWrites() {
		ways = append(ways, "[Enforce the profile](agents.md)")
	}
	if len(p.Fixes) > 0 {
		ways = append(ways, "[Apply its fix](#fixes)")
	}
	if len(p.Needs) > 0 {
		ways = append(ways, "[Accept what it needs](#permissions-that-have-no-fix)")
	}
	return strings.Join(ways, ". ")
}
