package scan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mitchellh/go-wordwrap"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fixes"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/values"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

// plan is what `scan -o values` adds to a values file.
type plan struct {
	disablesDriver bool
	// fluidAccount is set if Fluid's plugin becomes the driver, in policyOnly mode and in audit.
	fluidAccount *serviceaccount.Account
	// keptAgents are in the release and missing from the file.
	keptAgents []keptAgent
	newAgents  []newAgent
	// objectFixes are for agents that the file lists already.
	objectFixes []objectFixes
	unlisted    unlistedPlan
	notes       []string
}

type keptAgent struct {
	key     string
	account serviceaccount.Account
}

type newAgent struct {
	entry    values.NewAgent
	comments []string
	fixes    []*chart.Fix
}

// unlistedPlan is empty if the file has an action for `unlisted` already.
type unlistedPlan struct {
	action string
	except []string
	// isNew is false if the action is copied from the release.
	isNew bool
}

func (p *plan) note(format string, args ...any) {
	p.notes = append(p.notes, fmt.Sprintf(format, args...))
}

// planner has what a plan depends on. Planning changes none of it.
type planner struct {
	snapshot snapshot.Snapshot
	verdict  verdict.Verdict
	advisor  fixes.Advisor
	release  installed.Release
	// given is what the values say before the edits. They are the user's if hasUserFile is true.
	given       values.Given
	hasUserFile bool
	// recorded is what the release's own values say, or nil if those are not known.
	recorded *values.Given
	// isFirstDraft is true if there is no release and there are no values.
	isFirstDraft bool
}

func (p planner) plan() (plan, error) {
	result := plan{notes: slices.Clone(p.verdict.Notes)}
	keys, unknown := p.given.KeysByAccount(p.defaultAccounts())
	for _, key := range unknown {
		result.note("Cannot tell which service account agents.%s is for, so its agent may get a second entry. "+
			"Set the namespace and the name in its serviceAccount.", key)
	}
	if p.release.Exists() && !p.release.TopChart && !p.hasUserFile {
		result.note("Release %s is a subchart, and these are only its own values. Merge them into the values of "+
			"the wrapper chart, or pass that file with --values.", p.release.Name)
	}
	if err := p.keepAgents(&result, keys); err != nil {
		return result, err
	}
	p.warnOfLoosening(&result)
	if err := p.planUnlisted(&result); err != nil {
		return result, err
	}
	p.addDaemonSets(&result, keys)
	p.addObjectFixes(&result, keys)
	return result, nil
}

// defaultAccounts returns the service account that each profile supplies. The installed chart may be another version
// than the one in this binary, so what the release has recorded takes precedence.
func (p planner) defaultAccounts() map[string]chart.DefaultAccount {
	defaults := p.snapshot.Chart.Profiles.DefaultAccounts()
	recordedNames := map[string][]string{}
	for _, who := range p.release.Agents() {
		entry := p.release.Entries[who.Username()]
		if entry.Profile == "" {
			continue
		}
		// The parts of the service account that the values did not spell out came from the profile.
		spelled := p.spelledAccount(entry.Name)
		account := defaults[entry.Profile]
		if spelled.Namespace == "" {
			account.ServiceAccount.Namespace = who.Namespace
		}
		if spelled.Name == "" {
			recordedNames[entry.Profile] = append(recordedNames[entry.Profile], who.Name)
			names := recordedNames[entry.Profile]
			account.ServiceAccount.Name = names[0]
			account.OtherServiceAccountNames = names[1:]
		}
		defaults[entry.Profile] = account
	}
	return defaults
}

// spelledAccount returns the serviceAccount that the release's values have for an agent. If those values are not
// known, the user's file stands in for them.
func (p planner) spelledAccount(key string) serviceaccount.Account {
	agents := p.given.Agents
	if p.recorded != nil {
		agents = p.recorded.Agents
	}
	if agents[key] == nil {
		return serviceaccount.Account{}
	}
	return agents[key].ServiceAccount
}

// keepAgents plans to copy the release's agents that the file lacks.
func (p planner) keepAgents(result *plan, keys map[serviceaccount.Account]string) error {
	for _, who := range p.release.Agents() {
		entry := p.release.Entries[who.Username()]
		key, isListed := keys[who]
		switch {
		case isListed:
			if p.release.Action(who) == installed.Enforce && p.given.Agents[key].Action != installed.Enforce {
				result.note("%s is enforced now, and the file would put it in audit.", who)
			}
		case p.isRenamed(who, entry):
		case slices.ContainsFunc(result.keptAgents, func(kept keptAgent) bool { return kept.key == entry.Name }):
			// The entry applies to several service accounts, and has been copied for another.
		case p.recorded == nil || p.recorded.Agents[entry.Name] == nil:
			return notRecorded(p.release, "the entry for "+who.String()+", which is missing from the file")
		default:
			result.keptAgents = append(result.keptAgents, keptAgent{key: entry.Name, account: who})
			result.note("%s was missing from the file, so its entry was copied from the installed release.", who)
		}
	}
	return nil
}

// isRenamed reports whether the file gives the release's entry another service account, which no DaemonSet has
// left behind.
func (p planner) isRenamed(who serviceaccount.Account, entry installed.Entry) bool {
	inFile := p.given.Agents[entry.Name]
	return inFile != nil && inFile.Profile == entry.Profile && !p.verdict.Of(who).HasDaemonSet()
}

func (p planner) warnOfLoosening(result *plan) {
	isDriverEnforced := !p.release.NoDriver && p.release.Action(p.release.DriverAccount) == installed.Enforce
	if isDriverEnforced && (!p.isDriverEnabled() || p.given.Driver.Action == installed.Audit) {
		result.note("The driver's service account, %s, is enforced now, and the file would stop restricting it.",
			p.release.DriverAccount)
	}
	if p.release.Unlisted.Action == installed.Enforce && p.given.Unlisted.Action == installed.Audit {
		result.note("`unlisted` is enforced now, and the file would put it in audit.")
	}
}

func (p planner) isDriverEnabled() bool {
	return p.given.Driver.Enabled == nil || *p.given.Driver.Enabled
}

func (p planner) planUnlisted(result *plan) error {
	after := p.given
	switch {
	case p.given.Unlisted.Action != "":
	case p.release.Unlisted.Action == "":
		result.unlisted = unlistedPlan{action: installed.Audit, except: p.missingExemptions(p.given), isNew: true}
		p.warnOfKubeletProxy(result)
		return nil
	case p.recorded == nil:
		return notRecorded(p.release, "its value for `unlisted`, which is missing from the file")
	default:
		result.unlisted.action = p.recorded.Unlisted.Action
		if p.given.Unlisted.Except == nil {
			result.unlisted.except = p.recorded.Unlisted.Except
			after.Unlisted.Except = p.recorded.Unlisted.Except
		}
	}
	// An exemption removes a restriction, so the user decides on each one after the first draft.
	for _, name := range p.missingExemptions(after) {
		result.note("%s may write other Nodes or use nodes/proxy, which `unlisted` denies when it is enforced. "+
			"If it needs to do that, add this line to unlisted.except: - %[1]s", name)
	}
	return nil
}

// missingExemptions returns the service accounts that `unlisted` would break with these values: the controllers that
// work on other Nodes, and the service accounts that another release lists.
func (p planner) missingExemptions(given values.Given) (names []string) {
	var accounts []serviceaccount.Account
	for _, a := range p.verdict.Accounts {
		if a.IsNodeController && !a.IsListed {
			accounts = append(accounts, a.Account)
		}
	}
	for _, other := range p.snapshot.Releases {
		accounts = append(accounts, other.Accounts()...)
	}
	listed, _ := given.KeysByAccount(p.defaultAccounts())
	for _, who := range accounts {
		if _, isListed := listed[who]; !isListed && p.release.Action(who) == "" && !given.Exempts(who) {
			names = append(names, who.String())
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (p planner) warnOfKubeletProxy(result *plan) {
	for _, a := range p.verdict.Accounts {
		isProxy := func(r rbac.Risk) bool { return r.Danger.Name == rbac.KubeletAPI }
		mayUseProxy := slices.ContainsFunc(p.verdict.Finder.DistinctRisks(a.Account), isProxy)
		if a.HasDaemonSet() && mayUseProxy && !p.given.Exempts(a.Account) {
			result.note("%s has the RBAC permission nodes/proxy. Enforcing does not remove that risk, because the agent "+
				"can still call any kubelet directly. Enforcing does deny its calls through the API server's proxy, "+
				"so check that it makes none before you enforce.", a.Account)
		}
	}
}

// addDaemonSets plans an entry for each DaemonSet that needs one, and decides about the driver.
func (p planner) addDaemonSets(result *plan, keys map[serviceaccount.Account]string) {
	hasDriver := !p.isFirstDraft && p.isDriverEnabled()
	for _, a := range p.verdict.Accounts {
		if _, isListed := keys[a.Account]; isListed || !p.needsEntry(*result, a) {
			continue
		}
		isDriver := a.Account == p.given.Driver.ServiceAccount || a.IsFluid && !p.release.Exists()
		switch {
		case hasDriver && isDriver:
		case a.IsFluid && !hasDriver && p.hasUserFile && !p.isFirstDraft:
			result.note("Fluid's CSI plugin, %s, patches Nodes itself, but the file sets driver.enabled to false. "+
				"To restrict the plugin, set driver.enabled to true and mode to policyOnly.", a.Account)
		case a.Nodes == verdict.Enforced || a.Nodes != verdict.NoNodeWrites && p.isUnlistedEnforced(*result):
			result.note("%s is restricted by `unlisted`, and an entry in audit would lift that, so none was added. %s",
				a.Account, entryAdvice(a))
		case a.IsFluid && !hasDriver:
			result.fluidAccount = &a.Account
			hasDriver = true
		default:
			result.newAgents = append(result.newAgents, p.newAgentFor(a))
		}
	}
	switch {
	case hasDriver || !p.isFirstDraft:
	case p.snapshot.Live:
		result.disablesDriver = true
	default:
		// Manifests may be only a part of the cluster, so Fluid may be there although they do not show it.
		result.note("By default, the chart also installs nodeward's sidecar for Fluid's CSI plugin. " +
			"If you only want to restrict agents, set driver.enabled to false.")
	}
}

// needsEntry reports whether listing the service account would restrict it further, or let a known agent work.
func (p planner) needsEntry(planned plan, a verdict.Account) bool {
	after := p.given
	after.Unlisted.Except = slices.Concat(after.Unlisted.Except, planned.unlisted.except)
	if !a.HasDaemonSet() || a.IsListed || after.Exempts(a.Account) {
		return false
	}
	profile := p.snapshot.Chart.Profiles.Named(a.Profile)
	switch a.Nodes {
	case verdict.NoNodeWrites:
		return a.Reach != rbac.Node && len(profile.Objects.Resources) > 0 || len(p.objectFixesFor(a)) > 0
	case verdict.Enforced:
		return profile.ListsWrites() || len(p.objectFixesFor(a)) > 0
	}
	return true
}

// isUnlistedEnforced ignores auditOnly, because the entries that are drafted now outlast an incident.
func (p planner) isUnlistedEnforced(planned plan) bool {
	return p.given.Unlisted.Action == installed.Enforce || planned.unlisted.action == installed.Enforce
}

func entryAdvice(a verdict.Account) string {
	entry := fmt.Sprintf("serviceAccount: {namespace: %q, name: %q}", a.Namespace, a.Name)
	if chart.IsAgentProfile(a.Profile) {
		return fmt.Sprintf("The profile %s fits it. To use that, add this entry to agents: "+
			"%[1]s: {profile: %[1]s, %[2]s, action: enforce}", a.Profile, entry)
	}
	return fmt.Sprintf("If the agent is denied, add this entry to agents and run `nodeward learn`: "+
		"%q: {%s, action: audit}", a.Name, entry)
}

func (p planner) newAgentFor(a verdict.Account) newAgent {
	agent := newAgent{
		entry: values.NewAgent{ServiceAccount: a.Account, Action: installed.Audit},
		fixes: p.objectFixesFor(a),
	}
	for _, note := range a.Notes {
		agent.comments = append(agent.comments, commentLines("Note: "+note)...)
	}
	// The profile own-node would let ordinary keys pass without a warning, and leave nothing to learn from.
	if chart.IsAgentProfile(a.Profile) {
		agent.entry.Profile = &a.Profile
	}
	if len(a.NodeWrites) > 0 && !p.snapshot.Chart.Profiles.Named(a.Profile).ListsWrites() {
		agent.comments = append(agent.comments,
			"No profile says what this agent writes, so it may change only what its allow list has. While the agent",
			"is in audit, any other change produces a warning, and `nodeward learn` adds those changes to the list.")
	}
	return agent
}

func commentLines(text string) []string {
	return strings.Split(wordwrap.WrapString(text, commentWidth), "\n")
}
