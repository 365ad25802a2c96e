package scan

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/console"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fixes"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/manifest"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/verdict"
	"github.com/nodeward/nodeward/internal/version"
)

// printSARIF prints SARIF 2.1.0, with a result for each permission of each DaemonSet's service account. A permission
// that is added later is then a new result, and leaves the others as they are.
func (r Report) printSARIF(out io.Writer) (notes []string, err error) {
	run := sarifRun{Run: sarif.NewRun(), ruleIndex: map[string]int{}}
	run.Tool = sarif.NewTool().WithDriver(sarif.NewToolComponent().WithName("nodeward").WithVersion(version.String()))
	for _, a := range r.Accounts {
		if a.HasDaemonSet() {
			r.addResults(run, a)
		}
	}
	for _, unread := range r.Unread {
		run.addProblem(problem{"unread-input", unread.String()}, unread.What)
	}
	for _, p := range r.problems {
		run.addProblem(p, p.text)
	}
	report := sarif.NewReport().AddRun(run.Run)
	return r.Notes, console.PrintJSON(out, report)
}

func (r Report) addResults(run sarifRun, a verdict.Account) {
	findings := r.Findings(a.Account)
	all := rbac.NewPermissions(verdict.Plain(verdict.PermissionsOf(findings)))
	seen := sets.New[rbac.Permission]()
	for _, f := range findings {
		rule := r.sarifRule(a, f)
		for _, p := range f.Permissions {
			// An administrator would get hundreds of results otherwise.
			isPartOfAdmin := all.Covers(everythingIn(p.Permission)) && p.Permission != everythingIn(p.Permission)
			if seen.Has(p.Permission) || isPartOfAdmin {
				continue
			}
			seen.Insert(p.Permission)
			result := run.add(rule, a.String()+" "+p.String(), r.positionOf(f, p.Permission))
			result.WithLevel(r.levelOf(p)).WithMessage(sarif.NewTextMessage(r.describeResult(a, f, p)))
			if p.IsAccepted {
				suppression := sarif.NewSuppression().WithKind("external").WithStatus("accepted")
				result.AddSuppression(suppression.WithJustification(a.Acceptance.Reason))
			}
		}
	}
}

func everythingIn(p rbac.Permission) rbac.Permission {
	everything := rbac.Request{Verb: "*", APIGroup: "*", Resource: "*"}
	return rbac.Permission{Request: everything, Namespace: p.Namespace, As: p.As}
}

func (r Report) levelOf(p verdict.Permission) string {
	if p.IsTolerated(r.options.FailOn) {
		return "warning"
	}
	return "error"
}

func (r Report) describeResult(a verdict.Account, f verdict.Finding, p verdict.Permission) string {
	text := fmt.Sprintf("The token of the service account %s is on every node, and has the permission `%s`. Its "+
		"reach is %s. %s", a, p.Permission, p.Reach, f.Danger.LeadsTo)
	if source := grantedBy(f); source != "" {
		text += " It is granted by " + source + "."
	}
	if explanation := a.Acceptance.Explain(a.Account); explanation != "" && !p.IsAccepted {
		text += " " + explanation
	}
	return text + " Fix: " + r.advisor.For(a, f).Text
}

func (r Report) sarifRule(a verdict.Account, f verdict.Finding) *sarif.ReportingDescriptor {
	// GitHub calls 9.0 and more critical, 7.0 and more high, and 4.0 and more medium.
	severity := map[rbac.Reach]string{rbac.Cluster: "9.0", rbac.Unknown: "7.0", rbac.Others: "5.0"}[f.Danger.Reach]
	id := f.Danger.Name
	help := f.Danger.Fix
	// The help text belongs to the rule, so each known fix needs a rule of its own. Its ID must not depend on whether
	// the fix applies at the moment.
	resource := chart.ResourceOf(f.APIGroup, f.Resources[0])
	profile := r.snapshot.Chart.Profiles.Named(a.Profile)
	if fix := profile.FixFor(resource); fix != nil {
		id += "/" + profile.Name
		help = fixes.Explain(fix)
	}
	rule := newRule(id, "A DaemonSet's token "+f.Danger.Summary, f.Danger.LeadsTo, help)
	return rule.WithProperties(sarif.NewPropertyBag().AddTag("security").Add("security-severity", severity))
}

func newRule(id, short, full, help string) *sarif.ReportingDescriptor {
	text := func(s string) *sarif.MultiformatMessageString { return sarif.NewMultiformatMessageString().WithText(s) }
	return sarif.NewRule("nodeward/" + id).
		WithShortDescription(text(short)).
		WithFullDescription(text(full)).
		WithHelp(text(help))
}

// positionOf returns the rule that grants the permission. If the input lacks that, it returns the binding.
func (r Report) positionOf(f verdict.Finding, p rbac.Permission) manifest.Position {
	// The permissions of another credential are granted by way of the finding's own.
	for _, granted := range []rbac.Permission{p, f.Permissions[0].Permission} {
		for _, rule := range r.Finder.RulesThatGrant(f.Grant, granted) {
			if position, isInFile := rule.Role.Locator.Item("rules", rule.Index); isInFile {
				return position
			}
		}
	}
	if position, isInFile := f.Grant.Locator.Start(); isInFile {
		return position
	}
	// GitHub refuses a result without a file, so an object in a cluster gets a made-up one.
	file := "cluster/" + strings.ReplaceAll(f.Grant.Binding, " ", "/")
	return manifest.Position{File: strings.TrimSuffix(file, "/"), Line: 1}
}

type sarifRun struct {
	*sarif.Run
	ruleIndex map[string]int
}

// add adds a result. Its identity must stay the same when files, roles and bindings are renamed or reordered.
func (run sarifRun) add(rule *sarif.ReportingDescriptor, identity string, at manifest.Position) *sarif.Result {
	if _, isKnown := run.ruleIndex[*rule.ID]; !isKnown {
		run.ruleIndex[*rule.ID] = len(run.Tool.Driver.Rules)
		run.Tool.Driver.AddRule(rule)
	}
	uri := url.URL{Path: filepath.ToSlash(filepath.Clean(at.File))}
	location := sarif.NewPhysicalLocation().
		WithArtifactLocation(sarif.NewArtifactLocation().WithURI(uri.String())).
		WithRegion(sarif.NewRegion().WithStartLine(at.Line))
	fingerprint := fmt.Sprintf("%.16x", sha256.Sum256([]byte(identity)))
	result := sarif.NewResult().
		WithRuleID(*rule.ID).
		WithRuleIndex(run.ruleIndex[*rule.ID]).
		AddLocation(sarif.NewLocation().WithPhysicalLocation(location)).
		// GitHub reads only primaryLocationLineHash. If it computed that itself, it could not tell apart the
		// permissions that one line grants.
		WithPartialFingerprints(map[string]string{"nodeward/v1": fingerprint, "primaryLocationLineHash": fingerprint})
	run.AddResult(result)
	return result
}

// addProblem adds a result that has no place in a file. Without it, a failed scan could show no result at all.
func (run sarifRun) addProblem(p problem, identity string) {
	const description = "The scan could not confirm that every DaemonSet's token is limited to its own node."
	rule := newRule(p.rule, "The scan is incomplete", description, "The result's message says what to do.")
	result := run.add(rule, identity, manifest.Position{File: "input", Line: 1})
	result.WithLevel("error").WithMessage(sarif.NewTextMessage(p.text))
}
