package check

import (
	"context"
	"fmt"
	"strings"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/internal/policy"
)

// differences returns one finding that lists how the named policy differs from the chart, or nothing if it does not.
func differences(status Status, policyName string, faults []string, fix string) []Finding {
	if len(faults) == 0 {
		return nil
	}
	message := fmt.Sprintf("The policy %s differs from what the chart renders: %s.",
		policyName, strings.Join(faults, "; "))
	return []Finding{newFinding(status, message, fix)}
}

// checkPolicyScope checks that no Node is exempt from the policies. Dry runs on one Node cannot show that.
func checkPolicyScope(f facts) []Finding {
	restore := f.release.Restore()
	findings := differences(Fail, f.release.Enforcing.Name, f.release.Enforcing.ScopeFaults, restore)
	if p := f.release.Kubelets; p != nil {
		findings = append(findings, differences(Fail, p.Name, p.ScopeFaults, restore)...)
	}
	if p := f.release.Auditing; p != nil {
		findings = append(findings, differences(Warn, p.Name, p.Faults(), restore)...)
	}
	return passUnlessProblems(findings, pass("No Node is exempt from the policy."))
}

// checkKubeletPolicy checks that a kubelet cannot raise the limits on its own Node, if the release has that policy.
func checkKubeletPolicy(ctx context.Context, client cluster.Client, f facts) ([]Finding, error) {
	p := f.release.Kubelets
	if p == nil {
		return nil, nil
	}
	findings := differences(Fail, p.Name, p.RuleFaults, f.release.Restore())
	if len(f.nodes) == 0 {
		return findings, errNoNode
	}
	const request = "a kubelet's dry-run request to change the label limit of its own Node."
	body := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, policy.MaxLabelsAnnotation, checkManager)
	denial, err := newDryRunner(client, f.nodes).patchAsKubelet(ctx, body)
	if err != nil {
		findings = append(findings, couldNot("send a dry-run request as a kubelet", err))
	} else if wasAllowed(denial) {
		findings = append(findings, fail("The policy "+p.Name+" did not deny "+request, f.release.Restore()))
	}
	return passUnlessProblems(findings, pass("The policy "+p.Name+" denied "+request)), nil
}
