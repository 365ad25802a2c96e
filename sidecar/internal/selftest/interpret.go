package selftest

import (
	"fmt"

	"google.golang.org/grpc/status"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/sidecar/internal/apiserver"
)

// Interpret returns what the response to a forbidden dry-run request shows about the rule that should deny it. The
// verdict is Unproven if the response shows nothing. If policyName is empty, a denial by any of the chart's policies
// counts.
func Interpret(rule policy.Rule, err error, policyName string) (verdict Verdict, detail string) {
	const fix = "Restore the chart's ValidatingAdmissionPolicy and its binding, with validationActions set to Deny. " +
		"`nodeward check` shows what differs"
	denial, isDenial := policy.DenialOf(err)
	isExpectedPolicy := policyName == "" || denial.Policy == policyName
	deniedByPolicy := isDenial && isExpectedPolicy
	switch {
	case err == nil:
		return NotEnforced, fmt.Sprintf("a forbidden dry-run request got past rule %s and was admitted. %s", rule, fix)
	case deniedByPolicy && rule.Precedes(denial.Rule):
		return NotEnforced, fmt.Sprintf(
			"a forbidden dry-run request got past rule %s, and only the later rule %s denied it. %s",
			rule, denial.Rule, fix)
	case deniedByPolicy && denial.Rule == rule:
		return Enforced, fmt.Sprintf("policy %s denied a forbidden dry-run request by rule %s, as expected",
			denial.Policy, rule)
	case apiserver.RefusedContent(err):
		return Unproven, fmt.Sprintf("something else denied the self-test's dry-run request before nodeward's policy "+
			"could (%v). Make that webhook or policy allow dry-run requests from nodeward's service account", err)
	}
	return Unproven, status.Convert(apiserver.Explain(err)).Message()
}
