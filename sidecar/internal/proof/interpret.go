package proof

import (
	"fmt"

	"google.golang.org/grpc/status"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/sidecar/internal/apiserver"
)

// Interpret says what the answer to a dry run against the rule shows: Unproven if nothing.
// An empty policyName accepts any policy that the chart rendered.
func Interpret(rule policy.Rule, err error, policyName string) (verdict Verdict, detail string) {
	const cure = "restore the chart's policy and its binding, with validationActions Deny"
	denial, ours := policy.DenialOf(err)
	ours = ours && (policyName == "" || denial.Policy == policyName)
	switch {
	case err == nil:
		return NotEnforced, fmt.Sprintf("a forbidden dry run was admitted, past rule %s; %s", rule, cure)
	case ours && rule.Precedes(denial.Rule):
		return NotEnforced, fmt.Sprintf("a forbidden dry run got past rule %s; only rule %s denied it; %s", rule, denial.Rule, cure)
	case ours && denial.Rule == rule:
		return Enforced, fmt.Sprintf("policy %s denied a forbidden dry run by rule %s", denial.Policy, rule)
	case apiserver.RefusedContent(err):
		return Unproven, fmt.Sprintf("something else denied the dry run first; have it let this account's dry runs pass: %v", err)
	}
	return Unproven, status.Convert(apiserver.Explain(err)).Message()
}
