package installed

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/internal/policy"
)

// Policy describes how a live policy and its bindings differ from what the chart renders.
type Policy struct {
	Name string
	// RuleFaults are changes to the policy's rules, and ScopeFaults are changes to which requests it applies to. Each
	// is a clause that can follow "the policy differs from the chart:".
	RuleFaults, ScopeFaults []string
	// IsOtherVersion is true if the rules come from another version of the chart, and show no sign of an edit.
	IsOtherVersion bool
	// Bound is true if a binding applies the policy as widely as the chart's binding does.
	Bound bool
}

// Faults returns all the differences.
func (p Policy) Faults() []string { return slices.Concat(p.ScopeFaults, p.RuleFaults) }

// expected is a policy as the chart renders it for one release.
type expected struct {
	chart.Policy
	// objects contains the agents' `objects` entries by username, if the policy is for objects other than Nodes.
	objects map[string]chart.Resources
}

func (want expected) isForNodes() bool { return slices.Contains(want.Resources, "nodes") }

// comparison compares the policies of one release with the chart that is built into this command.
type comparison struct {
	live  Objects
	chart chart.Chart
	// baseName is the name of the release's enforcing policy. The names of its other policies add a suffix.
	baseName string
}

func (c comparison) nameOf(want expected) string { return c.baseName + want.Suffix }

// isBound reports whether any binding applies the policy in full. One is enough, because others can only deny more.
func (c comparison) isBound(want expected) bool {
	return slices.ContainsFunc(c.live.Bindings, func(b admissionv1.ValidatingAdmissionPolicyBinding) bool {
		return b.Spec.PolicyName == c.nameOf(want) && want.isAppliedInFullBy(b.Spec)
	})
}

func (c comparison) compare(want expected) *Policy {
	result := &Policy{Name: c.nameOf(want), Bound: c.isBound(want)}
	i := slices.IndexFunc(c.live.Policies, func(p admissionv1.ValidatingAdmissionPolicy) bool {
		return p.Name == result.Name
	})
	if i < 0 {
		result.ScopeFaults = []string{"it does not exist"}
		return result
	}
	live := c.live.Policies[i]
	result.ScopeFaults = want.scopeFaults(live.Spec, result.Bound)

	changed := want.changedParts(live.Spec)
	matchesChecksum := live.Annotations[checksumAnnotation] == checksum(live.Spec)
	isOtherVersion := live.Labels[versionLabel] != c.chart.AppVersion
	switch {
	case len(changed) > 0 && matchesChecksum && isOtherVersion:
		result.IsOtherVersion = true
	case len(changed) > 0:
		result.RuleFaults = []string{"these parts have been changed: " + strings.Join(changed, ", ")}
	case !matchesChecksum:
		result.RuleFaults = []string{"a variable that contains the chart's values has been changed or added"}
	}
	return result
}

// changedParts lists the variables, rules and audit annotations of the chart that the live policy lacks or has changed.
// The variables that contain the chart's values are not among them. Only the checksum covers those.
func (want expected) changedParts(live admissionv1.ValidatingAdmissionPolicySpec) (parts []string) {
	for _, variable := range want.Variables {
		if !slices.Contains(live.Variables, variable) {
			parts = append(parts, "variable "+variable.Name)
		}
	}
	for _, rule := range want.Validations {
		isSame := func(other admissionv1.Validation) bool { return equality.Semantic.DeepEqual(other, rule) }
		if !slices.ContainsFunc(live.Validations, isSame) {
			parts = append(parts, "rule "+string(policy.RuleIn(rule.Message)))
		}
	}
	if len(live.Validations) > len(want.Validations) {
		parts = append(parts, "an added rule")
	}
	if !slices.Equal(live.AuditAnnotations, want.AuditAnnotations) {
		parts = append(parts, "the audit annotations")
	}
	// Adjacent validations can have the same rule's name.
	return slices.Compact(parts)
}

// checksum computes the same as the chart's template nodeward.checksum. It covers the variables that contain values
// too, and tells an edited policy from one of another version. It is not a signature, because whoever can edit a
// policy can also update its checksum.
func checksum(spec admissionv1.ValidatingAdmissionPolicySpec) string {
	var lines []string
	for _, v := range spec.Variables {
		lines = append(lines, v.Name, v.Expression)
	}
	for _, v := range spec.Validations {
		lines = append(lines, v.Expression)
	}
	for _, a := range spec.AuditAnnotations {
		lines = append(lines, a.Key, a.ValueExpression)
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(lines, "\n"))))
}
