package scan

import (
	"slices"
	"strings"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

// Values returns chart values that put in audit every DaemonSet that the policies could hold and do not, and all unlisted accounts.
func Values(s snapshot.Snapshot, v verdict.Verdict) chart.Values {
	values := chart.Values{Comments: append([]string{"Audit denies nothing. `nodeward learn` drafts the values to enforce from the audit log."}, v.Notes...)}
	for _, u := range v.Unread {
		values.Comments = append(values.Comments, "Not read: "+u.String()+".")
	}
	hasDriver := slices.ContainsFunc(s.Releases, func(r installed.Release) bool { return !r.NoDriver })
	for _, a := range v.Accounts {
		switch {
		case !a.DaemonSet || a.Named && a.Nodes != verdict.Unconfined || !a.Named && !needsEntry(s, a):
		case !a.Named && a.Nodes == verdict.Confined:
			values.Comments = append(values.Comments, a.String()+" is held by `unlisted`, and the profile "+a.Profile+" fits it: add it to agents, with the action enforce.")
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
	// Helm would replace a list of exceptions that is in force.
	if values.Unlisted = !slices.ContainsFunc(s.Releases, func(r installed.Release) bool { return r.Unlisted.Action != "" }); values.Unlisted {
		values.Except = exceptions(s, v)
		for _, a := range v.Accounts {
			if a.DaemonSet && slices.ContainsFunc(a.Rights, func(r verdict.Right) bool { return r.Cause == rbac.KubeletAPI }) {
				values.Comments = append(values.Comments, a.String()+" may use nodes/proxy, which enforce denies through the API server, also under `unlisted`.")
			}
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

// needsEntry reports whether naming the account would confine more than the releases do, or let a known agent work.
func needsEntry(s snapshot.Snapshot, a verdict.Account) bool {
	switch a.Nodes {
	case verdict.None:
		return a.Reach != rbac.Node && len(s.Chart.Profiles.Named(a.Profile).Objects.Resources) > 0
	case verdict.Confined:
		return a.Profile != "" && a.Profile != chart.OwnNode
	}
	return true
}

// exceptions returns the accounts that `unlisted` would break: those of no DaemonSet that may write Nodes or use their proxy.
// One with no workload counts, since an operator may start that later, unless only Kubernetes' own bindings give it the right.
func exceptions(s snapshot.Snapshot, v verdict.Verdict) (accounts []cluster.Account) {
	for _, a := range v.Accounts {
		if !a.DaemonSet && !a.Named && slices.ContainsFunc(a.Rights, func(r verdict.Right) bool {
			builtIn := len(a.Workloads) == 0 && strings.HasPrefix(r.Binding, "ClusterRoleBinding system:")
			return (r.Cause == rbac.NodeWrites || r.Cause == rbac.KubeletAPI) && !builtIn
		}) {
			accounts = append(accounts, a.Account)
		}
	}
	// The values may be for any one of several releases.
	if len(s.Releases) > 1 {
		for _, r := range s.Releases {
			accounts = append(accounts, r.Accounts()...)
		}
	}
	slices.SortFunc(accounts, cluster.Account.Compare)
	return slices.Compact(accounts)
}
