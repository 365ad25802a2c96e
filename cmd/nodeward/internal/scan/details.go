package scan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fixes"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
)

func (r Report) printDetails(page *console.Page, a verdict.Account) {
	printOverview(page, a)
	r.printFindings(page, a)
	r.printNotAccepted(page)
	r.printProblems(page)
	printNotes(page, append(r.valuesFileNote(), a.Notes...))

	page.Break()
	switch {
	case !a.HasDaemonSet():
		page.Text("No DaemonSet uses this service account, so it does not fail the scan.")
	case a.Passes(r.options.FailOn):
		page.Field(console.Good, "", 0, "This service account passes the scan.")
	default:
		page.Field(console.Bad, "", 0, "This service account fails the scan.")
		page.Text("Fix each permission above that you can.")
	}
	if !a.Passes(r.options.FailOn) && len(r.Unread) == 0 {
		r.suggestAccepting(page)
		r.printFixes(page, []verdict.Account{a})
	}
}

func printOverview(page *console.Page, a verdict.Account) {
	field := func(label, text string) {
		if text != "" {
			page.Field(console.Strong, label, 18, text)
		}
	}
	field("Service account:", a.String())
	field("Used by:", workloadsOf(a))
	field("In the values:", strings.Join(a.Entries, ", "))
	field("Reach:", string(a.Reach))
	field("An attacker can:", meaningOf(a.Reach))
	field("Accepted because:", a.AcceptedBecause())
	field("Accepted until:", a.AcceptedUntil())
	if chart.IsAgentProfile(a.Profile) {
		field("Profile:", a.Profile)
	}
	field("Writes to Nodes:", map[verdict.Restriction]string{
		verdict.NoNodeWrites: "RBAC allows none.",
		verdict.Unrestricted: "Not restricted.",
		verdict.InAudit:      "In audit. The policy warns, and denies nothing.",
		verdict.Enforced:     "Restricted to allowed changes on its own Node.",
	}[a.Nodes])
	if a.Objects == verdict.InAudit {
		field("Other writes:", "In audit. The policy warns, and denies nothing.")
	}
	field("Other writes:", strings.Join(a.ObjectLimits, " "))
}

func workloadsOf(a verdict.Account) string {
	var workloads []string
	for _, w := range a.Workloads {
		workloads = append(workloads, w.String())
	}
	if len(workloads) == 0 {
		return "no workload"
	}
	return console.Some(workloads)
}

func (r Report) printFindings(page *console.Page, a verdict.Account) {
	findings := r.Findings(a.Account)
	if len(findings) == 0 {
		return
	}
	page.Heading("RBAC permissions that go beyond its own node")
	isClusterAdmin := func(f verdict.Finding) bool { return f.Danger.Name == rbac.Admin && f.Grant.Namespace == "" }
	if i := slices.IndexFunc(findings, isClusterAdmin); i >= 0 {
		page.Text("This permission includes every other, so no others are shown.")
		findings = findings[i : i+1]
	}
	field := func(label, text string) {
		if text != "" {
			page.Field(console.Plain, "    "+label, 16, text)
		}
	}
	for i, f := range findings {
		page.Break()
		page.Field(styleOf(f.Reach), fmt.Sprintf("%d.", i+1), 4, f.String())
		reach := string(f.Reach)
		if f.IsAccepted() {
			reach += " (accepted)"
		}
		field("Reach:", reach)
		field("Granted by:", grantedBy(f))
		field("Rule:", r.describeRules(f))
		field("Risk:", f.Danger.LeadsTo)
		advice := r.advisor.For(a, f)
		field("Fix:", advice.Text)
		if advice.Fix != nil {
			field("Cost:", advice.Fix.Cost+" "+fixes.Requirements(advice.Fix))
		}
	}
}

// describeRules says which rules of the role grant the finding, and where they are in the input.
func (r Report) describeRules(f verdict.Finding) string {
	var rules []string
	for _, p := range f.Permissions {
		for _, rule := range r.Finder.RulesThatGrant(f.Grant, p.Permission) {
			if text, isKnown := describeRule(f.Grant, rule); isKnown && p.As == "" {
				rules = append(rules, text)
			}
		}
	}
	return console.Few(rules, "; ")
}

func describeRule(g rbac.Grant, rule rbac.Rule) (text string, isKnown bool) {
	text = fmt.Sprintf("rules[%d]", rule.Index)
	if rule.Role.String() != g.Role() {
		text += " of the " + rule.Role.String()
	}
	if position, isInFile := rule.Role.Locator.Item("rules", rule.Index); isInFile {
		return fmt.Sprintf("%s, at %s:%d", text, position.File, position.Line), true
	}
	// For manifests, the scan has only an excerpt of Kubernetes' own roles, so the index would be wrong.
	return text, rule.Role.ManagedBy != "Kubernetes" && g.Role() != ""
}

func grantedBy(f verdict.Finding) string {
	if role := f.Grant.Role(); role != "" {
		return role + ", through " + f.Grant.Binding
	}
	return f.Grant.Binding
}
