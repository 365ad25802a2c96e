package learn

import (
	"fmt"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
)

// actionDecision says whether an agent moves from audit to enforce.
type actionDecision struct {
	movesToEnforce bool
	// isResult is true if the decision is a result even though the logs show no request by the agent.
	isResult bool
	// explanation continues a sentence that starts with the agent's entry. It is empty if there is nothing to say.
	explanation string
}

func staysInAudit(format string, args ...any) actionDecision {
	return actionDecision{explanation: "stays in audit, because " + fmt.Sprintf(format, args...)}
}

// decideAction decides about a service account that has an entry in the values, or that is getting one.
func (d decider) decideAction(s subject, problems problems) actionDecision {
	if s.entry != nil && s.entry.Action == installed.Enforce {
		return d.explainEnforced(s)
	}
	if d.Agent != "" && !s.isInLogs {
		return d.decideWithoutRequests(s)
	}
	hasWritten := len(s.evidence.ownNodeChanges()) > 0 || len(s.evidence.restrictedWrites) > 0
	switch {
	case !d.Enforce:
		return actionDecision{}
	case len(problems) > 0:
		return staysInAudit("of %s.", console.Few(problems.kinds(), "; "))
	case !hasWritten:
		return staysInAudit("the log shows no write by it that the policies restrict. " +
			"If its profile fits, it causes no warnings. Then pass its own log, with --agent.")
	}
	return actionDecision{movesToEnforce: true, explanation: "moves to enforce."}
}

// explainEnforced is for an agent whose entry has the action enforce already.
func (d decider) explainEnforced(s subject) actionDecision {
	// With --agent, running the same command again is not an error.
	decision := actionDecision{isResult: d.Agent != "" && d.logs.hasOtherText}
	if d.Enforce && s.entry.Objects.Action == installed.Audit {
		decision.explanation = "is enforced already. Its objects stay in audit until you remove objects.action."
	} else if d.Agent != "" && !s.isInLogs {
		decision.explanation = "is enforced already."
	}
	return decision
}

// decideWithoutRequests decides about the agent of --agent when the log says nothing about it. The log of an agent
// whose profile fits has no warnings. But neither has the log of an agent that ignores them. So a log without warnings
// counts as evidence only if the agent has a profile, which was written from its source code.
func (d decider) decideWithoutRequests(s subject) actionDecision {
	profile := s.entry.Profile
	switch {
	case d.logs.events > 0:
		return staysInAudit("the audit log shows no write by it.")
	case d.logs.messages > 0:
		return staysInAudit("the log has warnings or denials that do not name its service account. " +
			"Check that this is the right log, and that the entry has the right serviceAccount.")
	case d.logs.mayHideWarnings:
		return staysInAudit("a part of the log that could not be read may be a warning.")
	case !d.logs.hasOtherText:
		return staysInAudit("the log is empty. Check that the agent's pods are running, and check the namespace and " +
			"the selector that you gave kubectl.")
	case !chart.IsAgentProfile(profile):
		return staysInAudit("it has no profile of its own, so a log without warnings proves nothing. " +
			"Some agents do not log warnings. Learn from the API server's audit log instead.")
	case !d.Profiles.Named(profile).ListsWrites():
		return staysInAudit("this version of nodeward does not know from the profile %s what the agent writes, "+
			"so a log without warnings proves nothing. If you know that the entry allows all its writes, set its "+
			"action to enforce yourself.", profile)
	}
	verdict := "can move to enforce, if you add --enforce."
	if d.Enforce {
		verdict = "moves to enforce."
	}
	caveat := fmt.Sprintf("The only evidence is that its log has no warning, and that the profile %s lists what the "+
		"agent writes. Some agents do not log warnings, so watch it for errors once it is enforced.", profile)
	return actionDecision{movesToEnforce: d.Enforce, isResult: true, explanation: verdict + " " + caveat}
}
