package scan

import (
	"slices"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

// Values returns chart values that put every unconfined DaemonSet in audit.
func Values(s snapshot.Snapshot, v verdict.Verdict) chart.Values {
	values := chart.Values{Comments: append([]string{"Audit denies nothing. `nodeward learn` drafts the values to enforce from the audit log."}, v.Notes...)}
	for _, u := range v.Unread {
		values.Comments = append(values.Comments, "Not read: "+u.String()+".")
	}
	hasDriver := slices.ContainsFunc(s.Releases, func(r installed.Release) bool { return !r.NoDriver })
	for _, a := range v.Accounts {
		switch {
		case !a.DaemonSet || a.Nodes != verdict.Unconfined:
		case a.Named:
			values.Comments = append(values.Comments, a.String()+" is in the chart's values already; `nodeward check` says why it is unconfined.")
		case a.Fluid && !hasDriver && values.Preset == "":
			values.Preset = chart.DriverInAudit(a.Account)
		default:
			agent := chart.Agent{Account: a.Account}
			if a.Profile != "" {
				agent.Profile = &a.Profile
			}
			for _, note := range a.Notes {
				agent.Comments = append(agent.Comments, "Note: "+note+".")
			}
			values.Agents = append(values.Agents, agent)
		}
	}
	switch {
	case len(s.Releases) > 0 || values.Preset != "":
	case s.Live:
		values.Preset = "# No sidecar runs until you turn this on, for Fluid or another driver.\ndriver:\n  enabled: false\n"
	default:
		values.Comments = append(values.Comments, "Unless nodeward is to serve Fluid or another driver, also set driver.enabled=false.")
	}
	return values
}
