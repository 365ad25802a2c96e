package learn

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/serviceaccount"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/values"
)

// treatment is what happens to a service account's entry in the values.
type treatment int

const (
	leaveAlone treatment = iota
	addEntry
	// extendEntry is for each service account that has an entry. The outcome may have nothing to add to it.
	extendEntry
)

// outcome is the decision about one service account.
type outcome struct {
	account   serviceaccount.Account
	treatment treatment
	// key is the key of the service account's entry in `agents`. For a new entry it is a preference, and may be empty.
	key string
	// profile is the profile to set, or nil to leave that as it is.
	profile *string
	// allow is what to add to the entry's `allow`.
	allow  chart.Allow
	action actionDecision

	// reason says why nothing is added to the entry. It continues a sentence that starts with the service account.
	reason   string
	problems problems
	// objectWrites describes the service account's writes to objects other than Nodes.
	objectWrites []string
	// lost is what the installed entry allows and a new entry would not.
	lost []string
	// isResult is false if the logs say nothing about the service account that the user could act on. The command fails
	// unless some outcome is a result.
	isResult bool
}

func (o outcome) details() []string { return slices.Concat(o.problems.lines(), o.objectWrites) }

// subject is a service account that the values list, or that the logs show, or both.
type subject struct {
	account serviceaccount.Account
	// entry is the service account's entry in the user's values, or nil, and key is its key in `agents`.
	key   string
	entry *values.Agent
	// evidence is empty, and isInLogs is false, if the logs do not show the service account.
	evidence *evidence
	isInLogs bool
}

// decide returns an outcome for each service account in the logs and each entry in the values. It changes nothing.
func decide(logs Logs, options Options) (outcomes []outcome) {
	d := decider{Options: options, given: options.Values.Given, logs: logs}
	for _, s := range d.subjects() {
		if d.Agent == "" || s.key == d.Agent {
			outcomes = append(outcomes, d.decideAbout(s))
		} else if s.isInLogs {
			reason := "is in the log too. It was ignored, because it is not the service account of agents." +
				d.Agent + "."
			outcomes = append(outcomes, outcome{account: s.account, reason: reason})
		}
	}
	return outcomes
}

// decider has the inputs of decide.
type decider struct {
	Options
	given values.Given
	logs  Logs
}

// subjects returns the service accounts in the logs, followed by those that only the values list.
func (d decider) subjects() (subjects []subject) {
	keys, keysWithoutAccount := d.given.KeysByAccount(d.Profiles.DefaultAccounts())
	isKeyTaken := map[string]bool{}
	for _, who := range slices.SortedFunc(maps.Keys(d.logs.accounts), serviceaccount.Account.Compare) {
		s := subject{account: who, key: keys[who], evidence: d.logs.accounts[who], isInLogs: true}
		// If this binary lacks an entry's profile, only the log can say which service account the entry is for.
		loggedKey := s.evidence.entry.Key
		needsAccount := slices.Contains(keysWithoutAccount, loggedKey) && !isKeyTaken[loggedKey]
		if s.key == "" && needsAccount && d.couldBeEntryOf(loggedKey, who) {
			s.key = loggedKey
		}
		if s.key != "" {
			s.entry = d.given.Agents[s.key]
			isKeyTaken[s.key] = true
		}
		subjects = append(subjects, s)
	}
	for _, key := range slices.Sorted(maps.Keys(d.given.Agents)) {
		if entry := d.given.Agents[key]; entry != nil && !isKeyTaken[key] {
			who := entry.Account(d.Profiles.Named(entry.Profile).ServiceAccount)
			subjects = append(subjects, subject{account: who, key: key, entry: entry, evidence: newEvidence()})
		}
	}
	return subjects
}

// couldBeEntryOf reports whether the entry with this key could be for the service account. That is so if the entry has
// a profile, and spells out no namespace or name that differs from the service account's.
func (d decider) couldBeEntryOf(key string, who serviceaccount.Account) bool {
	entry := d.given.Agents[key]
	if entry == nil || entry.Profile == "" {
		return false
	}
	profileDefault := who
	return entry.Account(profileDefault) == who
}

func (d decider) decideAbout(s subject) outcome {
	e := s.evidence
	o := outcome{account: s.account, key: cmp.Or(s.key, e.entry.Key)}
	o.objectWrites = slices.Concat(
		e.restrictedWrites.lines("Writes that its `objects` allows"),
		e.unrestrictedWrites.lines("Writes that no entry of its `objects` restricts"))
	profile, isNewProfile := d.profileFor(s)
	added, problems := d.learnKeys(s, profile)
	o.problems = problems

	o.reason = d.whyNothingIsAdded(s, added, problems)
	isLearned := s.isInLogs && o.reason == ""
	switch {
	case s.entry != nil:
		o.treatment = extendEntry
	case isLearned:
		o.treatment = addEntry
		isKept := func(change string) bool { return added.Covers(change, false) }
		o.lost = slices.DeleteFunc(slices.Clone(e.entry.Allow), isKept)
	}
	if isLearned {
		o.allow = added
		if isNewProfile {
			o.profile = &profile
		}
	}
	if o.treatment != leaveAlone {
		o.action = d.decideAction(s, problems)
	}

	isBlockedByEnforcement := d.isEnforced(s) && len(e.ownNodeChanges()) > 0
	needsExemption := e.entry.IsUnlisted && e.actedBeyondOwnNode
	needsAttention := isBlockedByEnforcement || needsExemption || e.hasFindings
	o.isResult = isLearned || needsAttention || o.action.isResult
	return o
}

// profileFor returns the profile that the entry will have, and whether that must be written into the values.
func (d decider) profileFor(s subject) (profile string, isNew bool) {
	e := s.evidence
	profile = e.entry.Profile
	if s.entry != nil {
		profile = s.entry.Profile
	}
	isSetToEnforce := s.entry != nil && s.entry.Action == installed.Enforce
	switch {
	case profile == chart.OwnNode && e.hasAuditedWrite && !isSetToEnforce:
		// The audit log shows every key, so the exact keys can replace the wildcards of own-node.
		return "", true
	case s.entry == nil && e.entry.IsUnlisted && !e.hasAuditedWrite:
		// `unlisted` has let its ordinary keys pass without a warning, so it needs those wildcards.
		return chart.OwnNode, true
	}
	return profile, s.entry == nil && profile != ""
}

// learnKeys returns what the service account has changed and the entry does not allow, and what cannot be learned.
func (d decider) learnKeys(s subject, profile string) (chart.Allow, problems) {
	e := s.evidence
	embedded := d.Profiles.Named(profile)
	// Only the audit log says which profile was installed. A warning shows no more than that there was an entry.
	mayHaveHadAnyProfile := e.entryTime.IsZero() && !e.entry.IsUnlisted
	k := keyLearner{
		profile:               embedded.Allow,
		mayBeInstalledProfile: e.entry.Profile == profile || mayHaveHadAnyProfile,
		isProfileUnknown:      profile != embedded.Name,
		problems:              maps.Clone(e.problems),
	}
	if s.entry != nil {
		k.own = s.entry.Allow
	}
	for _, c := range e.ownNodeChanges() {
		if !e.entry.IsDriver {
			k.learn(c, e.changes[c])
		} else if c.isRefused {
			what := c.description + ", which the chart's values for the driver do not allow"
			k.problems.addTimes(what, "", e.changes[c])
		}
	}
	return k.added, k.problems
}

// isEnforced reports whether the values make the policy deny the service account's requests now.
func (d decider) isEnforced(s subject) bool {
	if d.given.AuditOnly {
		return false
	}
	if s.entry != nil {
		return s.entry.Action == installed.Enforce
	}
	return d.given.Unlisted.Action == installed.Enforce && !d.given.Exempts(s.account)
}

// whyNothingIsAdded returns "" if the changes in the logs may go into the values, or if the logs do not show the
// service account at all. Any other result keeps the entry's `allow` and profile as they are.
func (d decider) whyNothingIsAdded(s subject, added chart.Allow, problems problems) string {
	e := s.evidence
	hasChanges := len(e.ownNodeChanges()) > 0
	wouldStayInAudit := !d.Enforce || len(problems) > 0
	switch {
	case !s.isInLogs:
		return ""
	case e.entry.IsDriver:
		return "is the driver. Its labels are set by driver.labels, which learn does not change."
	case s.entry == nil && d.couldBeEntryOf(e.entry.Key, s.account):
		return fmt.Sprintf("is agents.%s according to the log, but this version of nodeward has another default for "+
			"that profile. Set the entry's serviceAccount, and run this again.", e.entry.Key)
	case s.entry == nil && d.given.Exempts(s.account):
		return "is in unlisted.except, so it needs no entry."
	case s.entry == nil && e.entry.IsUnlisted && e.actedBeyondOwnNode:
		return "is unlisted, and has written other Nodes. If that is its job, add it to unlisted.except."
	case !hasChanges && e.hasUnattributedWarnings:
		return "has written to a Node that is not its own, " +
			"and its warnings do not say which keys belong to which Node."
	case !hasChanges:
		return "changed nothing on its own Node in audit."
	case d.isEnforced(s):
		return whyEnforcedIsNotWidened(s, added)
	case s.entry == nil && d.given.Unlisted.Action == installed.Enforce && wouldStayInAudit:
		return "will be restricted by `unlisted` when auditOnly is turned off, and an entry in audit would lift " +
			"that. learn adds an entry for it only with --enforce, and only if all its requests can be learned."
	}
	return ""
}

// whyEnforcedIsNotWidened lists what the log claims, so that the user can add it after checking it.
func whyEnforcedIsNotWidened(s subject, added chart.Allow) string {
	claims := console.Some(added.Changes())
	switch {
	case s.entry == nil:
		return fmt.Sprintf("is restricted by `unlisted`, which is enforced, so it was given no entry. "+
			"The log says that it changed: %s. If you expect that, add an entry for it yourself.",
			cmp.Or(claims, "only what `unlisted` allows"))
	case claims == "":
		return fmt.Sprintf("is enforced, and the log shows nothing that could be added to agents.%s.", s.key)
	}
	return fmt.Sprintf("is enforced, so agents.%s was not changed. The log says that it changed: %s. "+
		"A log can be forged. If you expect these changes, add them to the entry's allow yourself, "+
		"or set its action to audit and learn again.", s.key, claims)
}
